"""What a method or a world of your own is made from, and how whyworld comes to know it.

The names in `__all__` are public. Each is imported on first use, so a world needs no JAX.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from whyworld.catalogue import register_method, register_world
from whyworld.catalogue.outside import Simulator
from whyworld.core.settings import Settings

if TYPE_CHECKING:
    from whyworld.extend.interfaces import AbstractCodec, AbstractPrior
    from whyworld.methods.recipe import Recipe
    from whyworld.methods.stages import Task
    from whyworld.models.codecs.codec import Code, IdentityCodec, LinearCodec
    from whyworld.models.nn.networks import MLP
    from whyworld.models.priors.gaussian import GaussianBelief
    from whyworld.models.priors.prior import Structure
    from whyworld.models.world_model import WorldModel
    from whyworld.training.loop import Budget, descend
    from whyworld.training.pairs import Pairs

__all__ = [
    "MLP",
    "AbstractCodec",
    "AbstractPrior",
    "Budget",
    "Code",
    "GaussianBelief",
    "IdentityCodec",
    "LinearCodec",
    "Pairs",
    "Recipe",
    "Settings",
    "Simulator",
    "Structure",
    "Task",
    "WorldModel",
    "descend",
    "register_method",
    "register_world",
]

_HOMES = {
    "extend.interfaces": ("AbstractCodec", "AbstractPrior"),
    "methods.recipe": ("Recipe",),
    "methods.stages": ("Task",),
    "models.codecs.codec": ("Code", "IdentityCodec", "LinearCodec"),
    "models.priors.gaussian": ("GaussianBelief",),
    "models.priors.prior": ("Structure",),
    "models.world_model": ("WorldModel",),
    "models.nn.networks": ("MLP",),
    "training.pairs": ("Pairs",),
    "training.loop": ("Budget", "descend"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f"whyworld.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
