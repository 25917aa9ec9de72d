"""Edges that depend on the state: two bodies act on each other only while they touch."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.clock import Coarse, bridge_gaps, coarsen
from whyworld.data.windows import Series
from whyworld.models.deferred import Array, PRNGKeyArray, filter_jit, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.prior import (
    AbstractBelief,
    AbstractPrior,
    Carry,
    Drive,
    Structure,
)
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.scenario import Scenario
from whyworld.models.trees import Part

LAGS = 3
"""Steps that a contact reads. In two, a hard bounce looks like a slow approach."""
READINGS = 6
OUTPUTS = 6
_FAR = 4.0
_ONSET = 0.05
_ROWS_PER_CALL = 1 << 12


class Contact(Part):
    """A contact is two bodies and the gap between them. Stacked along a first axis, it is a bank.

    The gap is a vector, scaled so that they touch where its length is below 1.
    """

    sides: Int[Array, "*bank axis 2"]
    """Per axis, the variable of each body. An axis with no weights is padding."""
    weights: Float[Array, "*bank axis 2"]
    offsets: Float[Array, "*bank axis"]
    pace: Float[Array, "*bank"]
    """How far the gap typically moves in a step, near a contact."""
    sharpness: Float[Array, "*bank"]
    """The log of how fast the chance of contact rises with the overlap."""
    network: MLP
    shares: Float[Array, "*bank latent axis"]
    """Of a push on the gap, what each variable takes."""
    confidence: Float[Array, "*bank"]
    activity: Float[Array, "*bank"]
    """The share of the fitted steps in which it is active."""

    def resized(self, size: Float[Any, "*bank"]) -> Self:
        """Return the contact of bodies so many times as large, which push as hard as before."""
        return replace(
            self,
            weights=self.weights / size[..., None, None],
            offsets=self.offsets / size[..., None],
            pace=self.pace / size,
            shares=self.shares * size[..., None, None],
        )

    def along(self, values: Float[Array, "*batch latent"]) -> Float[Array, "*batch axis"]:
        """Return each axis of the gap that these variables make, without its offset."""
        return jnp.sum(values[..., self.sides] * self.weights, axis=-1)

    def overlaps(self, past: Float[Array, "lag latent"]) -> Float[Array, " 2"]:
        """Return how deep the bodies get at constant speed: in the coming step, and in the last."""
        gaps = self.along(past) + self.offsets
        moves = gaps[:-1] - gaps[1:]
        when = -jnp.sum(gaps[:-1] * moves, axis=1) / _length(moves) ** 2
        return (1 - _length(gaps[:-1] + when.clip(0, 1)[:, None] * moves)) / self.pace

    def chance(self, overlap: Float[Array, ""]) -> Float[Array, ""]:
        """Return the probability of contact at this overlap."""
        return jax.nn.sigmoid(jnp.exp(self.sharpness) * overlap)

    def push(self, past: Float[Array, "lag latent"]) -> Float[Array, " axis"]:
        """Return what the contact adds to the next gap, which is exactly 0 while they are apart.

        The network reads only lengths, so a bounce in one direction teaches all the others.
        """
        gaps, overlaps = self.along(past) + self.offsets, self.overlaps(past)
        moves = (gaps[:-1] - gaps[1:]) / self.pace
        readings = jnp.hstack([overlaps, (1 - _length(gaps)) / self.pace, _length(moves[0])])
        coming, last = overlaps.clip(0, _FAR)
        # A push grows with the overlap, but a bounce that is over has changed the whole speed.
        gates = jnp.array([coming, jnp.tanh(last / _ONSET)])
        sizes = gates[:, None] * self.network(readings.clip(-_FAR, _FAR)).reshape(2, -1)
        directions = jnp.vstack([gaps[0], moves]).clip(-_FAR, _FAR)
        return self.pace * jnp.sum(sizes.sum(axis=0)[:, None] * directions, axis=0)

    def pushes(self, past: Float[Array, "lag latent"]) -> Float[Array, " latent"]:
        """Return the sum of what a bank's contacts do to each variable."""
        each = jax.vmap(lambda contact: jnp.sum(contact.shares * contact.push(past), axis=1))(self)
        # In units of the variable's typical push, which suits the networks that read it.
        units = jnp.max(jnp.abs(self.shares) * self.pace[:, None, None], axis=(0, 2))
        return each.sum(axis=0) / jnp.where(units > 0, units, 1)

    def chances(self, past: Float[Array, "lag latent"]) -> Float[Array, " bank"]:
        """Return the chance that each contact of a bank is active in the coming step."""
        return jax.vmap(lambda contact: contact.chance(contact.overlaps(past)[0]))(self)

    def edges(self) -> Bool[Array, "bank latent cause"]:
        """Return a bank's edges, from the variables that make each gap to those that it pushes."""
        used = (self.sides[..., None] == jnp.arange(self.shares.shape[1])) & (
            self.weights[..., None] != 0
        )
        return (self.shares != 0).any(axis=2)[:, :, None] & used.any(axis=(1, 2))[:, None]


def _length(vectors: Float[Array, "*batch axis"]) -> Float[Array, "*batch"]:
    return jnp.sqrt(jnp.sum(vectors**2, axis=-1) + 1e-12)


class _ContactCarry(NamedTuple):
    inner: Carry
    past: Float[Array, "lag latent"]
    fresh: Bool[Array, ""]
    sizes: Float[Array, " bank"]


class ContactPrior(AbstractPrior, Part):
    """A contact prior gives each mechanism one more input: the push of its variable's contacts.

    To the `inner` prior the pushes are further actions, so it learns how hard each acts in each
    environment as it does for any other cause.
    """

    inner: SparsePrior
    contacts: Contact
    sizes: Float[Any, "environment bank"] | None = None
    """Of each contact's reach, as a multiple of the fitted one. None if all are as fitted."""

    @property
    def every_size(self) -> Float[Any, "environment bank"]:
        """The `sizes`, with ones in place of None."""
        ones = np.ones((len(self.inner.owners), len(self.contacts.pace)), np.float32)
        return ones if self.sizes is None else self.sizes

    @property
    def latents(self) -> int:
        return self.inner.latents

    @property
    def is_light(self) -> bool:
        return True

    @property
    def memory(self) -> int:
        return self.inner.memory + LAGS - 1

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> _ContactCarry:
        past = jnp.zeros((LAGS, self.latents))
        # A contact is in the environment of its first variable.
        environments = jnp.asarray(scenario.environments)[self.contacts.sides[:, 0, 0]]
        sizes = jnp.asarray(self.every_size)[environments, jnp.arange(len(environments))]
        return _ContactCarry(self.inner.start(scenario, key=key), past, jnp.array(True), sizes)

    def step(
        self, carry: _ContactCarry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[_ContactCarry, AbstractBelief]:
        past = jnp.where(carry.fresh, z[None], jnp.vstack([z, carry.past[:-1]]))
        pushes = self.contacts.resized(carry.sizes).pushes(past)
        drive = drive._replace(action=jnp.hstack([drive.action, pushes]))
        inner, belief = self.inner.step(carry.inner, z, drive)
        return _ContactCarry(inner, past, jnp.array(False), carry.sizes), belief

    def angles(self) -> Float[np.ndarray, " source"] | None:
        periods = self.inner.angles()
        return None if periods is None else periods[: -self.latents]

    def structure(self) -> Structure:
        inner, recorded = self.inner, slice(-self.latents)
        lasting = inner.edges[:, recorded]
        actions = ((0, 0), (0, inner.edges.shape[1] - 2 * self.latents))
        passing = jnp.pad(self.contacts.edges(), ((0, 0), *actions))
        confidence = (passing * self.contacts.confidence[:, None, None]).max(axis=0)
        return Structure(
            jnp.maximum(lasting, passing.any(axis=0)),
            inner.changes,
            inner.delays[:, recorded],
            jnp.where(lasting > 0.5, inner.confidence[:, recorded], confidence),
            contacts=self.contacts,
            contact_sizes=self.every_size,
            lasting_edges=lasting,
            calendar=inner.calendar,
            surprisal=None if inner.surprisal is None else inner.surprisal[:, recorded],
        )


def with_pushes(contacts: Contact | None, series: list[Series], clock: int) -> list[Series]:
    """Return the recordings as the inner prior sees them, with the pushes as further actions."""
    if contacts is None or not series:
        return series
    coarse = [coarsen(episode, clock) for episode in series]
    return [
        Coarse(episode.values, np.hstack([episode.actions, pushes]), *episode[2:])
        for episode, pushes in zip(coarse, _by_step(contacts, coarse, clock)[0], strict=True)
    ]


def contact_chances(
    structure: Structure, series: list[Series], clock: int
) -> list[Float[np.ndarray, "time-1 bank"]]:
    """Return each episode's chances of contact from each frame to the next, in its environment.

    They are NaN until the first whole step has been seen.
    """
    contacts, sizes, chances = structure.contacts, structure.contact_sizes, dict[int, np.ndarray]()
    assert contacts is not None and sizes is not None
    for environment in {episode.environment for episode in series}:
        members = [at for at, episode in enumerate(series) if episode.environment == environment]
        coarse = [coarsen(series[at], clock) for at in members]
        bank = contacts.resized(sizes[environment])
        chances.update(zip(members, _by_step(bank, coarse, clock)[1], strict=True))
    results = [np.full((len(episode.values), len(contacts.pace)), np.nan) for episode in series]
    for at, (result, episode) in enumerate(zip(results, series, strict=True)):
        result[clock - 1 :] = chances[at]
        unknown = np.isnan(episode.values)[:, np.asarray(contacts.sides)]
        result[(unknown & np.asarray(contacts.weights != 0)).any(axis=(2, 3))] = np.nan
    return [result[:-1] for result in results]


def _by_step(contacts: Contact, coarse: list[Series], clock: int) -> list[list[np.ndarray]]:
    """Return the pushes of each episode, and its chances of contact."""
    sizes = np.array([len(episode.values) for episode in coarse])
    values = np.nan_to_num(np.concatenate([bridge_gaps(episode.values) for episode in coarse]))
    firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.maximum(np.arange(len(values))[:, None] - clock * np.arange(LAGS), firsts[:, None])
    pasts = np.pad(values[rows], ((0, _ROWS_PER_CALL - len(rows) % _ROWS_PER_CALL), (0, 0), (0, 0)))
    parts = [_read(contacts, part) for part in np.split(pasts, len(pasts) // _ROWS_PER_CALL)]
    return [
        np.split(np.concatenate(some, dtype=np.float64), np.cumsum(sizes))[:-1]
        for some in zip(*parts, strict=True)
    ]


@filter_jit
def _read(contacts: Contact, pasts: Float[np.ndarray, "row lag latent"]) -> tuple[Array, Array]:
    return jax.vmap(lambda past: (contacts.pushes(past), contacts.chances(past)))(
        jnp.asarray(pasts)
    )
