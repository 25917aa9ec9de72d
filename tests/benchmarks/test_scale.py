"""The worlds of the benchmark of scale, and how it runs a verb. Nothing here is timed."""

import numpy as np
import pytest
from whyworld_benchmarks.scale.commands import run_verb
from whyworld_benchmarks.scale.frames import film
from whyworld_benchmarks.scale.plant import ACTIONS, Plant
from whyworld_benchmarks.scale.variables import Web

import whyworld
from whyworld.core.errors import DataError


def test_the_plant_changes_in_one_variable_at_the_onset():
    plant = Plant.draw(5, np.random.default_rng(0))
    worn, sound = (next(plant.run(60, onset, np.random.default_rng(1))) for onset in (40, 60))
    assert np.array_equal(worn[:40], sound[:40])
    assert np.flatnonzero(worn[40] != sound[40]).tolist() == [plant.worn]
    assert len(plant.edges) == 10


def test_each_variable_of_the_web_follows_three_others_and_no_more():
    random = np.random.default_rng(0)
    web, now = Web.draw(12, random), random.normal(size=(50, 12))
    moved = [(web._effects(now + nudge) != web._effects(now)).any(axis=0) for nudge in np.eye(12)]
    for effect, causes in enumerate(np.transpose(moved)):
        assert set(np.flatnonzero(causes)) == set(web.parents[effect]) - {effect}
        assert causes.sum() == 3


def test_the_long_video_holds_no_truth_and_no_label(tmp_path):
    assert film(tmp_path / "video", 3, system=1, length=20) == 1
    for path in (tmp_path / "video").iterdir():
        assert set(np.load(path)) == {"observations", "actions", "action_names"}
    assert len(whyworld.read(tmp_path / "video").episodes) == 3


def test_a_verb_runs_in_a_process_whose_memory_is_seen_and_whose_error_is_told(tmp_path):
    log = tmp_path / "log.csv"
    Plant.draw(3, np.random.default_rng(0)).write(log, 500, 400, np.random.default_rng(1))
    run = run_verb("inspect", log, f"--actions={','.join(ACTIONS)}", cache=tmp_path)
    assert "x3" in run.printed
    assert 0.01 < run.gigabytes < 4
    with pytest.raises(DataError, match=r"`whyworld inspect` ended with status .*absent"):
        run_verb("inspect", tmp_path / "absent.csv", cache=tmp_path)
