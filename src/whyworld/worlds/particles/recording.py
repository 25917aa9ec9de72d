"""Episodes of the particles, as positions, mixtures or images."""

import numpy as np
from jaxtyping import Float, UInt8

from whyworld.data.spool import CHUNK_BYTES, Spool, check_room
from whyworld.worlds.particles import collisions, discs
from whyworld.worlds.particles.motion import WALL, Physics, physics, run, true_edges, true_targets
from whyworld.worlds.particles.settings import PAPER_SIZE, ParticleSettings

_EXPLORATION_SD = 3.0
# The paper's discs stop five pixels short of the right and bottom edges.
_USED_SHARE = 123 / PAPER_SIZE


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
    shares = (variables.reshape(-1, count, 2) / WALL + 1) / 2
    centres = diameter / 2 + (_USED_SHARE * size - diameter) * shares
    batch = max(CHUNK_BYTES // scene.background.size, 1)
    parts = (
        discs.with_noise(scene.draw(centres[start : start + batch]), settings.noise, sensors)
        for start in range(0, len(centres), batch)
    )
    return Spool().append(parts, (*variables.shape[:2], size, size, 3), "the simulation")


def simulate(settings: ParticleSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes in the array format, with their ground truth."""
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

    *paths, contacts = run(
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
