"""Parents and changes by VCD's learned gates, for mechanisms that no short equation captures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit

from whyworld.core.threads import side_by_side
from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.deferred import Array, ArrayLike, PRNGKeyArray, filter_jit, jax, jnp
from whyworld.models.nn.gates import gate
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.features import Feature, Features
from whyworld.models.priors.student import StudentBelief
from whyworld.models.trees import Part
from whyworld.stats.regression import robust_fit
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates

_BATCH = 384
_CHUNK = 1000
_OPEN = 3.0
# A logit's first rate times the steps. An idle gate then ends about as far shut as it began open.
# Faster gates shut on causes that act only together, before the network has learned them.
_GATE_TRAVEL = 50.0
_PENALTIES_FROM = 0.3
_RAMP = 0.2
_SHUT_GRADIENT = 0.1
_FURTHEST = 6.0


class GateResult(NamedTuple):
    """The gates' result for one variable is its edges, its changes and its held-out errors."""

    edges: dict[int, float]
    changes: Float[np.ndarray, " group"]
    errors: Float[np.ndarray, "2 held_out_row"]
    """Of the shared mechanism, and of the row's own environment's."""


class _GatedBank(Part):
    """Group 0 holds the shared mechanisms, and each other group an environment's own.

    They differ in their last layers alone, since a whole network would learn a few runs by heart.
    Logits and scales are kept flat, since SOAP would mix a matrix's.
    """

    networks: MLP
    heads: Float[Array, "group latent unit+feature+1 1"]
    log_scales: Float[Array, " group*latent"]
    edges: Float[Array, " latent*candidate"]
    changes: Float[Array, " group*latent"]

    @property
    def edge_logits(self) -> Float[Array, "latent candidate"]:
        return self.edges.reshape(self.heads.shape[1], -1)

    @property
    def change_logits(self) -> Float[Array, "group latent"]:
        return self.changes.reshape(self.heads.shape[:2])

    def means(
        self, inputs: Float[Array, "#group latent row feature"]
    ) -> tuple[Float[Array, "#group latent row"], Float[Array, "group latent row"]]:
        """Return the means by the shared mechanism, and by each environment's own."""
        units = jax.nn.relu(jax.vmap(MLP.__call__, (0, 1), 1)(self.networks, inputs))
        basis = jnp.concatenate([units, inputs, jnp.ones_like(inputs[..., :1])], axis=-1)
        shared, local = self.heads[0], self.heads.at[1:].add(self.heads[0])
        return (basis @ shared)[..., 0], (basis @ local)[..., 0]

    def scales(self) -> Float[Array, "group latent"]:
        """An environment may visit harder states, but a still one must not outweigh the others."""
        logs = self.log_scales.reshape(self.heads.shape[:2])
        return jnp.exp(logs[0] + jnp.abs(logs).at[0].set(0.0))

    def mask(self, gates: Float[Array, "*batch candidate"]) -> Float[Array, "*batch feature"]:
        """Each candidate has a value and a change. The variable's own come first, ungated."""
        return jnp.repeat(gates.at[..., 0].set(1.0), 2, axis=-1)


class _GatingLoss(Part):
    floors: Float[Array, " latent"]
    edge_penalty: Float[Array, ""]
    change_penalty: Float[Array, ""]
    fitted_rows: int

    def __call__(
        self, bank: _GatedBank, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        """Networks learn from the first rows, and gates from the held-out ones after them.

        On fitted rows, any input pays that helps a network to tell one run from another.
        """
        fixed = jax.lax.stop_gradient(bank)

        def gates_of(gated: _GatedBank, rest: _GatedBank) -> _GatedBank:
            return replace(rest, edges=gated.edges, changes=gated.changes)

        parts = (jnp.split(part, [self.fitted_rows], axis=2) for part in batch)
        seen, unseen = zip(*parts, strict=True)
        loss = self._loss(gates_of(fixed, bank), seen, spent, key)
        return loss + self._loss(gates_of(bank, fixed), unseen, spent, key)

    def _loss(
        self, bank: _GatedBank, batch: Sequence[Array], spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        inputs, targets = batch
        groups, latents, rows = targets.shape
        ramp = jnp.clip((spent - _PENALTIES_FROM) / _RAMP, 0, 1)
        # A few draws per batch, each shared by many rows, since random numbers are slow.
        draws = (groups, 4, *bank.edge_logits.shape)
        logits = jnp.where(ramp > 0, bank.edge_logits, 10.0)
        mask = bank.mask(gate(jnp.broadcast_to(logits, draws), key)).swapaxes(1, 2)
        inputs = inputs.reshape(groups, latents, 4, rows // 4, -1) * mask[:, :, :, None]
        scales = jnp.hypot(bank.scales(), self.floors)[..., None]
        shared, local = (
            StudentBelief(means, scales).cost(targets).mean(axis=-1)
            for means in bank.means(inputs.reshape(groups, latents, rows, -1))
        )

        # Two costs blend linearly (VCD, Eq. 27), so the expectation needs no draw.
        changed = jax.nn.sigmoid(jnp.where(ramp > 0, bank.change_logits, 0.0))
        loss = shared + changed * (local - shared + ramp * self.change_penalty)
        # A mechanism that stopped learning behind a shut gate could never win it back.
        loss += _SHUT_GRADIENT * local * jax.lax.stop_gradient(1 - changed)
        edges = jax.nn.sigmoid(bank.edge_logits).sum()
        return loss.mean(axis=0).sum() + ramp * self.edge_penalty * edges


def learn_gates(
    equations: Sequence[Equation],
    candidates: Sequence[Sequence[int]],
    steps: Transitions,
    held_out: Transitions,
    *,
    width: int,
    budget: Budget,
    edge_penalty: float,
    change_penalty: float,
    seed: int,
) -> list[GateResult]:
    """Learn gates on edges and changes, with a network for each variable (VCD, Eq. 27).

    Each list of candidates is equally long, and starts with the variable itself, which may also pad
    it.
    """
    features = [
        [f._replace(lag=equation.lags.get(s, 0)) for s in sources for f in steps.motion(s)]
        for equation, sources in zip(equations, candidates, strict=True)
    ]
    trends = [
        robust_fit(steps.affine(read[:2]), steps.outcomes[:, equation.latent], equation.floor)
        for equation, read in zip(equations, features, strict=True)
    ]
    units = np.array([trend.scale for trend in trends])

    def table(part: Transitions) -> tuple[np.ndarray, np.ndarray]:
        targets = [
            part.outcomes[:, equation.latent] - part.affine(read[:2]) @ trend.coefficients
            for equation, read, trend in zip(equations, features, trends, strict=True)
        ]
        inputs = list(side_by_side(partial(_read, part), features))
        return np.array(inputs), np.array(targets / units[:, None], np.float32)

    seen, unseen = table(steps), table(held_out)
    inputs, targets = (np.concatenate(pair, axis=1) for pair in zip(seen, unseen, strict=True))
    labels = steps.environment[[rows.start for rows in steps.groups]]
    pools = [np.arange(rows.start, rows.stop) for rows in steps.groups]
    judges = [len(steps) + np.flatnonzero(held_out.environment == label) for label in labels]
    judges = [own if len(own) else pool for own, pool in zip(judges, pools, strict=True)]
    groups, latents = len(steps.groups), len(equations)
    rows = 8 * max(_BATCH // groups // 8, 2)

    def choose(random: np.random.Generator, count: int) -> np.ndarray:
        parts = [
            np.stack([random.choice(pool, (count, size)) for pool in part], axis=1)
            for part, size in ((pools, rows), (judges, rows // 2))
        ]
        return np.concatenate(parts, -1)[:, :, None] + len(targets[0]) * np.arange(latents)[:, None]

    def fetch(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inputs.reshape(-1, inputs.shape[-1]).take(flat, axis=0), targets.take(flat)

    sizes = (inputs.shape[-1], width, width)
    parts = (
        MLP.drawn(sizes, np.random.default_rng(seed), stack=(latents,)),
        np.zeros((groups, latents, width + sizes[0] + 1, 1)),
        np.zeros(groups * latents),
        np.full(latents * len(candidates[0]), _OPEN),
        np.zeros(groups * latents),
    )
    bank = _GatedBank(*jax.device_put(parts))
    floors = jax.device_put([equation.floor for equation in equations] / units)
    pace = _GATE_TRAVEL / (budget.rate * max(budget.steps, 1))
    bank = descend(
        bank,
        _GatingLoss(floors, jnp.float32(edge_penalty), jnp.float32(change_penalty), rows),
        ShardedBatches(choose, fetch),
        budget,
        label="Testing curved mechanisms",
        seed=seed,
        multiples=rates(bank, (lambda b: b.edges, pace), (lambda b: b.changes, pace), rest=1.0),
    )

    errors = _held_out_errors(bank, *unseen, np.searchsorted(labels, held_out.environment))
    errors *= units[:, None]
    edges, changes = expit(np.asarray(bank.edge_logits)), expit(np.asarray(bank.change_logits))
    edges[:, 0], changes[0] = 1, 0
    return [
        GateResult(
            {s: float(edges[at, sources.index(s)]) for s in sources}, changes[:, at], errors[:, at]
        )
        for at, sources in enumerate(candidates)
    ]


def _read(steps: Transitions, features: Sequence[Feature]) -> Float[np.ndarray, "row feature"]:
    readings = Features.of(features)(steps.history)
    return np.clip(readings, -_FURTHEST, _FURTHEST).astype(np.float32)


def _held_out_errors(
    bank: _GatedBank, inputs: np.ndarray, targets: np.ndarray, groups: Int[np.ndarray, " row"]
) -> Float[np.ndarray, "2 latent row"]:
    """Return each row's error with the likeliest edges, by the shared mechanism and by its own."""

    @partial(filter_jit, hasty=True)
    def means(bank: _GatedBank, inputs: ArrayLike, groups: ArrayLike) -> Array:
        inputs, groups = jnp.asarray(inputs), jnp.asarray(groups)
        shared, local = bank.means(inputs[None] * bank.mask(gate(bank.edge_logits, None))[:, None])
        return jnp.vstack([shared, jnp.take_along_axis(local, groups[None, None], axis=0)])

    count = len(groups)
    # The last chunk goes round to the start, so that one size is compiled.
    chunks = np.arange(count + -count % _CHUNK).reshape(-1, _CHUNK) % count
    found = [means(bank, inputs[:, rows], groups[rows]) for rows in chunks]
    return targets - np.concatenate(found, axis=-1, dtype=float)[..., :count]
