"""Quick compilation, and the recordings and models that tests of the public surface share."""

import gc
import os
import tempfile
from functools import cache
from importlib.metadata import version
from types import SimpleNamespace

import array_checks
import pytest

# Before any of whyworld is imported.
array_checks.install()

from rig import read_for, recording, trained  # noqa: E402

import whyworld  # noqa: E402
from whyworld.models.deferred import QUICK_CODEGEN  # noqa: E402


def pytest_configure(config):
    """JAX reads these when it is first imported, and workers and subprocesses inherit them."""
    # The models are tiny, so optimising their code takes longer than running it.
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    if version("jaxlib").startswith("0.10."):
        # XLA aborts on a flag that it does not know.
        flags = (f"--{name}={value}".lower() for name, value in QUICK_CODEGEN.items())
        os.environ.setdefault("XLA_FLAGS", " ".join(flags))
    # Only XLA's own messages would show the Python stack of each operation.
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="whyworld-jax-")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    home = tempfile.TemporaryDirectory(prefix="whyworld-cache-")
    config.add_cleanup(home.cleanup)
    os.environ["XDG_CACHE_HOME"] = home.name
    # The default of a second would leave out nearly everything.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # JAX writes entries in place. A worker that meets half of one warns, and compiles its own.
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache")
    # The workers fill the cores already.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # JAX's caches hold millions of objects, which the collector would walk again and again.
    gc.set_threshold(100_000, 20, 100)


@pytest.fixture(autouse=True)
def arrays_fit_their_annotations():
    yield
    found = sorted(array_checks.violations)
    array_checks.violations.clear()
    assert not found, "\n".join(["Arrays do not fit their annotations:", *found])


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
    """From a method's name to its model of the rig, which is fitted once."""
    # BISCUIT keeps an interaction only where many held-out steps confirm it.
    longer = {"normal": recording(0, 1500), "soft": recording(2, 240, 0.3)}

    def fit(method):
        runs = longer if method.startswith("biscuit") else logs.runs
        return whyworld.fit(read_for(method, runs), **trained(method))

    return cache(fit)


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
