"""Suites resume, and the pages follow their results."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import whyworld_benchmarks as benchmarks
from rig import COLUMNS, quick, recording
from whyworld_benchmarks.comparison import Part, compare
from whyworld_benchmarks.docs import refresh
from whyworld_benchmarks.table import Table
from whyworld_benchmarks.workspace import Workspace

import whyworld
from whyworld.cli import main
from whyworld.core.storage import provenance

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def toy(tmp_path, monkeypatch, capsys):
    """Runs a suite of two parts, and gives the trials that it measured."""
    monkeypatch.chdir(tmp_path)
    measured = []

    def measure(label, trial):
        if len(measured) == toy.patience:
            raise KeyboardInterrupt
        if trial.method == "multi-rssm":
            raise whyworld.DataError(f"{tmp_path}/logs lacks something.")
        measured.append((label, trial.method, trial.seed))
        error = math.inf if trial.seed == 2 else np.float32(trial.seed)
        return {"error": error, "steps": int(trial.settings.get("steps", 0)), "map": np.eye(2)}

    published = {"published VCD": {"error": "about 2.5"}}
    parts = {
        "a, small": Part(lambda trial: measure("a", trial), ["vcd", "rssm"], published),
        "b": Part(lambda trial: measure("b", trial), ["vcd"]),
    }
    monkeypatch.setitem(benchmarks._SUITES, "toy", (lambda plan: compare("Toy", plan, parts), [1]))

    def toy(line="", status=0, patience=None):
        measured.clear()
        toy.patience = patience
        with pytest.raises(SystemExit) as stop:
            main(["benchmark", "toy", *line.split()])
        toy.printed = capsys.readouterr()
        assert stop.value.code == status, toy.printed.err
        return list(measured)

    return toy


def test_a_suite_measures_only_what_is_new(toy, monkeypatch):
    assert toy(patience=2, status=130) == [("a", "vcd", 1), ("a", "rssm", 1)]
    assert toy() == [("b", "vcd", 1)]
    assert toy("--set parts=a* --methods rssm --seeds 1,2") == [("a", "rssm", 2)]
    assert toy("--set rssm.steps=5") == [("a", "rssm", 1)]
    assert len(toy("--effort quick")) == len(toy("--fresh")) == len(toy("--work other")) == 3
    for record in Path("whyworld-benchmarks/records").iterdir():
        record.write_text("{")
    assert len(toy()) == 3 and toy() == []
    sources = provenance.sources()
    monkeypatch.setattr(provenance, "sources", lambda: sources | {"methods": "edited"})
    assert len(toy()) == 3


def test_a_result_says_how_it_was_made_and_not_where(toy, tmp_path):
    toy(f"{tmp_path} --seeds 1,2 --methods vcd,multi-rssm --set steps=7 -o r.json")
    text = Path("r.json").read_text("utf-8")
    result = json.loads(text)
    assert result["settings"] == {"steps": "7"} and result["versions"]["numpy"] == np.__version__
    assert result["command"].endswith("toy PATH --seeds 1,2 --methods vcd,multi-rssm --set steps=7")
    assert result["details"]["vcd"][0]["b: map"] == [[1, 0], [0, 1]]
    assert "PATH/logs lacks something" in text and str(tmp_path) not in text
    assert [run["b: error"] for run in Table.from_dict(result).runs["vcd"]] == [1, math.inf]
    for line in ("--set stepz=1", "--set vcd.steps=0", "--set parts=c", "-o r.csv"):
        assert toy(line, status=2) == []


def test_data_and_models_are_made_once(tmp_path, monkeypatch, model):
    made = []

    def fit(data, **arguments):
        made.append("model")
        return model

    def fitted(rows, **changes):
        arguments = {"method": "auto", "settings": quick("auto")["settings"], **COLUMNS, **changes}
        return Workspace(tmp_path).fit(recording(0, rows), **arguments)

    monkeypatch.setattr(whyworld, "fit", fit, raising=False)
    first, again = fitted(50), fitted(50)
    assert again.reused and again.seconds == first.seconds
    assert again.model.to_dict() == model.to_dict() and made == ["model"]
    assert not fitted(51).reused and not fitted(50, seed=1).reused
    assert made == ["model"] * 3

    settings = {"episodes": 1, "run": 50}
    direct = whyworld.simulate("particles", seed=3, settings=settings)
    Workspace(tmp_path).simulate("particles", 3, settings)
    monkeypatch.setattr(whyworld, "simulate", None, raising=False)
    kept = Workspace(tmp_path).simulate("particles", 3, settings)
    np.testing.assert_array_equal(kept.episodes[-1].observations, direct.episodes[-1].observations)
    assert kept.schema == direct.schema and kept.truth.keys() == direct.truth.keys()


def test_blocks_are_rewritten_from_results(toy, tmp_path):
    docs = tmp_path / "docs"
    (docs / "results").mkdir(parents=True)
    toy("--seeds 1,2,3 -o docs/results/toy.json")
    page, figure = docs / "page.md", docs / "results/errors.svg"
    block = '<!-- results\nfiles = ["toy"]\n{}\n-->\nold\n<!-- end of results -->\n'.format
    table = block('rows = {both = ["a, small: error", "a, small: steps"]}')
    page.write_text(f"Before.\n{table}Between.\n" + block('rows = ["*error"]\nfigure = "errors"'))
    assert refresh(docs, write=False) == [page, figure] and not figure.exists()
    assert refresh(docs) == [page, figure] and refresh(docs) == []
    text = page.read_text()
    assert "| both | about 2.5 / - | 3 (1 to inf) / 0 | 3 (1 to inf) / 0 |" in text
    assert "Between." in text and "(results/errors.svg)" in text and "old" not in text
    assert "published VCD" in figure.read_text("utf-8")
    toy("--seeds 1,3 -o docs/results/toy.json")
    assert refresh(docs, write=False) == [page, figure]
    endless = table.replace("<!-- end of results -->", "") + table
    for text, message in [(block('rows = ["x"]'), "no row 'x'"), (endless, "has no end")]:
        page.write_text(text)
        with pytest.raises(whyworld.SettingError, match=message):
            refresh(docs)


def test_the_pages_agree_with_the_results():
    assert refresh(DOCS, write=False) == [], "Run `make docs`."
    for result in DOCS.glob("results/*.json"):
        assert not re.search(r"[\s\"'=](/|~/|[A-Z]:\\\\)\w", result.read_text("utf-8")), result
