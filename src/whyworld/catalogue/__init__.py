"""Methods and worlds by name. An entry's code is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from whyworld.spec.errors import SettingError

if TYPE_CHECKING:
    import numpy as np

    from whyworld.methods.recipe import Recipe
    from whyworld.spec.settings import Settings

_Entry = TypeVar("_Entry")


class Method(NamedTuple):
    summary: str
    location: str

    def recipe(self) -> Recipe:
        return resolve_name(self.location)


class World(NamedTuple):
    summary: str
    simulator_location: str
    settings_location: str
    arguments: tuple[str, ...] = ()
    """What follows the colon in the name of one of a family."""

    def simulator(self) -> Callable[[Any, int], dict[str, np.ndarray]]:
        """(settings, seed) to episodes in the array format, with any `notes` for the user."""
        return partial(resolve_name(self.simulator_location), *self.arguments)

    def settings(self) -> type[Settings]:
        return resolve_name(self.settings_location)


DEFAULT_METHOD = "auto"
METHODS = {
    "auto": Method(
        "a sparse causal model fitted in stages, with no tuning (the default)",
        "whyworld.methods.auto:AUTO",
    ),
    "vcd": Method(
        "Variational Causal Dynamics as published (Lei et al., 2023); slow to converge",
        "whyworld.methods.vcd:VCD",
    ),
    "biscuit-vae": Method(
        "BISCUIT as one variational autoencoder (Lippe et al., 2023)",
        "whyworld.methods.biscuit:BISCUIT_VAE",
    ),
    "biscuit-nf": Method(
        "BISCUIT as a flow on a frozen autoencoder (Lippe et al., 2023)",
        "whyworld.methods.biscuit:BISCUIT_NF",
    ),
    "rssm": Method(
        "a baseline with one recurrent transition for all environments; no graph",
        "whyworld.methods.rssm:RSSM",
    ),
    "multi-rssm": Method(
        "a baseline with a recurrent transition per environment; no graph",
        "whyworld.methods.rssm:MULTI_RSSM",
    ),
}
DEMO_WORLD = "particles"
WORLDS = {
    "particles": World(
        "particles joined by springs and fields, under 18 interventions (Lei et al., 2023)",
        "whyworld.worlds.particles:simulate",
        "whyworld.worlds.particles:ParticleSettings",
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


def method(name: str) -> Method:
    return _find("method", name, METHODS)


def world(name: str) -> World:
    family, _, member = name.partition(":")
    if member and f"{family}:ID" in WORLDS:
        return WORLDS[f"{family}:ID"]._replace(arguments=(member,))
    return _find("world", name, WORLDS)


def _find(kind: str, name: str, entries: Mapping[str, _Entry]) -> _Entry:
    if name not in entries:
        raise SettingError(f"There is no {kind} {name!r}. Choose from: {', '.join(entries)}.")
    return entries[name]
