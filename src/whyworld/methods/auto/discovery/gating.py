"""Parents and changes by VCD's learned gates, for mechanisms that no short equation captures."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from whyworld.core.threads import side_by_side
from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.deferred import Array, PRNGKeyArray, jax, jnp
from whyworld.models.nn.gates import gate
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.features import Feature, Features
from whyworld.models.priors.student import FREEDOM
from whyworld.models.trees import Part
from whyworld.stats.regression import robust_fit
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates

_BATCH = 384
_CHUNK = 1000
_OPEN = 3.0
_PENALTIES_FROM = 0.3
_RAMP = 0.2
_SHUT_GRADIENT = 0.1
_FURTHEST = 6.0


class GateResult(NamedTuple):
    """The gates' result for one variable is its edges, its changes and its held-out costs."""

    edges: dict[int, float]
    changes: Float[np.ndarray, " group"]
    costs: Float[np.ndarray, " held_out_row"]


class _GatedBank(Part):
    """Group 0 holds the shared mechanisms, and each other group an environment's own."""

    networks: MLP
    lines: Float[Array, "group latent feature"]
    log_scales: Float[Array, "group latent"]
    edge_logits: Float[Array, "latent candidate"]
    change_logits: Float[Array, "group latent"]

    def costs(
        self,
        inputs: Float[Array, "group latent row feature"],
        targets: Float[Array, "group latent row"],
        floors: Float[Array, " latent"],
    ) -> tuple[Float[Array, "group latent row"], Float[Array, "group latent row"]]:
        """Return the costs under the shared mechanism, and under each environment's own."""

        def mechanism_costs(
            parts: tuple[MLP, Array, Array], x: Array, y: Array, floor: Array
        ) -> Array:
            network, line, log_scale = parts
            scale = jnp.sqrt(jnp.exp(2 * log_scale) + floor**2)
            noise = (y - network(x)[:, 0] - x @ line) / scale
            return jnp.log(scale) + (FREEDOM + 1) / 2 * jnp.log1p(noise**2 / FREEDOM)

        parts, each = (self.networks, self.lines, self.log_scales), jax.vmap(mechanism_costs)
        first, rest = (jax.tree.map(lambda x, at=at: x[at], parts) for at in (0, slice(1, None)))
        shared = jax.vmap(each, (None, 0, 0, None))(first, inputs, targets, floors)
        local = jax.vmap(each, (0, 0, 0, None))(rest, inputs[1:], targets[1:], floors)
        return shared, jnp.concatenate([shared[:1], local])

    def mask(self, gates: Float[Array, "*batch candidate"]) -> Float[Array, "*batch feature"]:
        """Each candidate has a value and a change. The variable's own come first, ungated."""
        return jnp.repeat(gates.at[..., 0].set(1.0), 2, axis=-1)


class _GatingLoss(Part):
    floors: Float[Array, " latent"]
    edge_penalty: Float[Array, ""]
    change_penalty: Float[Array, ""]

    def __call__(
        self, bank: _GatedBank, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        inputs, targets = batch
        groups, latents, rows = targets.shape
        ramp = jnp.clip((spent - _PENALTIES_FROM) / _RAMP, 0, 1)
        # A few draws per batch, each shared by many rows, since random numbers are slow.
        draws = (groups, 4, *bank.edge_logits.shape)
        logits = jnp.where(ramp > 0, bank.edge_logits, 10.0)
        mask = bank.mask(gate(jnp.broadcast_to(logits, draws), key)).swapaxes(1, 2)
        inputs = inputs.reshape(groups, latents, 4, rows // 4, -1) * mask[:, :, :, None]
        shared, local = bank.costs(inputs.reshape(groups, latents, rows, -1), targets, self.floors)
        shared, local = shared.mean(axis=-1), local.mean(axis=-1)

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

    inputs, targets = table(steps)
    groups, latents = len(steps.groups), len(equations)
    rows = 4 * max(_BATCH // groups // 4, 4)

    def choose(random: np.random.Generator, count: int) -> np.ndarray:
        drawn = np.stack([random.integers(g.start, g.stop, (count, rows)) for g in steps.groups], 1)
        return drawn[:, :, None] + len(steps) * np.arange(latents)[:, None]

    def fetch(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inputs.reshape(-1, inputs.shape[-1]).take(flat, axis=0), targets.take(flat)

    sizes = (inputs.shape[-1], width, width, 1)
    # Every environment's own mechanism starts as the shared one, so neither wins by chance.
    shared = MLP.drawn(sizes, np.random.default_rng(seed), last_gain=0.1, stack=(1, latents))
    parts = (
        MLP(jax.tree.map(lambda part: np.repeat(np.asarray(part), groups, 0), shared.layers)),
        np.zeros((groups, latents, sizes[0])),
        np.zeros((groups, latents)),
        np.full((latents, len(candidates[0])), _OPEN),
        np.zeros((groups, latents)),
    )
    bank = _GatedBank(*jax.device_put(parts))
    floors = jax.device_put([equation.floor for equation in equations] / units)
    bank = descend(
        bank,
        _GatingLoss(floors, jnp.float32(edge_penalty), jnp.float32(change_penalty)),
        ShardedBatches(choose, fetch),
        budget,
        label="Testing curved mechanisms",
        seed=seed,
        multiples=rates(
            bank, (lambda b: b.edge_logits, 5.0), (lambda b: b.change_logits, 3.0), rest=1.0
        ),
    )

    unseen_inputs, unseen_targets = table(held_out)
    costs = _held_out_costs(bank, floors, unseen_inputs, unseen_targets) + np.log(units)[:, None]
    labels = steps.environment[[rows.start for rows in steps.groups]]
    costs = costs[np.searchsorted(labels, held_out.environment), :, np.arange(len(held_out))]
    edges, changes = expit(np.asarray(bank.edge_logits)), expit(np.asarray(bank.change_logits))
    edges[:, 0], changes[0] = 1, 0
    return [
        GateResult(
            {s: float(edges[at, sources.index(s)]) for s in sources}, changes[:, at], costs[:, at]
        )
        for at, sources in enumerate(candidates)
    ]


def _read(steps: Transitions, features: Sequence[Feature]) -> Float[np.ndarray, "row feature"]:
    readings = Features.of(features)(steps.history)
    return np.clip(readings, -_FURTHEST, _FURTHEST).astype(np.float32)


def _held_out_costs(
    bank: _GatedBank, floors: Array, inputs: np.ndarray, targets: np.ndarray
) -> Float[np.ndarray, "group latent row"]:
    """Return the cost of every row under every environment's likeliest mechanisms."""

    @jax.jit
    def costs(bank: _GatedBank, inputs: Array, targets: Array) -> Array:
        masked = inputs * bank.mask(gate(bank.edge_logits, None))[:, None]
        x, y = (
            jnp.broadcast_to(array, (len(bank.lines), *array.shape)) for array in (masked, targets)
        )
        shared, local = bank.costs(x, y, floors)
        return jnp.where(bank.change_logits[..., None] > 0, local, shared)

    count = targets.shape[1]
    # The last chunk goes round to the start, so that one size is compiled.
    chunks = np.arange(count + -count % _CHUNK).reshape(-1, _CHUNK) % count
    found = [costs(bank, inputs[:, rows], targets[:, rows]) for rows in chunks]
    return np.concatenate(found, axis=-1)[..., :count]
