"""Where each contact begins and how it pushes, kept only if that pays on held-out data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.collisions import (
    FEWEST_JOLTS,
    ContactAxis,
    find_collisions,
    innovations,
)
from whyworld.methods.auto.discovery.transitions import Transitions, coarseness, transitions
from whyworld.models.deferred import Array, PRNGKeyArray, filter_jit, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.contact import LAGS, OUTPUTS, READINGS, Contact
from whyworld.models.priors.features import Feature
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost, robust_fit, typical_error
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates

_ROWS = 100_000
_MOST_CELLS = 10_000_000
_BUDGET = Budget(1500, 1e-2, 0.01)
_BATCH = 128
_WIDTH = 32
_NEAR = 1.6
_FELT = 2.5
_WRONG_LABELS = 0.03
_FIRST_TOLERANCE, _LAST_TOLERANCE = 0.5, 0.05
_FELT_GAIN = 0.5
_MOST_ACTIVITY = 0.3
# Chance passes two standard errors about once in 40 single tries.
CERTAINTY = 2.0
"""The standard errors by which a contact, or a new size of one, must gain."""


class ContactData(NamedTuple):
    """Contact data is the steps that contacts are learned from."""

    pasts: Float[np.ndarray, "row lag latent"]
    errors: Float[np.ndarray, "row latent"]
    """What forces that always act leave unexplained."""

    def distances(self, contact: Contact) -> Float[np.ndarray, " row"]:
        """Return the length of the contact's gap."""
        gaps = np.sum(self.pasts[:, 0, contact.sides] * contact.weights, axis=-1) + contact.offsets
        return np.linalg.norm(gaps, axis=1)

    def felt(
        self, contact: Contact, scales: Float[np.ndarray, " latent"]
    ) -> Bool[np.ndarray, " row"]:
        """Flag the steps in which the contact's two bodies are jolted in opposite directions."""
        usual = np.array([*map(typical_error, self.errors.T, scales / 20)])
        opposed = self.errors[:, contact.sides] / usual[contact.sides] * np.sign(contact.weights)
        return ((opposed > _FELT).all(axis=2) | (opposed < -_FELT).all(axis=2)).any(axis=1)


def find_contacts(
    training: Sequence[Series],
    held_out: Sequence[Series],
    knowledge: Knowledge,
    *,
    clock: int,
    penalty: float,
    seed: int,
) -> Contact | None:
    """Return the bank of contacts that each gain `penalty` nats a step, or None."""
    latents = training[0].values.shape[1]
    if not held_out or latents < 2:
        return None
    steps = contact_steps(training, clock)
    if len(steps) < FEWEST_JOLTS / _MOST_ACTIVITY:
        return None
    errors, scales = innovations(steps, coarseness(training).error / np.sqrt(clock))
    groups = find_collisions(steps, errors / scales)
    if not groups or len(later := contact_steps(held_out, clock)) < FEWEST_JOLTS:
        return None

    places = (side for group in groups for axis in group for side in axis.sides)
    seen, unseen = contact_data(steps, [later], places, scales)
    bank = _trained(groups, seen, scales, seed)
    kept = []
    for index in range(len(groups)):
        contact = jax.tree.map(lambda part, index=index: np.asarray(part)[index], bank)
        ends = contact.sides[contact.weights != 0]
        allowed = knowledge.forbidden[:latents, ends].sum(axis=1) == 0
        contact = _shared_out(contact, seen, scales, allowed)
        pushes = np.asarray(_read(contact, unseen.pasts)[0]) @ contact.shares.T
        gains = cost(unseen.errors, scales) - cost(unseen.errors - pushes, scales)
        gain = Gain.of(gains.sum(axis=1))
        if gain.mean > max(penalty, CERTAINTY * gain.error) and contact.activity < _MOST_ACTIVITY:
            kept.append(replace(contact, confidence=np.float32(gain.chance_above(penalty))))
    kept.sort(key=lambda contact: contact.sides[0].tolist())
    return _stacked(kept) if kept else None


def contact_steps(series: Sequence[Series], clock: int) -> Transitions:
    """Return as many of the episodes' steps as the search for contacts affords."""
    sources = series[0].values.shape[1] + series[0].actions.shape[1]
    return transitions(series, clock, LAGS, min(_ROWS, _MOST_CELLS // (LAGS * sources)))


def with_push_sources(knowledge: Knowledge, contacts: Contact) -> Knowledge:
    """Return the knowledge with the pushes as sources, each of its own variable alone."""
    pushed = np.count_nonzero(np.asarray(contacts.shares), axis=(0, 2)) > 0
    latents, sources = len(pushed), len(knowledge.required)
    required, forbidden = (np.pad(part, (0, latents)) for part in knowledge)
    required[:latents, sources:], forbidden[:latents, sources:] = np.diag(pushed), ~np.diag(pushed)
    return Knowledge(required, forbidden)


def contact_data(
    steps: Transitions,
    later: Sequence[Transitions],
    sides: Iterable[int],
    scales: Float[np.ndarray, " latent"],
) -> list[ContactData]:
    """Return the errors of the steps and of any later ones, under linear fits to the first."""
    latents = len(scales)
    # A jolt that an action accounts for is no contact.
    places, splits = {*sides, *range(latents, steps.history.shape[2])}, [steps, *later]
    samples = [
        ContactData(split.history[..., :latents].astype(np.float32), np.zeros_like(split.outcomes))
        for split in splits
    ]
    for latent, scale in enumerate(scales):
        features = [*steps.motion(latent), *(Feature(place) for place in sorted(places - {latent}))]
        inputs = [split.affine(features) for split in splits]
        for rows in steps.groups:
            fit = robust_fit(inputs[0][rows], steps.outcomes[rows, latent], scale / 10, rounds=8)
            for split, table, sample in zip(splits, inputs, samples, strict=True):
                in_group = split.environment == steps.environment[rows.start]
                predicted = table[in_group] @ fit.coefficients
                sample.errors[in_group, latent] = split.outcomes[in_group, latent] - predicted
    return samples


def _stacked(contacts: Sequence[Contact]) -> Contact:
    return jax.tree.map(lambda *parts: jax.device_put(np.stack(parts)), *contacts)


def _guess(group: Sequence[ContactAxis], axes: int, sample: ContactData, network: MLP) -> Contact:
    sides, weights, offsets = np.zeros((axes, 2), np.int32), np.zeros((axes, 2)), np.zeros(axes)
    for place, axis in enumerate(sorted(group, key=lambda axis: axis.sides)):
        reach = axis.reach(sample.pasts[:, 0])
        sides[place], weights[place] = axis.sides, axis.weights / reach
        offsets[place] = axis.offset / reach
    moves = -np.diff(sample.pasts[group[0].jolted], axis=1)[..., sides]
    pace = np.median(np.linalg.norm(np.sum(moves * weights, axis=-1), axis=-1).max(axis=1))
    shares = np.zeros((sample.errors.shape[1], axes))
    parts = sides, weights, offsets, pace + 1e-6, 1.0, network, shares, 0.0, 0.0
    return Contact(*jax.tree.map(np.asarray, parts))


def _trained(
    groups: Sequence[Sequence[ContactAxis]],
    sample: ContactData,
    scales: Float[np.ndarray, " latent"],
    seed: int,
) -> Contact:
    sizes = READINGS, _WIDTH, _WIDTH, OUTPUTS
    network = MLP.drawn(sizes, np.random.default_rng(seed), last_gain=0.0)
    guesses = [_guess(group, max(map(len, groups)), sample, network) for group in groups]
    pools = [np.flatnonzero(sample.distances(guess) < _NEAR + guess.pace) for guess in guesses]
    felt = [sample.felt(guess, scales) for guess in guesses]
    errors, labels = sample.errors.astype(np.float32), np.array(felt)

    def choose(random: np.random.Generator, count: int) -> np.ndarray:
        return np.stack([random.choice(pool, (count, _BATCH)) for pool in pools], axis=1)

    def fetch(rows: np.ndarray) -> tuple[np.ndarray, ...]:
        return sample.pasts[rows], errors[rows], labels[np.arange(len(pools))[:, None], rows]

    bank, batches = _stacked(guesses), ShardedBatches(choose, fetch)
    moving = (lambda c: (c.weights, c.offsets, c.sharpness, c.network)), 1.0
    label, multiples = "Learning contacts", rates(bank, moving)
    return descend(bank, _loss, batches, _BUDGET, label=label, seed=seed, multiples=multiples)


def _loss(bank: Contact, batch: tuple[Array, ...], spent: Array, key: PRNGKeyArray) -> Array:
    tolerance = _FIRST_TOLERANCE * (_LAST_TOLERANCE / _FIRST_TOLERANCE) ** spent

    def contact_loss(contact: Contact, past: Array, errors: Array, felt: Array) -> Array:
        # The labels alone place the boundary. A push that is still crude would shrink it.
        fixed = replace(jax.lax.stop_gradient(contact), network=contact.network)
        missed = (fixed.along(errors) - fixed.push(past)) / fixed.pace
        return jnp.log1p(jnp.sum(missed**2) / tolerance**2) + boundary_cost(contact, past, felt)

    return jax.vmap(jax.vmap(contact_loss, (None, 0, 0, 0)))(bank, *batch).mean(axis=1).sum()


def boundary_cost(
    contact: Contact, past: Float[Array, "lag latent"], felt: Bool[Array, ""]
) -> Float[Array, ""]:
    """Return the negative log chance that a jolt was, or was not, felt after this past."""
    chance = contact.chance(contact.overlaps(past).max())
    return -jnp.log(_WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * jnp.where(felt, chance, 1 - chance))


def _shared_out(
    contact: Contact,
    sample: ContactData,
    scales: Float[np.ndarray, " latent"],
    allowed: Bool[np.ndarray, " latent"],
) -> Contact:
    """Give each variable a share of the axis that explains it best, if any does."""
    pushes, chances = map(np.asarray, _read(contact, sample.pasts))
    rows = pushes.any(axis=1)
    shares = np.zeros(contact.shares.shape, np.float32)
    for latent in np.flatnonzero(allowed) if rows.sum() >= FEWEST_JOLTS else ():
        errors, scale = sample.errors[rows, latent], scales[latent]
        fits = [robust_fit(push[:, None].astype(float), errors, scale) for push in pushes[rows].T]
        gains = np.mean([cost(errors, scale) - cost(fit.residuals, scale) for fit in fits], axis=1)
        if max(gains) > _FELT_GAIN:
            shares[latent, np.argmax(gains)] = fits[np.argmax(gains)].coefficients[0]
    return replace(contact, shares=shares, activity=np.float32(np.mean(chances > 0.5)))


@filter_jit
def _read(contact: Contact, pasts: Float[np.ndarray, "row lag latent"]) -> tuple[Array, Array]:
    return jax.vmap(lambda past: (contact.push(past), contact.chance(contact.overlaps(past)[0])))(
        jnp.asarray(pasts)
    )
