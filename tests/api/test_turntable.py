"""A turntable with a gearbox and a brake, from its log to each verb's answer."""

import numpy as np
import pandas as pd
import pytest
from browsing import opened, request, served, settled
from matplotlib.text import Text
from rig import quick

import whyworld
from whyworld import DataError, SettingError
from whyworld.data.kinds.parts import in_parts

DRIVES = {"low": 3.0, "high": 9.0, "reverse": -4.0}


def turntable(seed, rows=300, power=1.0):
    """`gear` follows the `lever`, the `heading` goes round, and the `lamp` has two thresholds."""
    random = np.random.default_rng(seed)
    lever = random.choice(list(DRIVES), rows // 6 + 1).repeat(6)[:rows]
    brake = random.choice(["OFF", "ON"], rows // 9 + 1).repeat(9)[:rows]
    gear, (heading, rate) = np.r_[lever[:1], lever[:-1]], np.zeros((2, rows))
    lamp = np.zeros(rows, bool)
    for t in range(rows - 1):
        lamp[t + 1] = rate[t] > (0 if lamp[t] else 3)
        push = power * DRIVES[gear[t]] - 2 * (brake[t] == "ON") - 2 * np.sin(heading[t])
        rate[t + 1] = rate[t] + 0.2 * (push - rate[t]) + 0.02 * random.normal()
        heading[t + 1] = heading[t] + 0.1 * rate[t] + 0.002 * random.normal()
    columns = {"heading": np.degrees(heading) % 360, "rate": rate, "gear": gear, "lamp": lamp}
    return pd.DataFrame(columns | {"lever": lever, "brake": brake})


def off_by(one, other):
    return np.abs((one - other + 180) % 360 - 180)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("kinds") / "table.safetensors"
    arguments = quick("auto") | {
        "settings": {"steps": 0, "gate_steps": 0, "clock": 1, "contacts": False}
    }
    whyworld.fit(turntable(0, 900), actions="lever,brake", kinds="gear=category", **arguments).save(
        path
    )
    return whyworld.load(path)


def test_the_graph_has_each_column_under_its_own_name(table):
    graph = table.graph()
    assert graph.variables == table.variables == ["heading", "rate", "gear", "lamp"]
    assert graph.actions == ["lever", "brake"]
    causes = {(e["from"], e["to"]): e["sign"] for e in graph.edges if e["from"] != e["to"]}
    assert causes.keys() >= {("lever", "gear"), ("heading", "rate"), ("rate", "heading")}
    assert [cause for cause, effect in causes if effect == "lamp"] == ["rate"]
    assert (causes["gear", "rate"], causes["brake", "rate"]) == (0, -1)


def test_a_forecast_has_labels_and_wraps_as_the_recording_does(table, tmp_path):
    today = turntable(1, 60)
    assert (today["heading"][10:].diff().abs() > 180).any()
    forecast = table.predict(today, context=10)
    forecast.save(tmp_path / "f.csv")
    saved = pd.read_csv(tmp_path / "f.csv")
    assert saved["gear"].tolist() == today["gear"].tolist()
    assert today["lamp"][10:].nunique() == 2
    assert (saved["lamp"] != today["lamp"]).sum() <= 1
    assert saved["heading"].between(0, 360).all()
    assert off_by(saved["heading"], today["heading"]).max() < 10
    forecast.save(tmp_path / "f.npz")
    again = table.encode(tmp_path / "f.npz").to_frame()
    assert again["gear"].tolist() == today["gear"].tolist()


def test_errors_are_measured_round_the_circle(table):
    (scores,) = table.evaluate(turntable(1, 60), horizon=10, context=10).forecasts
    assert list(scores["columns"]) == table.variables
    assert scores["columns"]["heading"]["model"] < 0.05


def test_many_turns_raise_no_alarm_and_a_fault_does(table):
    healthy = turntable(2, 3000)
    diagnosis = table.diagnose(healthy)
    assert diagnosis.verdict == "unchanged"
    assert list(diagnosis.scores)[-4:] == table.variables
    assert {one["name"] for one in diagnosis.inputs} == set(healthy)
    assert table.diagnose(turntable(3, power=0.8)).changed[0] == "rate"
    monitor = table.watch()
    assert monitor.update(healthy[:400]) + monitor.finish() == []
    alarms = monitor.update(turntable(3, power=0.8)) + monitor.finish()
    assert {alarm["variable"] for alarm in alarms} == {"rate"}


def test_a_what_if_takes_a_label(table):
    forecast = table.predict(turntable(1, 60), context=10, do={"lever": "reverse", "brake": "on"})
    assert forecast.what_if["do"] == {"lever": "reverse", "brake": "ON"}
    assert set(forecast.to_frame()["gear"][12:]) == {"reverse"}
    with pytest.raises(SettingError, match="only high, low, reverse"):
        table.predict(turntable(1, 60), context=10, do={"lever": "park"})


@pytest.mark.parametrize(
    "first", [lambda data: data, lambda data: whyworld.read(data, observations="*")]
)
def test_an_unseen_label_is_named_with_its_row(table, first):
    today = turntable(1, 60)
    today.loc[17, "gear"] = "park"
    with pytest.raises(DataError, match=r"row 17, column 'gear' holds 'park'.*high, low, reverse"):
        table.diagnose(first(today))


def test_a_report_has_each_column_under_its_own_name(table):
    report = table.report(turntable(3, power=0.8))
    assert report.graph.to_dict() == table.graph().to_dict()
    assert report.diagnosis.to_dict() == table.diagnose(turntable(3, power=0.8)).to_dict()
    assert "gear" not in {one["variable"].partition("=")[0] for one in report.equations}
    for name in ("changes", "signals", "forecast"):
        texts = [one.get_text() for one in report.plot(name).findobj(Text)]
        assert any("rate" in text for text in texts) and not any("=" in text for text in texts)


def test_the_page_sets_and_shows_labels(table):
    data = whyworld.read(turntable(1, 60), actions="lever,brake", kinds="gear=category")
    with served(table, in_parts(data)) as address, opened(address) as page:
        names = settled(page).locator("#actions .name, #variables .name").all_inner_texts()
        assert names == ["lever", "brake", *table.variables]
        page.locator("#actions input").first.fill("2")
        assert settled(page).inner_text("#actions .edited output") == "reverse"
        question = {"episode": 0, "frame": 20, "actions": {0: 2}}
        answer = request(address, question)[1]
        assert set(answer["forecast"][2][1:]) == {2}
