"""A short tour that touches the libraries, which `make lowest` runs on their oldest releases."""

from importlib import import_module

import h5py
import numpy as np
import pytest
from rig import COLUMNS, recording

import whyworld
from whyworld.cli import main
from whyworld.core.storage.video import write_video


def run(*words):
    try:
        main([*map(str, words)])
    except SystemExit as stop:
        return stop.code
    return 0


def test_a_model_is_fitted_saved_used_and_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording(0, 600).to_csv("normal.csv", index=False)
    recording(1, stiffness=3).to_parquet("worn.parquet")
    assert run("fit", "--help") == run("inspect", "normal.csv") == 0
    settings = {"steps": 2, "gate_steps": 2}
    whyworld.fit("normal.csv", effort="quick", settings=settings, **COLUMNS).save("m.safetensors")
    model = whyworld.load("m.safetensors")
    assert model.diagnose("worn.parquet").changed
    assert len(model.predict("normal.csv", horizon=5).to_frame())
    assert run("graph", "m.safetensors", "--graphml") == 0
    assert run("report", "m.safetensors", "worn.parquet", "-o", "report.html") == 0


def test_mujoco_is_simulated(tmp_path):
    path, small = tmp_path / "cheetah.npz", ("--set", "episodes=1", "--set", "length=5")
    assert run("simulate", "gym:HalfCheetah-v5", "-o", path, *small) == 0
    assert len(whyworld.read(path).schema.observations) == 17


def test_video_and_hdf5_are_read(tmp_path):
    write_video(tmp_path / "clip.mp4", np.zeros((5, 16, 16, 3), np.uint8), 10)
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.update(observations=np.eye(5), actions=np.ones((5, 1)), terminals=np.zeros(5, bool))
    assert [whyworld.read(path).frames for path in tmp_path.iterdir()] == [5, 5]


@pytest.mark.parametrize(
    "module",
    [
        "distributed",
        "joblib",
        "sklearn.ensemble",
        "whyworld.formats.bags.reader",
        "whyworld.formats.spreadsheets.reader",
        "whyworld.report.explore.server",
    ],
)
def test_the_other_libraries_import(module):
    import_module(module)
