"""The forces on the particles, the interventions on them, and the policy that pushes one."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.worlds.particles import collisions

WALL = 3.0
_SUB_STEP = 0.002
_SUB_STEPS = 20
_FIELD_STRENGTH = 3.0
_MOST_FORCE = 3.0
_GOAL = 2.0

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


class Physics(NamedTuple):
    """The physics is all that an intervention can change."""

    masses: Float[np.ndarray, "*run particle"]
    springs: Float[np.ndarray, "*run spring"]
    free: Float[np.ndarray, "*run particle 2"]
    """0 where a coordinate is held still."""


def physics(particles: int, intervention: int = 0) -> Physics:
    """Return the physics under one of VCD's interventions, of which 0 is none."""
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
    """Return each particle's acceleration by the springs, the fields and the push."""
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
    """Return the graph as [effect, cause]. The causes are x1, y1, x2, ..., then the two actions."""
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
    """Return the positions and velocities one frame later, without collisions."""
    return _frame(law, position, velocity, action, 0.0, 0.0)[:2]


def _frame(
    law: Physics,
    position: Float[np.ndarray, "*run particle 2"],
    velocity: Float[np.ndarray, "*run particle 2"],
    action: Float[np.ndarray, "*run 2"],
    radius: float,
    stiffness: float,
) -> tuple[np.ndarray, np.ndarray, Bool[np.ndarray, "..."]]:
    """Advance one frame, and flag the pairs that touched. Without a radius, that is one False."""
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
        inside = np.clip(position, -WALL, WALL)
        velocity = np.where(inside == position, velocity, -velocity)
        position = 2 * inside - position
    return position, velocity, touched


def true_targets(particles: int, intervention: int) -> Bool[np.ndarray, " variable"]:
    """Flag the coordinates whose law of motion the intervention alters."""
    positions = np.random.default_rng(0).normal(size=(particles, 2))
    before, after = (
        accelerations(law, positions, np.zeros(2)) * law.free
        for law in (physics(particles), physics(particles, intervention))
    )
    return ~np.isclose(before, after).ravel()


def run(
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
    """Return the positions, the actions, and the pairs that touch from each frame to the next."""
    # Runs lie along the fastest axis, where NumPy's loops are long.
    law = Physics(*(np.asfortranarray(part) for part in law))
    position = np.asfortranarray(np.clip(random.normal(size=law.free.shape), -WALL, WALL))
    velocity = np.asfortranarray(2 * random.normal(size=law.free.shape) * law.free)
    runs, particles = law.masses.shape
    contacts = np.zeros((runs, frames, len(collisions.pairs(particles)) if radius else 0), bool)
    if radius:
        position = collisions.separated(position, radius, WALL, random)
    positions, actions = [], []
    for frame in range(frames):
        action = _GOAL - position[:, -1] - velocity[:, -1]
        action += exploration * random.normal(size=action.shape)
        positions.append(position)
        actions.append(action)
        position, velocity, touched = _frame(law, position, velocity, action, radius, stiffness)
        contacts[:, frame] = touched
    return np.stack(positions, axis=1), np.stack(actions, axis=1), contacts
