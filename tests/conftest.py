"""Recordings and fitted models that the tests of the public surface share."""

from functools import cache
from types import SimpleNamespace

import pytest
from rig import COLUMNS, quick, recording

import whyworld


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """Two known environments under `runs`, and a run of a third."""
    root = tmp_path_factory.mktemp("logs")
    runs = {"runs/normal/a": 1, "runs/normal/b": 1, "runs/soft/a": 0.3, "stiff/today": 4}
    for seed, (name, stiffness) in enumerate(runs.items()):
        path = root / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        recording(seed, 200 + 20 * seed, stiffness).to_csv(path, index=False)
    return SimpleNamespace(
        runs=root / "runs", normal=root / "runs/normal/a.csv", stiff=root / "stiff/today.csv"
    )


@pytest.fixture(scope="session")
def fitted(logs):
    """From a method's name to its model of the logs, which is fitted once."""
    return cache(lambda method: whyworld.fit(logs.runs, **quick(method), **COLUMNS))


@pytest.fixture(scope="session")
def adapted(logs, fitted):
    return cache(lambda method: fitted(method).adapt(logs.stiff, progress=False))


@pytest.fixture(scope="session")
def model(fitted):
    return fitted("auto")


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "rig.safetensors"
    model.save(path)
    return path
