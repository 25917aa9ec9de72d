"""A backtest counts what `diagnose` gets right, from files and culprits as people write them."""

import json
from pathlib import Path

import numpy as np
import pytest
from systems import fit, oven

import whyworld
from whyworld.cli import main
from whyworld.core.errors import SettingError

ROWS, ONSET = 400, 200
LATE = np.arange(ROWS) >= ONSET
CULPRITS = {"weak.csv": ["core"], "leak.csv": ["wall"]}


@pytest.fixture(scope="module")
def model():
    return fit([oven(seed) for seed in range(3)], actions="heater")


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    root = tmp_path_factory.mktemp("backtest")
    runs = {
        "ok/a.csv": oven(10, ROWS),
        "ok/b.csv": oven(11, ROWS),
        "bad/leak.csv": oven(20, ROWS, leak=np.where(LATE, 0.4, 0.2)),
        "bad/weak.csv": oven(21, ROWS, gain=np.where(LATE, 0.5, 1)),
    }
    for name, run in runs.items():
        (root / name).parent.mkdir(exist_ok=True)
        run.to_csv(root / name, index=False)
    model.save(root / "oven.safetensors")
    return root


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["backtest", "oven.safetensors", "--healthy", "ok", *map(str, arguments)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def of_faulty(result, key):
    return [one[key] for one in result.recordings if one["truth"] == "faulty"]


def test_each_recording_gets_the_verdict_of_diagnose(model):
    result = model.backtest("ok", "bad", culprits=CULPRITS)
    assert [one["verdict"] for one in result.recordings] == ["unchanged"] * 2 + ["changed"] * 2
    for one in result.recordings:
        mechanisms = model.diagnose(one["file"]).mechanisms
        assert one["first"] == mechanisms[0]["variable"]
        assert one["score"] == pytest.approx(max(entry["score"] for entry in mechanisms))
    ours, level, ridge = result.detectors
    assert (ours["false_alarms"], ours["caught"], ours["culprit_first"]) == (0, 2, 2)
    assert (ridge["name"], ridge["false_alarms"], ridge["culprit_first"]) == ("ridge", 0, 2)
    assert (level["name"], level["caught"]) == ("level", 0), "both faults keep the usual levels"


def test_the_level_baseline_sees_a_level_that_moved(model):
    run = oven(12, ROWS)
    moved = run.assign(wall=run["wall"] + 100 * LATE)
    known = {"moved": {"culprits": "wall", "onset": ONSET}}
    level = model.backtest("ok", {"moved": moved}, culprits=known).detectors[1]
    assert (level["false_alarms"], level["caught"], level["culprit_first"]) == (0, 1, 1)
    assert 0 <= level["median_delay"] < 10


def test_wrong_answers_are_counted_and_listed(model):
    healthy, faulty = ["ok/a.csv", "bad/leak.csv"], ["ok/b.csv", "bad/weak.csv"]
    result = model.backtest(healthy, faulty, culprits={"weak.csv": "wall"})
    ours = result.detectors[0]
    assert (ours["false_alarms"], ours["caught"], ours["culprit_first"]) == (1, 1, 0)
    assert ours["median_rank"] == 2
    listed = str(result).split("not right")[1]
    assert all(name in listed for name in ("leak.csv", "b.csv", "weak.csv"))
    assert "a.csv" not in listed


def test_what_cannot_be_told_is_neither_caught_nor_a_false_alarm(model):
    blind = [oven(seed, ROWS).drop(columns="core") for seed in (12, 13)]
    result = model.backtest(*blind).to_dict()
    ours = result["detectors"][0]
    assert (ours["false_alarms"], ours["caught"], ours["cannot_tell"]) == (0, 0, 2)
    json.dumps(result, allow_nan=False)


def test_a_delay_counts_from_the_onset(model):
    known = {"weak.csv": {"onset": ONSET}, "leak.csv": {"onset": ROWS - 1}}
    result = model.backtest("ok", "bad", culprits=known)
    early, delay = of_faulty(result, "delay")
    assert early < 0 <= delay < 50
    assert result.detectors[0]["median_delay"] == delay
    assert "before the onset" in str(result) and "No onset" not in str(result)


def test_each_run_of_a_file_is_a_recording_with_its_own_delay(model):
    healthy, faulty = (
        oven(12, 2 * ROWS, gain=gain).assign(run=np.arange(2 * ROWS) // ROWS) for gain in (1, 0.5)
    )
    result = model.backtest(healthy, faulty, episode="run", culprits={"the DataFrame:1": "core"})
    assert (result.healthy, of_faulty(result, "rank")) == (2, [None, 1])
    assert all(0 <= delay < 50 for delay in of_faulty(result, "delay"))


def test_tables_that_were_read_apart_stay_apart(model):
    faulty = [whyworld.read(oven(12, ROWS, gain=gain), actions="heater") for gain in (0.5, 1)]
    assert of_faulty(model.backtest("ok", faulty), "verdict") == ["changed", "unchanged"]


@pytest.mark.parametrize(
    "culprits",
    [
        {"weak": "core"},
        {"./bad/weak.csv": "Core"},
        {"bad\\weak.csv": "wall, core"},
        {Path("bad/weak.csv"): ("core",)},
        {"../{folder}/bad/weak.csv": {"culprits": "core"}, "leak.csv": None},
        {"{root}/bad/weak.csv": ["core"]},
        {"weak.csv": ["heater"]},
    ],
    ids=str,
)
def test_culprits_are_understood_as_people_write_them(model, folder, culprits):
    places = {"folder": folder.name, "root": folder}
    culprits = {type(key)(str(key).format(**places)): own for key, own in culprits.items()}
    assert of_faulty(model.backtest("ok/a.csv", "bad", culprits=culprits), "rank") == [None, 1]


def test_a_folder_names_the_culprit_of_all_its_files_and_a_stray_name_is_noted(model):
    result = model.backtest("ok/a.csv", "bad", culprits={"bad": "core", "laek.csv": "wall"})
    assert of_faulty(result, "rank") == [2, 1]
    assert any("laek.csv" in note for note in result.notes)


def test_a_name_that_fits_two_files_is_refused(model, tmp_path):
    oven(12, ROWS).to_csv(tmp_path / "weak.csv", index=False)
    with pytest.raises(SettingError, match="could be any of"):
        model.backtest("ok", ["bad", tmp_path], culprits=CULPRITS)


def test_the_command_prints_a_table_with_defaults(command):
    printed = command("--faulty", "bad/weak.csv", "bad/leak.csv").out
    assert "false alarms of 2" in printed and "cannot confirm a false-alarm rate of 1%" in printed
    (ours,) = (line.split() for line in printed.splitlines() if line.startswith("whyworld"))
    assert ours[1:4] == ["0", "2", "-"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_gives_as_json_what_python_does(command, model, tmp_path, encoding):
    path = tmp_path / "culprits.json"
    path.write_text(json.dumps(CULPRITS, indent=2), encoding, newline="\r\n")
    printed = command("--faulty", "bad", "--culprits", path, "--false-alarm", 0.05, "--json")
    expected = model.backtest("ok", "bad", culprits=CULPRITS, false_alarm=0.05)
    assert json.loads(printed.out) == expected.to_dict()
    assert expected.with_culprits == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"weak.csv": "core"\n "leak.csv": "wall"}', "not JSON, from line 2"),
        (b"weak.csv,core\n", "not JSON, from line 1"),
        (b'{"weak.csv": "\xb0C"}', "UTF-8"),
        (b'["core"]', "which recording"),
        (b'{"weak.csv": {"culprit": "core"}}', "of weak.csv cannot be read"),
        (b'{"weak.csv": {"onset": -1}}', "of weak.csv cannot be read"),
        (b'{"weak.csv": {"onset": 1700000000}}', "its last row is 399"),
        (b'{"weak.csv": "coer"}', "Choose from: core, wall, heater"),
        (b'{"a.csv": "core"}', "none of the faulty recordings"),
        (b'{"weak.csv": "core", "bad/weak.csv": "wall"}', "twice"),
    ],
)
def test_a_bad_culprits_file_is_explained(command, tmp_path, content, message):
    (path := tmp_path / "culprits.json").write_bytes(content)
    printed = command("--faulty", "bad", "--culprits", path, status=2)
    assert message in printed.err and not printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--faulty", "nowhere"], "no file or folder 'nowhere'"),
        (["--faulty", "."], "Both --healthy and --faulty include"),
        (["--faulty", "bad", "--culprits", "nowhere.json"], "Cannot read nowhere.json"),
        (["--faulty", "bad", "--against", "winter"], "no environment 'winter'"),
        (["--faulty", "bad", "--false-alarm", "5"], "between 0 and 1"),
    ],
)
def test_bad_arguments_are_explained(command, arguments, message):
    assert message in command(*arguments, status=2).err


@pytest.mark.parametrize("name", ["core", "wall"])
def test_an_offset_above_the_detectable_one_is_caught_and_one_far_below_is_not(model, name):
    offset = model.to_dict()["detectable"][name]
    assert offset < 0.5 * oven(0)[name].std()
    for seed, sign in enumerate((1, -1, 1, -1), 30):
        run = oven(seed)
        above, below = (run.assign(**{name: run[name] + sign * k * offset}) for k in (1.5, 0.1))
        assert name in model.diagnose(above).changed
        assert model.diagnose(below).verdict == "unchanged"
