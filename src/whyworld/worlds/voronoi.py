"""The Voronoi world of BISCUIT (Lippe et al., 2023), re-created from its description.

An unseen robot touches tiles. A touch makes a variable forget its causes, and every tile's colour
is a mixture of all the variables.
"""

from typing import Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import Field, model_validator

from whyworld.core.settings import Settings
from whyworld.worlds.random_laws import NOISE, Entangler, InstantLaws, Laws, squash
from whyworld.worlds.tiles import SIDE, Tiles, nearest, scatter

_REACH = 8.0
_TOUCHABLE = 2.0
_SETTLING = 20
_SHARED_NOISE = 0.3
_MOST_TILES = 64
_MOST_FRAMES = 2_000_000
# The authors' footprint covers about half a disc.
_DIRECTIONS = np.exp(2j * np.pi * np.arange(8) / 17)
_FOOTPRINT = np.r_[0, _DIRECTIONS, 2 * _DIRECTIONS]


class VoronoiSettings(Settings):
    """These are the settings of the Voronoi world."""

    variables: int = Field(default=6, ge=2, le=64, description="how many, and as many tiles")
    interactions: Literal["random", "minimal"] = Field(
        default="random",
        description="random: a tile touches its variable; minimal: the fewest patterns needed",
    )
    episodes: int = Field(default=150, ge=1, description="how many")
    length: int = Field(default=1000, ge=2, description="frames per episode")
    observation: Literal["image", "hues"] = Field(
        default="image", description="image: 32 by 32 pixels; hues: each tile's angle"
    )
    independent: int = Field(
        default=10_000, ge=0, description="test frames whose variables are drawn independently"
    )
    triplets: int = Field(default=1000, ge=0, description="test pairs of frames, and their mixture")
    changed: int = Field(
        default=0, ge=0, description="the variable, from 1, whose law is another; 0 is none"
    )
    targets: bool = Field(
        default=False, description="whether to record which variables are touched"
    )
    instant: float = Field(
        default=0, ge=0, le=1, description="the chance of an effect within a step, for each pair"
    )
    wide: int = Field(default=0, ge=0, description="how many variables have several dimensions")
    dimensions: int = Field(default=2, ge=2, le=8, description="of each of those, with a tile each")
    system: int = Field(default=0, ge=0, description="seed of the graph, the laws and the tiles")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.episodes * self.length + self.independent + 3 * self.triplets > _MOST_FRAMES:
            raise ValueError(f"That is over {_MOST_FRAMES:,} frames. Ask for fewer")
        if self.changed > self.variables:
            raise ValueError(f"changed={self.changed}, but there are {self.variables} variables")
        if self.wide > self.variables:
            raise ValueError(f"wide={self.wide}, but there are {self.variables} variables")
        if len(_groups(self)) > _MOST_TILES:
            raise ValueError(f"That is over {_MOST_TILES} tiles. Ask for fewer dimensions")
        return self


def _groups(settings: VoronoiSettings) -> Int[np.ndarray, " tile"]:
    """The variable of each dimension. The wide ones come first."""
    numbers = np.arange(settings.variables)
    return np.repeat(numbers, np.where(numbers < settings.wide, settings.dimensions, 1))


class _System(NamedTuple):
    laws: Laws
    entangler: Entangler
    tiles: Tiles
    regions: Float[np.ndarray, "region 2"] | None
    """Of the minimal interactions, which are not drawn."""
    groups: Int[np.ndarray, " tile"]
    instant: InstantLaws

    @classmethod
    def of(cls, settings: VoronoiSettings) -> Self:
        groups = _groups(settings)
        count = len(groups)
        random = np.random.default_rng([settings.system, count])
        laws, entangler = Laws.draw(count, random), Entangler.draw(count, random)
        tiles = Tiles.of(scatter(count, random))
        regions = scatter(settings.variables.bit_length(), random)
        system_random = np.random.default_rng([settings.system, count, 1])
        instant = InstantLaws.draw(groups, settings.instant, laws.sample, system_random)
        for dimension in np.flatnonzero(groups == settings.changed - 1).tolist():
            laws = laws.redrawn(dimension, random)
        regions = regions if settings.interactions == "minimal" else None
        return cls(laws, entangler, tiles, regions, groups, instant)

    def touched(self, robot: Float[np.ndarray, "*batch 2"]) -> Bool[np.ndarray, "*batch variable"]:
        numbers = self.groups
        margin = _TOUCHABLE if self.regions is None else 0.0
        inside = (np.abs(robot - SIDE / 2) <= SIDE / 2 + margin).all(axis=-1, keepdims=True)
        if self.regions is not None:
            return inside & ((numbers + 1 >> nearest(robot, self.regions)[..., None]) % 2 == 1)
        points = (robot + np.array([offset.real, offset.imag]) for offset in _FOOTPRINT)
        tiles = np.stack([nearest(point, self.tiles.sites) for point in points], axis=-1)
        return inside & (numbers[tiles][..., None] == numbers).any(axis=-2)


def simulate(settings: VoronoiSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes in the array format. The action is where the robot is, from -1 to 1."""
    system = _System.of(settings)
    groups, count = system.groups, len(system.groups)
    random = np.random.default_rng([seed, settings.system])

    def seen(levels: Float[np.ndarray, "*batch variable"]) -> np.ndarray:
        hues = squash(system.entangler(levels))
        return system.tiles.paint(hues) if settings.observation == "image" else np.float32(hues)  # pyright: ignore[reportReturnType]

    shape = settings.episodes, _SETTLING + settings.length
    actions = random.uniform(-1, 1, (*shape, 2)).astype(np.float32)
    touched = system.touched(SIDE / 2 + (SIDE / 2 + _REACH) * actions)
    levels = NOISE * random.standard_normal((*shape, count))
    if settings.wide:
        # The dimensions of a variable share part of their noise, so they belong together.
        shared = NOISE * random.standard_normal((*shape, settings.variables))[..., groups]
        levels = np.sqrt(1 - _SHARED_NOISE) * levels + np.sqrt(_SHARED_NOISE) * shared
    for time in range(1, shape[1]):
        means = system.laws(squash(levels[:, time - 1]))
        levels[:, time] = system.instant.added(means, levels[:, time], ~touched[:, time - 1])
    levels, steps = levels[:, _SETTLING:], np.s_[:, _SETTLING:-1]
    name = f"changed-{settings.changed}" if settings.changed else "undisturbed"
    arrays = {
        "observations": seen(levels),
        "actions": actions[steps],
        "action_names": np.array(["robot_x", "robot_y"]),
        "environment": np.full(settings.episodes, name),
        "true_variables": squash(levels).astype(np.float32),
        "true_interactions": touched[steps].astype(np.uint8),
        "true_edges": system.laws.edges,
    }
    if settings.targets:
        arrays["targets"] = arrays["true_interactions"][
            ..., np.unique(groups, return_index=True)[1]
        ]
    if settings.instant:
        arrays["true_instant_edges"] = system.instant.edges
    if settings.wide:
        arrays["true_groups"] = groups
    if settings.independent:
        levels = random.standard_normal((settings.independent, count))
        arrays["true_independent_observations"] = seen(levels)
        arrays["true_independent_variables"] = squash(levels).astype(np.float32)
    if settings.triplets:
        pairs = random.standard_normal((2, settings.triplets, count))
        # Neither frame may give all of the variables.
        sizes = random.integers(1, settings.variables, (settings.triplets, 1))
        mask = random.permuted(np.arange(settings.variables) < sizes, axis=1)[:, groups]
        levels = np.stack([*pairs, np.where(mask, pairs[1], pairs[0])], axis=1)
        arrays["true_triplet_observations"] = seen(levels)
        arrays["true_triplet_variables"] = squash(levels).astype(np.float32)
        arrays["true_triplet_mask"] = mask.astype(np.uint8)
    return arrays
