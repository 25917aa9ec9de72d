"""The multi-body world of VCD (Lei et al., 2023), re-created from the paper.

A chain of particles joined by springs, and a last particle that the action pushes, that the
first of the chain attracts and that the last of the chain repels. With four it is the paper's.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, UInt8
from pydantic import BeforeValidator, Field, model_validator

from whyworld.data.spool import CHUNK_BYTES, Spool, check_room
from whyworld.spec.settings import Settings
from whyworld.worlds import collisions, discs
from whyworld.worlds.limits import check_image_bytes

_WALL = 3.0
_SUB_STEP = 0.002
_SUB_STEPS = 20
_FIELD_STRENGTH = 3.0
_MOST_FORCE = 3.0
_GOAL = 2.0
_EXPLORATION_SD = 3.0
_MOST_VALUES = 500_000_000
_IMAGE_STRIDE = 5
_IMAGE_DEFAULTS = {"episodes": 200, "run": 250}
_PAPER_SIZE = 128
_PAPER_WIDTH = 20.0
# The paper's discs stop five pixels short of the right and bottom edges.
_USED_SHARE = 123 / _PAPER_SIZE

# The paper's Table 3, as (what, where, value). Particles count from 0; -1 is the pushed one, and
# -2 the last of the chain.
_INTERVENTIONS: dict[int, tuple[str, int | tuple[int, int], float]] = {
    1: ("springs", 0, 0.0),
    2: ("springs", -1, 0.0),
    3: ("masses", 0, 2.0),
    4: ("masses", 1, 2.0),
    5: ("masses", -2, 4.0),
    6: ("masses", 0, 0.5),
    7: ("masses", 1, 0.5),
    8: ("masses", -2, 0.5),
    9: ("springs", 0, 4.0),
    10: ("springs", -1, 4.0),
    11: ("free", (0, 0), 0.0),
    12: ("free", (0, 1), 0.0),
    13: ("free", (1, 0), 0.0),
    14: ("free", (1, 1), 0.0),
    15: ("free", (-2, 0), 0.0),
    16: ("free", (-2, 1), 0.0),
    17: ("free", (-1, 0), 0.0),
    18: ("free", (-1, 1), 0.0),
}


def _listed(value: object) -> object:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


class ParticleSettings(Settings):
    interventions: Annotated[
        tuple[Annotated[int, Field(ge=0, le=18)], ...], BeforeValidator(_listed)
    ] = Field(
        default=(0, 1, 5, 11, 14, 17),
        min_length=1,
        description="one environment each, numbered as in the paper's Table 3; 0 is undisturbed",
    )
    episodes: int = Field(default=2000, ge=1, description="per environment; 200 with images")
    length: int = Field(default=50, ge=2, description="frames per episode")
    run: int = Field(
        default=1000,
        ge=2,
        description="simulator frames per run, which is cut into episodes; 250 with images",
    )
    particles: int = Field(default=4, ge=3, le=32, description="how many")
    radius: float = Field(
        default=0.0, ge=0, description="particles collide as discs of this radius; 0 is never"
    )
    stiffness: float = Field(
        default=1000.0, gt=0, le=20_000, description="of a collision: force per unit of overlap"
    )
    observation: Literal["mixed", "state", "images"] = Field(
        default="mixed",
        description="mixed: three random mixtures per particle; state: positions; "
        "images: discs, at every fifth frame",
    )
    noise: float = Field(
        default=0.0,
        ge=0,
        description="sd of the sensor noise; with images, as a share of the full range",
    )
    policy: Literal["logging", "exploring"] = Field(
        default="logging", description="exploring adds noise to the paper's logging policy"
    )
    system: int = Field(
        default=0,
        ge=0,
        description="seeds the mixing matrix, colours and texture, apart from the episodes",
    )
    size: int = Field(default=_PAPER_SIZE, ge=16, le=1024, description="images: pixels a side")
    width: float = Field(
        default=_PAPER_WIDTH,
        ge=1,
        description="images: a disc's diameter in pixels; scales with size unless set",
    )
    colours: Literal["paper", "random"] = Field(
        default="paper", description="images: paper or random"
    )
    background: Literal["plain", "textured"] = Field(
        default="plain", description="images: plain or textured"
    )

    @property
    def stride(self) -> int:
        """Simulator frames per recorded frame."""
        return _IMAGE_STRIDE if self.observation == "images" else 1

    @property
    def diameter(self) -> float:
        return self.width * (1 if "width" in self.model_fields_set else self.size / _PAPER_SIZE)

    @property
    def frames(self) -> int:
        return len(self.interventions) * self.episodes * self.length

    @property
    def image_bytes(self) -> int:
        return self.frames * self.size**2 * 3 if self.observation == "images" else 0

    @model_validator(mode="before")
    @classmethod
    def _with_image_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _IMAGE_DEFAULTS | values if values.get("observation") == "images" else values

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if len(set(self.interventions)) < len(self.interventions):
            raise ValueError("Name each intervention once")
        if self.frames * self.stride * 3 * self.particles > _MOST_VALUES:
            raise ValueError(f"That is over {_MOST_VALUES:,} values. Ask for fewer episodes")
        # Below this, the discs that are placed cannot block the whole box for the next one.
        largest = np.floor(50 * _WALL / np.sqrt(self.particles)) / 100
        if self.radius > largest:
            raise ValueError(f"With {self.particles} particles, radius can be at most {largest:g}")
        if not self.radius and self.stiffness != type(self).model_fields["stiffness"].default:
            raise ValueError("The setting stiffness needs a radius above 0")
        if self.observation != "images":
            for name in ("size", "width", "colours", "background"):
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"The setting {name} needs observation=images")
        elif self.diameter > self.size / 2:
            raise ValueError(f"At size={self.size}, width can be at most {self.size / 2:g}")
        elif self.noise > 1:
            raise ValueError("With images, noise is a share of the full range, from 0 to 1")
        else:
            check_image_bytes(self.image_bytes)
        return self


class Physics(NamedTuple):
    masses: Float[np.ndarray, "*run particle"]
    springs: Float[np.ndarray, "*run spring"]
    free: Float[np.ndarray, "*run particle 2"]
    """0 where a coordinate is held still."""


def physics(particles: int, intervention: int = 0) -> Physics:
    result = Physics(np.ones(particles), np.ones(particles - 2), np.ones((particles, 2)))
    if intervention:
        what, where, value = _INTERVENTIONS[intervention]
        getattr(result, what)[where] = value
    return result


def accelerations(
    law: Physics,
    positions: Float[np.ndarray, "*run particle 2"],
    push: Float[np.ndarray, "*run 2"],
) -> Float[np.ndarray, "*run particle 2"]:
    forces = np.zeros_like(positions)
    pull = law.springs[..., None] * (positions[..., 1:-1, :] - positions[..., :-2, :])
    forces[..., :-2, :] += pull
    forces[..., 1:-1, :] -= pull
    forces[..., -1, :] = push
    for source, sign in ((0, 1.0), (-2, -1.0)):
        apart = positions[..., source, :] - positions[..., -1, :]
        strength = sign * _FIELD_STRENGTH * law.masses[..., source] * law.masses[..., -1]
        forces[..., -1, :] += (strength / (apart[..., 0] ** 2 + apart[..., 1] ** 2))[
            ..., None
        ] * apart
    return forces / law.masses[..., None]


def true_edges(particles: int, collide: bool = False) -> Bool[np.ndarray, "variable source"]:
    """Indexed [effect, cause]. The causes are x1, y1, x2, ..., then the two actions."""
    chain = np.arange(particles - 1)
    neighbours = np.abs(chain[:, None] - chain) <= 1
    edges = np.zeros((2 * particles, 2 * particles + 2), bool)
    edges[:-2, :-4] = np.kron(neighbours, np.eye(2, dtype=bool))
    edges[-2:, :2] = edges[-2:, -6:-2] = True
    edges[-2:, -2:] = np.eye(2, dtype=bool)
    edges[:, :-2] |= collide
    return edges


def advance(
    law: Physics,
    position: Float[np.ndarray, "*run particle 2"],
    velocity: Float[np.ndarray, "*run particle 2"],
    action: Float[np.ndarray, "*run 2"],
) -> tuple[Float[np.ndarray, "*run particle 2"], Float[np.ndarray, "*run particle 2"]]:
    """The positions and velocities one frame later, without collisions."""
    return _frame(law, position, velocity, action, 0.0, 0.0)[:2]


def _frame(
    law: Physics,
    position: Float[np.ndarray, "*run particle 2"],
    velocity: Float[np.ndarray, "*run particle 2"],
    action: Float[np.ndarray, "*run 2"],
    radius: float,
    stiffness: float,
) -> tuple[np.ndarray, np.ndarray, Bool[np.ndarray, "*run pair"]]:
    """As `advance`, and the pairs that touched on the way."""
    push, touched = _MOST_FORCE * np.tanh(action / _MOST_FORCE), np.zeros((), bool)
    for _ in range(_SUB_STEPS):
        acceleration = accelerations(law, position, push)
        position = position + _SUB_STEP * velocity
        if radius:
            # At the new position: at the old one, every collision would add energy.
            forces, touching = collisions.repulsion(position, radius, stiffness)
            acceleration += forces / law.masses[..., None]
            touched = touched | touching
        velocity = (velocity + _SUB_STEP * acceleration) * law.free
        inside = np.clip(position, -_WALL, _WALL)
        velocity = np.where(inside == position, velocity, -velocity)
        position = 2 * inside - position
    return position, velocity, touched


def true_targets(particles: int, intervention: int) -> Bool[np.ndarray, " variable"]:
    """The coordinates whose law of motion the intervention alters."""
    positions = np.random.default_rng(0).normal(size=(particles, 2))
    before, after = (
        accelerations(law, positions, np.zeros(2)) * law.free
        for law in (physics(particles), physics(particles, intervention))
    )
    return ~np.isclose(before, after).ravel()


def _run(
    law: Physics,
    frames: int,
    exploration: float,
    random: np.random.Generator,
    radius: float = 0.0,
    stiffness: float = 0.0,
) -> tuple[
    Float[np.ndarray, "run time particle 2"],
    Float[np.ndarray, "run time 2"],
    Bool[np.ndarray, "run time pair"],
]:
    """Positions, actions, and the pairs that touch between each frame and the next."""
    # Runs lie along the fastest axis, where NumPy's loops are long.
    law = Physics(*(np.asfortranarray(part) for part in law))
    position = np.asfortranarray(np.clip(random.normal(size=law.free.shape), -_WALL, _WALL))
    velocity = np.asfortranarray(2 * random.normal(size=law.free.shape) * law.free)
    runs, particles = law.masses.shape
    contacts = np.zeros((runs, frames, len(collisions.pairs(particles)) if radius else 0), bool)
    if radius:
        position = collisions.separated(position, radius, _WALL, random)
    positions, actions = [], []
    for frame in range(frames):
        action = _GOAL - position[:, -1] - velocity[:, -1]
        action += exploration * random.normal(size=action.shape)
        positions.append(position)
        actions.append(action)
        position, velocity, touched = _frame(law, position, velocity, action, radius, stiffness)
        contacts[:, frame] = touched
    return np.stack(positions, axis=1), np.stack(actions, axis=1), contacts


def _film(
    settings: ParticleSettings,
    variables: Float[np.ndarray, "episode time variable"],
    sensors: np.random.Generator,
) -> UInt8[np.ndarray, "episode time size size 3"]:
    """A read-only map of a temporary file, drawn a few frames at a time."""
    size, count, diameter = settings.size, settings.particles, settings.diameter
    palette, texture = np.random.default_rng(settings.system).spawn(2)
    scene = discs.Scene(
        discs.plain(size) if settings.background == "plain" else discs.textured(size, texture),
        discs.paper_colours(count)
        if settings.colours == "paper"
        else discs.random_colours(count, palette),
        diameter,
    )
    shares = (variables.reshape(-1, count, 2) / _WALL + 1) / 2
    centres = diameter / 2 + (_USED_SHARE * size - diameter) * shares
    batch = max(CHUNK_BYTES // scene.background.size, 1)
    parts = (
        discs.with_noise(scene.draw(centres[start : start + batch]), settings.noise, sensors)
        for start in range(0, len(centres), batch)
    )
    return Spool().append(parts, (*variables.shape[:2], size, size, 3), "the simulation")


def simulate(settings: ParticleSettings, seed: int) -> dict[str, np.ndarray]:
    """Episodes in the array format, with their ground truth."""
    particles, length, episodes = settings.particles, settings.length, settings.episodes
    check_room(settings.image_bytes, "the simulation")
    motion, sensors = np.random.default_rng(seed).spawn(2)
    span = length * settings.stride
    per_run = min(max(settings.run // span, 1), episodes)
    runs = -(-episodes // per_run)
    laws = [physics(particles, number) for number in settings.interventions]
    law = Physics(*(np.repeat(parts, runs, axis=0) for parts in zip(*laws, strict=True)))
    exploration = _EXPLORATION_SD if settings.policy == "exploring" else 0.0

    def cut(values: np.ndarray) -> np.ndarray:
        by_environment = values.reshape(len(laws), runs * per_run, length, settings.stride, -1)
        return np.concatenate(by_environment[:, :episodes])

    *paths, contacts = _run(
        law, per_run * span, exploration, motion, settings.radius, settings.stiffness
    )
    variables, actions = map(cut, paths)
    # The logging policy follows the state, so its mean would give the next frame away.
    variables, actions = (
        variables[:, :, 0],
        actions.mean(axis=2) if exploration else actions[:, :, 0],
    )
    variable_names = [f"{axis}{number + 1}" for number in range(particles) for axis in "xy"]
    names, truth = {}, {}
    if settings.radius:
        truth["true_contacts"] = cut(contacts)[:, :-1].max(axis=2).astype(np.uint8)
        truth["true_contact_pairs"] = collisions.pairs(particles).copy()
    if settings.observation == "images":
        observations = _film(settings, variables, sensors)
    else:
        if settings.observation == "mixed":
            system = np.random.default_rng(settings.system)
            mixing = system.normal(size=(2 * particles, 3 * particles))
        else:
            mixing = np.eye(2 * particles)
            names["observation_names"] = np.array(variable_names)
        truth["true_mixing"] = mixing
        readings = variables @ mixing
        readings += settings.noise * sensors.normal(size=readings.shape)
        observations = readings.astype(np.float32)
    environments = np.array(
        [f"intervention-{n}" if n else "undisturbed" for n in settings.interventions]
    )
    return {
        "observations": observations,
        "actions": actions[:, :-1].astype(np.float32),
        "environment": np.repeat(environments, episodes),
        **names,
        "true_variables": variables.astype(np.float32),
        "true_names": np.array(variable_names),
        **truth,
        "true_edges": true_edges(particles, settings.radius > 0),
        "true_environments": environments,
        "true_targets": np.array([true_targets(particles, n) for n in settings.interventions]),
    }
