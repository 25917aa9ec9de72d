"""With the variables and their interactions fixed: what drives each, and how."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped
from scipy.special import expit, ndtr

from whyworld.models.nn.flows import Flow
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.interactions import InteractionPrior, SwitchingMechanism
from whyworld.training.loop import Budget, rates
from whyworld.training.pairs import Pairs, PairSplit, mapped, standardising, train

_ROWS = 20_000
_WIDTH = 48
_REPERTOIRE = 2048
_SHOWN = 0.85
_GROUPS = 8
_LEAST_INTERACTION_GAIN = 0.002
_LEAST_RATE = 1e-3
_SURE = 2.5


def standardised(
    flow: Flow, gates: MLP, codes: PairSplit, kept: Bool[np.ndarray, " code"]
) -> tuple[Flow, MLP]:
    """Return the flow with the kept variables first and of unit spread, and their gates alone."""
    z = mapped(flow, codes.training.after[:_ROWS])[0]
    order = np.argsort(~kept, kind="stable")
    gates = jax.tree.map(lambda part: np.asarray(part)[kept], gates)
    actions, state = np.split(gates.layers[0].weight, [-len(kept)], axis=1)
    weight = np.concatenate([actions, (z.std(axis=0)[:, None] * state)[:, kept]], axis=1)
    first = Dense(weight, gates.layers[0].bias + z.mean(axis=0) @ state)  # pyright: ignore[reportArgumentType]
    gates = jax.device_put(eqx.tree_at(lambda network: network.layers[0], gates, first))
    last = standardising(z, np.eye(len(kept))[:, order])
    return jax.device_put(Flow.then(*jax.device_get((flow, last)))), gates


class _MaskedPredictor(eqx.Module):
    """Mechanisms trained with input dropout, so that each cause can be tried without."""

    prior: InteractionPrior
    absences: Float[Array, "latent cause width"]
    """What the first layer is told in place of a cause that is hidden."""
    share: Float[Array, ""]
    """How often a cause that is still an edge is shown in training."""
    things: tuple[int, ...] = eqx.field(static=True)
    """Of each latent. Those of one thing share their causes, and are causes together."""
    lasting: bool = eqx.field(static=True)
    """Whether each thing is known to be a cause of itself."""
    state_free: bool = eqx.field(static=True)
    """Whether the touches ignore the state. Then their logits are given in place of the actions."""

    @property
    def members(self) -> Bool[np.ndarray, "latent thing"]:
        return np.eye(max(self.things) + 1, dtype=bool)[list(self.things)]

    def spread(self, among: Shaped[Any, "thing thing"]) -> Shaped[Any, "latent cause"]:
        return among[np.ix_(self.things, self.things)]

    def showing(self, shown: Float[Array, "latent cause"]) -> InteractionPrior:
        prior, first = self.prior, self.prior.bank.network.layers[0]
        bias = first.bias + jnp.einsum("lc,lcw->lw", 1 - shown, self.absences)
        edges = prior.edges.at[:, : prior.latents].set(shown)
        return eqx.tree_at(lambda p: (p.edges, p.bank.network.layers[0].bias), prior, (edges, bias))

    def __call__(self, before: Array, after: Array, action: Array) -> Float[Array, "pair latent"]:
        return self.costs(self.prior.edges[:, : self.prior.latents], Pairs(before, after, action))

    def costs(
        self, shown: Float[Array, "latent cause"], pairs: Pairs
    ) -> Float[Array, "pair latent"]:
        prior = self.showing(shown)
        if not self.state_free:
            return prior.costs(*pairs)
        return prior.modes(prior.bank, pairs.before).mixed_cost(pairs.after, pairs.action)

    def with_edges(self, edges: Bool[np.ndarray, "latent cause"]) -> "_MaskedPredictor":
        whole = np.array(self.prior.edges)
        whole[:, : len(edges)] = edges
        return eqx.tree_at(lambda model: model.prior.edges, self, jax.device_put(whole))


def _loss(model: _MaskedPredictor, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    def cost(group: Pairs, shown: Bool[Array, "thing thing"]) -> Array:
        edges = model.prior.edges[:, : model.prior.latents]
        return model.costs(edges * model.spread(shown), group).sum(axis=1).mean()

    count = max(model.things) + 1
    shown = jax.random.bernoulli(key, model.share, (_GROUPS, count, count))
    groups = (part.reshape(_GROUPS, len(part) // _GROUPS, part.shape[1]) for part in pairs)
    return jax.vmap(cost)(
        Pairs(*groups), shown | (model.lasting & np.eye(count, dtype=bool))
    ).mean()


def learn_structure(
    variables: PairSplit,
    gates: MLP,
    *,
    octaves: int,
    price: float,
    steps: int,
    seed: int,
    things: Int[np.ndarray, " latent"] | None = None,
) -> InteractionPrior:
    """Return a prior whose edges each clearly gain `price` nats a step on held-out pairs.

    `things` groups the latents into things that keep their state until they are touched.
    """
    latents, actions = variables.training.after.shape[1], variables.training.action.shape[1]
    everything = jax.device_put(np.ones((latents, latents + actions)))
    prior = InteractionPrior(
        SwitchingMechanism.bank(latents, _WIDTH, np.random.default_rng(seed)),
        jax.device_put(np.arange(latents)[None]),
        gates,
        everything,
        everything,
        jax.device_put(np.zeros((1, latents))),
        jax.device_put(variables.training.action[:_REPERTOIRE].copy()),
        octaves,
    )
    model = _MaskedPredictor(
        prior,
        jax.device_put(np.zeros((latents, latents, _WIDTH))),
        jax.device_put(np.float32(_SHOWN)),
        tuple(range(latents) if things is None else things.tolist()),
        lasting=things is not None,
        state_free=not np.asarray(gates.layers[0].weight)[:, -latents:].any(),
    )
    model, examples = jax.device_put(model), variables
    if model.state_free:
        logits = (mapped(model.prior.logits, split.before, split.action) for split in variables)
        examples = PairSplit(*(split._replace(action=next(logits)) for split in variables))
    multiples = rates(model, (lambda m: m.prior.bank, 1.0), (lambda m: m.absences, 1.0))

    def fitted(model: _MaskedPredictor, label: str, steps: int) -> _MaskedPredictor:
        budget = Budget(steps, 1e-2, 0.01, "soap")
        return train(model, _loss, examples, budget, label=label, seed=seed, multiples=multiples)

    model = fitted(model, "Testing causes", steps)
    edges, confidence = _eliminate(model, examples.held_out.take(slice(_ROWS)), price)
    model = fitted(
        replace(model.with_edges(edges), share=jnp.float32(1)), "Fitting mechanisms", steps // 2
    )
    prior = eqx.filter_jit(_MaskedPredictor.showing)(
        model, jax.device_put(edges.astype(np.float32))
    )
    prior, touched = _settle_interactions(prior, variables.held_out, model.members)
    on_actions = np.repeat(touched[:, None], actions, axis=1)
    edges, confidence = (
        np.hstack([matrix, on_actions], dtype=float) for matrix in (edges, confidence)
    )
    return jax.device_put(replace(prior, edges=edges, confidence=confidence))


def _eliminate(
    model: _MaskedPredictor, pairs: Pairs, price: float
) -> tuple[Bool[np.ndarray, "latent cause"], Float[np.ndarray, "latent cause"]]:
    """Drop each thing's weakest cause, until all that are left are worth their price."""
    things = model.members.shape[1]
    edges, each = np.ones((things, things), bool), np.arange(things)
    sure = model.lasting & np.eye(things, dtype=bool)
    shares = (model.members / model.members.sum(axis=0)).astype(np.float32)

    def costs(edges: np.ndarray) -> Float[np.ndarray, "pair thing"]:
        return mapped(model.with_edges(model.spread(edges)), *pairs) @ shares

    while True:
        now = costs(edges)
        gains, errors = np.zeros((2, things, things))
        # Each thing has a cost of its own, so one pass can hide another cause from each.
        places = edges * edges.cumsum(axis=1)
        for place in range(1, places.max() + 1):
            hidden = places == place
            lost = (costs(edges & ~hidden) - now)[:, hidden.any(axis=1)]
            gains[hidden], errors[hidden] = lost.mean(axis=0), lost.std(axis=0) / len(lost) ** 0.5
        margins = np.where(edges & ~sure, gains - np.maximum(price, _SURE * errors), np.inf)
        if margins.min() > 0:
            confidence = np.maximum(edges * ndtr((gains - price) / (errors + 1e-12)), sure)
            return model.spread(edges), model.spread(confidence)
        edges[each, margins.argmin(axis=1)] &= margins.min(axis=1) > 0


def _logits_and_costs(
    prior: InteractionPrior, before: Array, after: Array, action: Array
) -> tuple[Array, Array]:
    return prior.logits(before, action), prior.modes(prior.bank, before).costs(after)


def _settle_interactions(
    prior: InteractionPrior, pairs: Pairs, members: Bool[np.ndarray, "latent thing"]
) -> tuple[InteractionPrior, Bool[np.ndarray, " latent"]]:
    """Call the rarer mode the interaction, and drop those that the action does not predict."""
    pairs = pairs.take(slice(_ROWS))
    logits, both = mapped(eqx.Partial(_logits_and_costs, prior), *pairs)
    shuffled = pairs._replace(action=np.roll(pairs.action, 1, axis=0))
    by_chance = mapped(eqx.Partial(_logits_and_costs, prior), *shuffled)[0]

    def cost(logits: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, logits) - np.logaddexp(-both[..., 0], logits - both[..., 1])

    gains, rate = cost(by_chance) - cost(logits), np.mean(logits > 0, axis=0)
    clear = np.maximum(_LEAST_INTERACTION_GAIN, 2 * _SURE * gains.std(axis=0) / len(gains) ** 0.5)
    touched = (gains.mean(axis=0) > clear) & (np.minimum(rate, 1 - rate) > _LEAST_RATE)
    touched, flipped = members @ (touched @ members), rate > 0.5
    prior = jax.device_get(prior)
    last, outputs = prior.touch.layers[-1], prior.bank.network.layers[-1]
    sign = np.where(flipped, -1, 1)[:, None]
    # An untouched variable keeps its mixture of the two modes, in fixed shares.
    share = np.clip(expit(sign.T * logits).mean(axis=0), 1e-6, 0.499)[:, None]
    bias = np.where(touched[:, None], sign * last.bias, np.log(share / (1 - share)))
    last = Dense(last.weight * (sign * touched[:, None])[..., None], jax.device_put(bias))

    def swapped(part: np.ndarray) -> np.ndarray:
        where = flipped.reshape(-1, *[1] * (part.ndim - 1))
        return np.where(where, part[..., np.arange(part.shape[-1]) ^ 1], part)

    parts = last, *jax.tree.map(swapped, (outputs, prior.bank.slopes))
    places = lambda p: (p.touch.layers[-1], p.bank.network.layers[-1], p.bank.slopes)  # noqa: E731
    return eqx.tree_at(places, prior, parts), touched
