"""The report, on an oven whose columns have hostile names and whose heater weakens."""

import base64
import io
import json
import re
import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from browsing import opened
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from promises.saved import FOLDER, MODEL, input_of
from systems import EQUATIONS_ONLY, fit, held, oven
from systems import run as simulated

import whyworld
from whyworld.api.fleet.batch import model_path
from whyworld.api.reporting import gallery
from whyworld.api.reporting import report as report_of
from whyworld.cli import main
from whyworld.report.canvas import CHANGED, PALE, UNTOLD

CORE, WALL, HEATER = "<script>", "$x^$", "=1+1"
RED = "rgb(200, 64, 12)"
PHONE = {"width": 360, "height": 800}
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


def page_of(report, folder, *plots):
    """Drawing takes most of the time, so the page has only these plots."""
    kept = {name: report._plots[name] for name in plots}
    replace(report, _plots=kept, _study=replace(report._study, laws=[])).save(folder / "page.html")
    return opened((folder / "page.html").as_uri())


def drawn(page, plot):
    """The texts of the picture that the browser shows at this width."""
    picture = page.locator(f"#{plot}-plot img")
    picture.evaluate("i => new Promise(requestAnimationFrame).then(() => i.decode())")
    return drawn_texts(picture.evaluate("i => i.currentSrc"))


def is_on_first_screen(page):
    return page.locator("header").bounding_box()["height"] <= page.viewport_size["height"]


def red_rows(page):
    colour = "getComputedStyle(row.querySelector('i')).backgroundColor"
    script = f"rows => rows.map(row => [row.cells[0].innerText, {colour}])"
    bars = page.locator("#changes tr:has(.bar)").evaluate_all(script)
    return [name for name, colour in bars if colour == RED]


def test_the_page_opens_with_the_finding_and_names_stay_text(folder, model):
    assert model.to_dict()["frames"] == 2000 and model.environments == ["before"]
    with opened((folder / "r.html").as_uri()) as page:
        finding = re.fullmatch(
            r"The mechanism of <script> has changed, from row 2,(\d+)\.", page.inner_text("h1")
        )
        assert abs(int(finding[1]) - 400) <= 10
        assert re.search(r"=1\+1 does (4[5-9]|5[0-5])% less", page.inner_text("header"))
        assert page.locator("script").count() == 0
        assert page.locator("figure").count() == 5 and page.locator(".card").count() == 2
        assert {CORE, WALL, HEATER} < set(drawn(page, "graph"))
        assert page.locator("figure").first.get_attribute("id") == "signals-plot"
        assert {CORE, f"{HEATER}, its input", "expected"} < set(drawn(page, "signals"))
        assert red_rows(page) == [CORE] and page.locator("#changes .bar").count() == 2
        titles = ["What", "Since", "Sensor or process", "Evidence", "Not tested", "Doubts"]
        assert page.locator(".facts dt").all_inner_texts() == titles
        assert is_on_first_screen(page) and "weak" not in page.inner_text("header")
        page.set_viewport_size(PHONE)
        assert is_on_first_screen(page) and {CORE, WALL, "2,500"} < set(drawn(page, "evidence"))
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


def bands(report):
    return report.plot("evidence", figure=Figure()).axes[0].images[0].get_array()


def cells(report):
    return report.plot("changes", figure=Figure()).axes[0].collections[0].get_array()


def test_a_healthy_or_a_tiny_recording_gets_an_honest_page(model, folder, capsys):
    named(oven(2)).to_csv(folder / "well.csv", index=False)
    run("report", folder / "m.safetensors", folder / "well.csv", "-o", folder / "w.html", "--json")
    found = json.loads(capsys.readouterr().out)
    assert found["finding"].startswith("No mechanism has changed")
    assert found["diagnosis"] == model.diagnose(folder / "well.csv").to_dict()
    with opened((folder / "w.html").as_uri()) as page:
        assert red_rows(page) == [] and "suspect" not in page.content()
        assert "score 1" in drawn(page, "evidence")
    red, _, blue, _ = (
        model.diagnose(folder / "well.csv").plot(figure=Figure()).axes[0].images[0].get_array().T
    )
    assert (red <= blue).mean() > 0.99, "only the first rows, which are not judged, have a colour"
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


def test_what_was_not_tested_is_not_called_unchanged(model, tmp_path):
    report = model.report(named(oven(3, gain=0.5).assign(wall=np.nan)))
    assert [one["verdict"] for one in report.diagnosis.mechanisms] == ["changed", "cannot tell"]
    with page_of(report, tmp_path) as page:
        assert f"Cannot tell for {WALL}" in page.inner_text("#not-tested-fact")
        assert f"Missing values in {WALL}: 1,000" in page.inner_text("#doubts-fact")
        assert "no change" not in page.content() and page.locator("#changes .bar").count() == 1
    assert np.allclose(cells(report), [[to_rgba(CHANGED), to_rgba(UNTOLD)]])
    assert np.allclose(bands(report)[1], to_rgba(UNTOLD))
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


def test_weak_evidence_and_a_date_stand_in_the_headline(model, tmp_path):
    log = named(oven(6, gain=np.where(np.arange(1000) < 600, 1, 0.8)))
    dates = pd.date_range("2025-03-01", periods=1000, freq="h")
    report = model.report(log.assign(time=dates), time="time")
    (lead, _), onset = report.diagnosis.mechanisms, report.diagnosis.mechanisms[0]["onset"]
    assert 1 < lead["score"] < 2 and abs(onset - 600) < 20
    with page_of(report, tmp_path, "signals") as page:
        assert page.inner_text("h1").endswith(f"from {dates[onset]}, on weak evidence.")
        assert f"(row {onset})" in page.inner_text("#since-fact")
        assert f"Weak for {CORE}" in page.inner_text("#evidence-fact")
        assert "2025-03-01 to 2025-04-11" in drawn(page, "signals")


def test_the_signal_is_drawn_against_what_the_old_law_gives(model):
    log = oven(7, 400, gain=np.where(np.arange(400) < 200, 1, 0.0))
    signal, difference, heater = model.report(named(log)).plot("signals", figure=Figure()).axes
    expected, recorded = (line.get_ydata() for line in signal.lines)
    assert recorded == pytest.approx(log["core"]) and heater.lines[0].get_ydata() == pytest.approx(
        log["heater"]
    )
    lawful = (200 + 0.8 * (log["core"] - 200) + 5 * log["heater"]).shift()
    assert np.nanmax(np.abs(expected - lawful)) < 1 < np.nanstd((recorded - expected)[200:]) / 3
    assert difference.lines[0].get_ydata() == pytest.approx(recorded - expected, nan_ok=True)


def test_the_grid_and_the_timeline_mark_the_same_runs(model, tmp_path):
    gains = {"a": 0.3, "b": 1, "c": 0.3, "d": 0.93, "e": 0.3}
    for seed, (name, gain) in enumerate(gains.items()):
        named(oven(seed, 100, gain=gain)).to_csv(tmp_path / f"line_{name}.csv", index=False)
    report = model.report(sorted(tmp_path.glob("*.csv")))
    red, _, blue, _ = bands(report)[0].T
    in_time = ((red > blue) & (bands(report)[0] != to_rgba(UNTOLD)).any(axis=1)).reshape(5, -1)
    in_grid = (cells(report)[:5, 0] != to_rgba(PALE)).any(axis=1)
    assert in_time.any(axis=1).tolist() == in_grid.tolist() == [g < 0.5 for g in gains.values()]
    with page_of(report, tmp_path, "changes", "evidence") as page:
        runs = {f"line_{name}" for name in gains}
        assert runs < set(drawn(page, "changes")) and runs < set(drawn(page, "evidence"))


def test_a_wide_plant_lists_every_change_under_a_distinct_name(tmp_path):
    names = [f"reactor_cooling_loop_{number}_outlet_temperature" for number in range(18)]
    noise = np.random.default_rng(0).normal(size=(2, 300, 18))
    normal, later = (pd.DataFrame(values, columns=names) for values in noise)
    later[names[:12]] += 5
    report = fit(normal).report(later)
    with page_of(report, tmp_path, "evidence") as page:
        assert sorted(red_rows(page)) == sorted(names[:12])
        assert page.inner_text("#changes summary") == "The rest: 6 unchanged"
        page.set_viewport_size(PHONE)
        numbers = re.findall(r"…(\d+)…", " ".join(drawn(page, "evidence")))
        assert sorted(map(int, numbers)) == [*range(18)]


def test_angles_stay_in_range_and_the_graph_follows_the_curves(tmp_path):
    def turning(seed, gravity):
        def law(x, u, noise):
            pull = 0.1 * (3 + u[-1, 0] - x[1] - gravity * np.sin(x[0]))
            return [x[0] + 0.1 * x[1] + 0.002 * noise[0], x[1] + pull + 0.02 * noise[1]]

        log = simulated(law, ["heading", "rate"], 600, seed, held(5))
        return log.assign(heading=np.degrees(log["heading"]) % 360)

    report = fit(turning(0, 2), actions="u").report(turning(1, 0.5))
    plots = [report.plot(name, figure=Figure()) for name in ("signals", "forecast")]
    limits = [
        a.get_ylim() for f in plots for a in f.axes if a.get_title("left").startswith("heading")
    ]
    wave = report.plot("response", "rate", figure=Figure()).axes[0]
    assert wave.get_xlabel() == "heading" and len(limits) == 2
    weight = float(re.search(r"([\d.]+) sin", report.equations[0]["after"]["text"])[1])
    assert np.nanmax(wave.lines[-1].get_ydata()) - np.nanmin(
        wave.lines[-1].get_ydata()
    ) == pytest.approx(2 * weight, rel=0.15)
    assert weight == pytest.approx(0.05, rel=0.15)
    assert all(-20 < low < high < 380 for low, high in [*limits, wave.get_xlim()])
    with page_of(report, tmp_path, "graph") as page:
        # Over a whole turn, a sine neither raises nor lowers.
        assert "either way" in drawn(page, "graph") and "lowers" not in drawn(page, "graph")


def test_every_thing_is_traversed_however_many_coordinates_another_has(monkeypatch):
    model = whyworld.load(FOLDER / "auto-things" / MODEL)
    monkeypatch.setattr(gallery, "_MOST_VARIABLES", 1)
    sheet = model.report(input_of(FOLDER / "auto-things"))._plots["traversals"].drawing.args[0]
    owners = dict(zip(model.variables, model._fitted.image_codec.groups.tolist(), strict=True))
    assert {owners[name] for name in sheet.rows} == {*owners.values()} != {0}


def test_the_memory_of_a_report_does_not_grow_with_its_input(model, monkeypatch):
    monkeypatch.setattr("whyworld.diagnosis.recording._MOST_FRAMES", 4096)
    monkeypatch.setattr("whyworld.api.reporting.sampling._STRETCHES", 2)
    well, last, peaks = oven(8, 4000), oven(9, 4000, gain=2), []
    for count in (3, 20):
        data = whyworld.read(named(pd.concat([*[well] * count, last])), actions=HEATER)
        tracemalloc.start()
        report = report_of(model._fitted, data, None, 0.01)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        gain = re.search(r"([\d.]+) =1\+1", report.equations[0]["after"]["text"])
        assert float(gain[1]) == pytest.approx(10, rel=0.1)
    assert peaks[1] - peaks[0] < data.episodes[0].observations.nbytes


def test_a_backtest_has_a_page_with_its_mistakes_first(folder, tmp_path):
    logs = {"well/a": oven(2), "ill/a": oven(3, gain=0.3), "ill/<b>": oven(4)}
    for name, log in (logs | {"well/blank": oven(5).assign(wall=np.nan)}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        named(log).to_csv(tmp_path / f"{name}.csv", index=False)
    sides = "--healthy", tmp_path / "well", "--faulty", tmp_path / "ill"
    run("backtest", folder / "m.safetensors", *sides, "-o", tmp_path / "b.txt", status=2)
    run("backtest", folder / "m.safetensors", *sides, "-o", tmp_path / "b.html")
    with opened((tmp_path / "b.html").as_uri()) as page:
        assert page.inner_text("h1").startswith("1 of 2 faults caught, with 0 false alarms in 2")
        rows = [row.split("\t") for row in page.locator("#recordings tbody tr").all_inner_texts()]
        assert [(row[0], row[2]) for row in rows] == [
            ("<b>.csv", "missed"),
            ("blank.csv", "cannot tell"),
            ("ill/a.csv", "caught"),
            ("well/a.csv", "quiet"),
        ]
        assert str(tmp_path) not in page.content()


def test_a_fleet_has_a_page_with_the_worst_machine_first(model, tmp_path):
    logs = {"well": oven(2), "<i>": oven(3, gain=0.3), "blank": oven(5).assign(wall=np.nan)}
    for machine in logs:
        model.save(model_path(tmp_path, machine))
    logs = {machine: named(log) for machine, log in (logs | {"new": oven(4)}).items()}
    whyworld.Fleet(tmp_path, workers=1).diagnose(logs)
    with opened((tmp_path / "diagnose.html").as_uri()) as page:
        assert (
            page.inner_text("h1") == "4 machines: 1 changed, 1 failed, 1 cannot tell, 1 unchanged."
        )
        names = page.locator("#machines tbody th")
        assert names.all_inner_texts() == ["<i>", "new", "blank", "well"]
        colours = names.evaluate_all("cells => cells.map(one => getComputedStyle(one).color)")
        assert colours[0] == RED and len({*colours}) == 3
        assert (
            "has no model" in page.inner_text("#errors")
            and str(tmp_path.parent) not in page.content()
        )


def test_one_array_of_actions_is_not_lent_to_both_sides():
    with pytest.raises(whyworld.SettingError, match="both sides"):
        whyworld.compare(np.ones((99, 2)), np.ones((99, 2)), actions=np.ones((99, 1)))


def test_compare_gives_each_note_once(monkeypatch, capsys):
    monkeypatch.setattr(whyworld.Model, "report", lambda model, data, **_: model.encode(data))
    before, after = (oven(seed).assign(time=np.arange(1000), idle=0.0) for seed in (0, 1))
    whyworld.compare(before, after, actions="heater,idle", settings=EQUATIONS_ONLY)
    printed = capsys.readouterr().err
    assert (printed.count("taken as the clock"), printed.count("never change: idle")) == (1, 2)
