"""The report, on an oven whose columns have hostile names and whose heater weakens."""

import base64
import io
import json
import re
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from browsing import opened
from matplotlib.figure import Figure
from systems import EQUATIONS_ONLY, oven

import whyworld
from whyworld.cli import main

CORE, WALL, HEATER = "<script>", "$x^$", "=1+1"
QUICK = ["--actions", HEATER, "--effort=quick", "--set=steps=0", "--set=gate_steps=0"]


def named(log):
    return log.rename(columns={"core": CORE, "wall": WALL, "heater": HEATER})


def run(*arguments, status=0):
    with pytest.raises(SystemExit, match=str(status)):
        main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oven")
    log = named(oven(0, 3000, gain=np.where(np.arange(3000) < 2400, 1, 0.5)))
    log.to_csv(folder / "log.csv", index=False)
    outputs = ["-o", folder / "r.html", "--save-model", folder / "m.safetensors"]
    run("compare", folder / "log.csv", "--split", 2000, *outputs, *QUICK)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return whyworld.load(folder / "m.safetensors")


@pytest.fixture(scope="module")
def report(model, folder):
    return model.report(folder / "log.csv", rows="2000:")


def drawn_texts(source):
    picture = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    return ["".join(one.itertext()) for one in picture.findall(".//{*}text")]


def test_the_page_opens_with_the_finding_and_names_stay_text(folder, model):
    assert model.to_dict()["frames"] == 2000 and model.environments == ["before"]
    with opened((folder / "r.html").as_uri()) as page:
        finding = re.fullmatch(
            r"The mechanism of <script> has changed, from row 2,(\d+)\.", page.inner_text("h1")
        )
        assert abs(int(finding[1]) - 400) <= 10
        assert re.search(r"=1\+1 does (4[5-9]|5[0-5])% less", page.inner_text("header"))
        assert page.locator("script").count() == 0
        assert page.locator("figure").count() == 6 and page.locator(".card").count() == 2
        assert {CORE, WALL, HEATER} < set(drawn_texts(page.get_attribute("#graph-plot img", "src")))
    assert str(folder) not in (folder / "r.html").read_text(encoding="utf-8")


def test_equations_and_responses_show_the_true_law_before_and_after(report):
    core, wall = report.equations
    for when, gain in (("before", 5), ("after", 2.5)):
        terms = re.findall(r"(-? ?[\d.]+) \(?(<script>|=1\+1)", core[when]["text"])
        weights = {name: float(weight.replace(" ", "")) for weight, name in terms}
        assert weights == pytest.approx({HEATER: gain, CORE: -0.2}, rel=0.12)
        panel = next(
            a for a in report.plot("response", figure=Figure()).axes if a.get_xlabel() == HEATER
        )
        x, y = panel.lines[-2 if when == "before" else -1].get_data()
        assert np.polyfit(x[np.isfinite(y)], y[np.isfinite(y)], 1)[0] == pytest.approx(
            gain, rel=0.12
        )
    assert wall["variable"] == WALL and wall["after"] is None


def test_every_plot_is_a_matplotlib_call_and_results_show_in_a_notebook(report, model):
    forecast = model.predict(named(oven(1, 60)), context=20, horizon=50)
    figures = [report.plot(name, figure=Figure()) for name in report.plots]
    for result in (report.graph, report.diagnosis, forecast):
        figures.append(result.plot(figure=Figure()))
        cell = result._repr_html_()
        assert CORE not in cell and WALL in drawn_texts(re.search('src="(.*?)"', cell)[1])
    for figure in figures:
        # Outside our own settings, where `$x^$` would be a syntax error.
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert len(figures) == 10 and CORE not in report._repr_html_()
    with pytest.raises(whyworld.SettingError, match="Choose from: graph"):
        report.plot("pie")


def test_names_stay_text_in_the_terminal_and_in_files(report, tmp_path):
    assert CORE in str(report) and HEATER in str(report) and WALL in str(report.graph)
    assert f'"{HEATER}" -> "{CORE}"' in report.graph.to_dot()
    assert {CORE, WALL, HEATER} == set(nx.read_graphml(io.StringIO(report.graph.to_graphml())))
    report.diagnosis.save_scores(tmp_path / "scores.csv")
    assert list(pd.read_csv(tmp_path / "scores.csv"))[-2:] == [CORE, WALL]


def test_a_healthy_or_a_tiny_recording_gets_an_honest_page(model, folder, capsys):
    named(oven(2)).to_csv(folder / "well.csv", index=False)
    run("report", folder / "m.safetensors", folder / "well.csv", "-o", folder / "w.html", "--json")
    found = json.loads(capsys.readouterr().out)
    assert found["finding"].startswith("No mechanism has changed")
    assert found["diagnosis"] == model.diagnose(folder / "well.csv").to_dict()
    assert "cannot tell whether" in model.report(named(oven(2, 2))).to_html()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log.csv", "Give either"),
        ("log.csv log.csv --split 5", "Give either"),
        ("log.csv --split 0", "number above 0"),
        ("log.csv --split 50 --rows 0:40", "and below 40"),
        ("log.csv --split 9000", "--split 9000"),
        ("log.csv absent.csv", "absent.csv"),
        ("log.csv log.csv -o log.csv", "also an input"),
        ("log.csv log.csv -o page.pdf", "must end in .html"),
    ],
)
def test_compare_finds_mistakes_before_it_fits(folder, monkeypatch, capsys, line, message):
    monkeypatch.chdir(folder)
    run("compare", *line.split(), status=2)
    printed = capsys.readouterr().err
    assert message in printed and "Observations:" not in printed


def test_what_was_not_tested_is_not_called_unchanged(model):
    report = model.report(named(oven(3, gain=0.5).assign(wall=np.nan)))
    assert [one["verdict"] for one in report.diagnosis.mechanisms] == ["changed", "cannot tell"]
    assert f"Nothing can be said of {WALL}" in str(report) and f"{WALL} (100%)" in str(report)
    assert "no change" not in report.to_html()
    assert [one["variable"] for one in report.equations] == [CORE]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("glitch", [-9999, 9.9e37])
def test_a_glitch_leaves_the_equations_alone_and_they_hold_as_printed(model, glitch):
    log = oven(4)
    broken = log.assign(core=log["core"].where(log.index != 200, glitch))
    report = model.report(named(broken))
    assert json.dumps(report.to_dict(), allow_nan=False) and "nan" not in str(report)
    law = next(one for one in report.equations if one["variable"] == CORE)["before"]["text"]
    formula = law.partition(" = ")[2].replace(HEATER, "heater").replace(CORE, "core")
    steps = log.eval(re.sub(r"(\d) ([(a-z])", r"\1 * \2", formula))
    assert np.abs(steps - (5 * log["heater"] - 0.2 * (log["core"] - 200))).max() < 0.6


def test_the_headline_gives_the_earliest_onset_even_across_a_gap(model):
    rows = np.arange(1000)
    log = named(oven(5, gain=np.where(rows < 700, 1, 0.1), draught=0.25 * (rows >= 300)))
    finding = model.report(log.assign(ok=1 * (rows != 500)), where="ok > 0").finding
    assert abs(int(re.search(r"have changed, the first from row (\d+)", finding)[1]) - 300) < 10


def test_one_array_of_actions_is_not_lent_to_both_sides():
    with pytest.raises(whyworld.SettingError, match="both sides"):
        whyworld.compare(np.ones((99, 2)), np.ones((99, 2)), actions=np.ones((99, 1)))


def test_compare_gives_each_note_once(monkeypatch, capsys):
    monkeypatch.setattr(whyworld.Model, "report", lambda model, data, **_: model.encode(data))
    before, after = (oven(seed).assign(time=np.arange(1000), idle=0.0) for seed in (0, 1))
    whyworld.compare(before, after, actions="heater,idle", settings=EQUATIONS_ONLY)
    printed = capsys.readouterr().err
    assert (printed.count("taken as the clock"), printed.count("never change: idle")) == (1, 2)
