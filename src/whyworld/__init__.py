"""Learn a causal world model from recordings: what drives what, what changed, what comes next.

    data = whyworld.read("runs/", observations="joint_*", actions="torque_*")
    model = whyworld.fit(data)
    model.graph(); model.diagnose("today.csv"); model.predict("today.csv", context=20)
    model.adapt("today.csv").save("arm.safetensors")

The names in `__all__` are the whole public surface, with those of `whyworld.extend`.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from whyworld.core.errors import DataError, ModelFileError, OutputError, SettingError, WhyworldError

if TYPE_CHECKING:
    from whyworld.api.comparison import compare
    from whyworld.api.contents import contents as list
    from whyworld.api.demo import demo
    from whyworld.api.fleet.verbs import Fleet
    from whyworld.api.inspection import inspect
    from whyworld.api.model import Model, fit, load
    from whyworld.api.recordings import read, simulate
    from whyworld.api.scoring.arrays import score
    from whyworld.data.trajectories import Trajectories

__all__ = [
    "DataError",
    "Fleet",
    "Model",
    "ModelFileError",
    "OutputError",
    "SettingError",
    "Trajectories",
    "WhyworldError",
    "compare",
    "demo",
    "fit",
    "inspect",
    "list",
    "load",
    "read",
    "score",
    "simulate",
]

# Each is imported on first use, so that listing or asking for help waits for no numerical library.
_HOMES = {
    "Fleet": ("api.fleet.verbs", "Fleet"),
    "Model": ("api.model", "Model"),
    "Trajectories": ("data.trajectories", "Trajectories"),
    "compare": ("api.comparison", "compare"),
    "demo": ("api.demo", "demo"),
    "fit": ("api.model", "fit"),
    "inspect": ("api.inspection", "inspect"),
    "list": ("api.contents", "contents"),
    "load": ("api.model", "load"),
    "read": ("api.recordings", "read"),
    "score": ("api.scoring.arrays", "score"),
    "simulate": ("api.recordings", "simulate"),
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return _import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(_import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> tuple[str, ...]:
    return (*__all__, "__version__")
