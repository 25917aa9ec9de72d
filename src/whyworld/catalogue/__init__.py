"""Methods and worlds by name. An entry's code is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from whyworld.catalogue.outside import Entry, OutsideMethod, OutsideWorld, Registry, Simulator
from whyworld.core.errors import SettingError

if TYPE_CHECKING:
    import numpy as np

    from whyworld.core.settings import Settings
    from whyworld.methods.recipe import Recipe

_Entry = TypeVar("_Entry", bound=Entry)


class Method(NamedTuple):
    """A method's entry says where its recipe is."""

    summary: str
    location: str

    def recipe(self) -> Recipe:
        """Import the recipe, and return it."""
        return resolve_name(self.location)


class World(NamedTuple):
    """A world's entry says where its simulator and its settings are."""

    summary: str
    simulator_location: str
    settings_location: str
    arguments: tuple[str, ...] = ()
    """What follows the colon in the name of one of a family."""

    def simulator(self) -> Callable[[Any, int], dict[str, np.ndarray]]:
        """Return the function from settings and a seed to episodes in the array format.

        Any `notes` among them are for the user.
        """
        return partial(resolve_name(self.simulator_location), *self.arguments)

    def settings(self) -> type[Settings]:
        """Import the class of its settings, and return it."""
        return resolve_name(self.settings_location)


DEFAULT_METHOD = "auto"
METHODS = {
    "auto": Method(
        "a sparse causal model fitted in stages, with no tuning (the default)",
        "whyworld.methods.auto.recipe:AUTO",
    ),
    "vcd": Method(
        "Variational Causal Dynamics as published (Lei et al., 2023); slow to converge",
        "whyworld.methods.vcd.recipe:VCD",
    ),
    "biscuit-vae": Method(
        "BISCUIT as one variational autoencoder (Lippe et al., 2023)",
        "whyworld.methods.biscuit.recipe:BISCUIT_VAE",
    ),
    "biscuit-nf": Method(
        "BISCUIT as a flow on a frozen autoencoder (Lippe et al., 2023)",
        "whyworld.methods.biscuit.recipe:BISCUIT_NF",
    ),
    "ivae": Method(
        "iVAE: actions or environments move the variances (Khemakhem et al., 2020); no graph",
        "whyworld.methods.baselines.recipe:IVAE",
    ),
    "leap": Method(
        "LEAP: regimes change the noise of fixed mechanisms (Yao et al., 2022)",
        "whyworld.methods.baselines.recipe:LEAP",
    ),
    "dms": Method(
        "disentanglement via mechanism sparsity (Lachapelle et al., 2022)",
        "whyworld.methods.baselines.recipe:DMS",
    ),
    "known-mechanism": Method(
        "you give the transition, and the encoder is learned (Ahuja et al., 2022); no graph",
        "whyworld.methods.baselines.known_mechanism:KNOWN_MECHANISM",
    ),
    "rssm": Method(
        "a baseline with one recurrent transition for all environments; no graph",
        "whyworld.methods.vcd.rssm:RSSM",
    ),
    "multi-rssm": Method(
        "a baseline with a recurrent transition per environment; no graph",
        "whyworld.methods.vcd.rssm:MULTI_RSSM",
    ),
    "citris": Method(
        "variables of any dimension from recorded intervention targets (Lippe et al., 2022)",
        "whyworld.methods.citris.recipe:CITRIS",
    ),
    "icitris": Method(
        "CITRIS with effects within a step, under an acyclic graph (Lippe et al., 2023)",
        "whyworld.methods.citris.recipe:ICITRIS",
    ),
    "dcdi": Method(
        "an acyclic graph of columns, from samples without time (Brouillard et al., 2020)",
        "whyworld.methods.citris.dcdi:DCDI",
    ),
}
DEMO_WORLD = "particles"
WORLDS = {
    "particles": World(
        "particles joined by springs and fields, under 18 interventions (Lei et al., 2023)",
        "whyworld.worlds.particles.recording:simulate",
        "whyworld.worlds.particles.settings:ParticleSettings",
    ),
    "voronoi": World(
        "coloured tiles whose hidden variables an unseen robot touches (Lippe et al., 2023)",
        "whyworld.worlds.voronoi:simulate",
        "whyworld.worlds.voronoi:VoronoiSettings",
    ),
    "kitchen": World(
        "a drawn kitchen whose doors, burners, egg and plate answer clicks (Lippe et al., 2023)",
        "whyworld.worlds.kitchen.recording:simulate",
        "whyworld.worlds.kitchen.recording:KitchenSettings",
    ),
    "trifinger": World(
        "three robot fingers and a cube, on three cameras (Lippe et al., 2023; the extra `mujoco`)",
        "whyworld.worlds.trifinger:simulate",
        "whyworld.worlds.trifinger.settings:TrifingerSettings",
    ),
    "gym:ID": World(
        "any Gymnasium environment under random actions, like gym:Pendulum-v1 (the extra `gym`)",
        "whyworld.worlds.gym:simulate",
        "whyworld.worlds.gym.settings:GymSettings",
    ),
}


_OUTSIDE_METHODS = Registry("method", OutsideMethod, METHODS)
_OUTSIDE_WORLDS = Registry("world", OutsideWorld, WORLDS)


def register_method(name: str, recipe: Recipe, summary: str = "", *, replace: bool = False) -> None:
    """Make `fit(method=name)` use this recipe, for as long as the program runs."""
    _OUTSIDE_METHODS.register(name, recipe, summary, replace)


def register_world(
    name: str, world: Simulator, summary: str = "", *, replace: bool = False
) -> None:
    """Make `simulate(name)` use this world, for as long as the program runs."""
    _OUTSIDE_WORLDS.register(name, world, summary, replace)


def methods() -> dict[str, Method | OutsideMethod]:
    """Return our methods and those of plug-ins, by name."""
    return {**METHODS, **_OUTSIDE_METHODS.entries()}


def methods_that(suits: Callable[[Recipe], bool]) -> list[str]:
    """Return the names of our methods that suit, for a message to suggest. It imports them all."""
    return [name for name, entry in METHODS.items() if suits(entry.recipe())]


def worlds() -> dict[str, World | OutsideWorld]:
    """Return our worlds and those of plug-ins, by name."""
    return {**WORLDS, **_OUTSIDE_WORLDS.entries()}


def refusals() -> list[str]:
    """Return a message for each installed plug-in whose name cannot be used."""
    return [*_OUTSIDE_METHODS.refusals().values(), *_OUTSIDE_WORLDS.refusals().values()]


def method(name: str) -> Method | OutsideMethod:
    """Return the method of this name, or raise an error that lists the choices."""
    return METHODS[name] if name in METHODS else _outside(name, _OUTSIDE_METHODS)


def world(name: str) -> World | OutsideWorld:
    """Return the world of this name, or raise an error that lists the choices."""
    family, _, member = name.partition(":")
    if member and f"{family}:ID" in WORLDS:
        return WORLDS[f"{family}:ID"]._replace(arguments=(member,))
    return WORLDS[name] if name in WORLDS else _outside(name, _OUTSIDE_WORLDS)


def outside_parts(name: str) -> dict[str, type]:
    """Return the kinds of part that a plug-in's method adds to a model's file, as METHOD/KIND."""
    entry = None if name in METHODS else _OUTSIDE_METHODS.entries().get(name)
    parts = {} if entry is None else entry.recipe().parts
    return {f"{name}/{kind}": part for kind, part in parts.items()}


def outside_files(*, method: str | None = None, world: str | None = None) -> list[Path]:
    """Return the source files of this method and this world, where they are a plug-in's."""
    asked = (method, _OUTSIDE_METHODS), (world, _OUTSIDE_WORLDS)
    entries = (
        registry.entries().get(name)
        for name, registry in asked
        if name and name not in registry.ours
    )
    return [file for entry in entries if entry for file in entry.files()]


def _outside(name: str, registry: Registry[_Entry]) -> _Entry:
    if name in (entries := registry.entries()):
        return entries[name]
    choices = ", ".join([*registry.ours, *entries])
    unknown = f"There is no {registry.noun} {name!r}. Choose from: {choices}."
    raise SettingError(registry.refusals().get(name, unknown))
