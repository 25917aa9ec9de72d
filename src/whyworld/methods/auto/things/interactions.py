"""With the states known, an interaction shows as a jump. These networks learn to predict it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import expit
from scipy.stats import rankdata, skew

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.interactions import is_place, waves
from whyworld.training.loop import Budget
from whyworld.training.pairs import Pairs, PairSplit, train

_WIDTH = 64
_BATCH = 512
_SHOWN = 0.9
_SUREST = 6.0
_FAINTEST = 0.02
_ROUNDS = 30
_RESTLESS = 0.1
_STRAY = 0.08
_NEGATIVE_WEIGHT = 0.9


class _InteractionLoss(eqx.Module):
    """The pairs' `after` holds the evidence."""

    owners: Int[Array, " coordinate"]
    octaves: int = eqx.field(static=True)

    def __call__(self, gates: MLP, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
        (count, things), (key, stray_key) = pairs.after.shape, jax.random.split(key)
        # Causes are hidden at times, since the graph will take away those that do not matter.
        shown = jax.random.bernoulli(key, _SHOWN, (things, count, things))
        shown = (shown | jnp.eye(things, dtype=bool)[:, None])[..., self.owners]

        def logits(action: Array) -> Float[Array, "pair thing"]:
            def logit(network: MLP, shown: Array) -> Array:
                return network(jnp.hstack([waves(action, self.octaves), shown * pairs.before]))

            return jax.vmap(logit, out_axes=1)(gates, shown)[..., 0]

        real = logits(pairs.action)
        costs = jax.nn.softplus(real) - jax.nn.softplus(real + pairs.after)
        if is_place(pairs.action):
            astray = _STRAY * jax.random.normal(stray_key, pairs.action.shape)
            borrowed = jnp.roll(pairs.action, 1, axis=0).at[::2].set(pairs.action[::2])
            # A place near this pair's or another's is taken to touch nothing, for tight outlines.
            # The cost is bounded, so that it cannot outweigh recorded touches that never fail.
            costs += _NEGATIVE_WEIGHT * jax.nn.sigmoid(logits(borrowed + astray))
        return costs.mean(axis=0).sum()


def learn_interactions(
    states: PairSplit,
    owners: Int[np.ndarray, " coordinate"],
    *,
    octaves: int,
    steps: int,
    seed: int,
) -> MLP:
    """Return a network for each coordinate that predicts its jumps. A thing's are alike."""
    ends = np.concatenate([np.stack([pairs.before, pairs.after], axis=1) for pairs in states])
    things = range(owners.max() + 1)
    evidence = np.transpose([_evidence(_changes(ends[..., owners == thing])) for thing in things])
    parts = np.split(evidence.astype(np.float32), [states.training.size])
    examples = PairSplit(
        *(pairs._replace(after=part) for pairs, part in zip(states, parts, strict=True))
    )
    inputs = waves(jnp.asarray(states.training.action[0]), octaves).size + len(owners)
    keys = jax.random.split(jax.random.key(seed), len(things))
    gates = jax.vmap(lambda key: MLP.create((inputs, _WIDTH, _WIDTH, 1), key=key))(keys)
    gates = train(
        gates,
        _InteractionLoss(jnp.asarray(owners), octaves),
        examples,
        Budget(steps, 5e-3, 0.01, "soap"),
        label="Learning what actions touch",
        seed=seed,
        batch=_BATCH,
    )
    return jax.tree.map(lambda part: part[owners], gates)


def _changes(ends: Float[np.ndarray, "step 2 coordinate"]) -> Float[np.ndarray, "step coordinate"]:
    """Return each step's change.

    A single coordinate counts by its rank, since it may stretch some states and bunch others.
    """
    changes = ends[:, 1] - ends[:, 0]
    if np.median(np.abs(changes)) > _RESTLESS:
        # Of a thing that is never still, a blow shows in what rises at once and fades slowly.
        ends = ends[..., [np.abs(skew(changes)).argmax()]]
    if ends.shape[-1] == 1:
        ends = 12**0.5 * rankdata(ends).reshape(ends.shape) / ends.size
    return ends[:, 1] - ends[:, 0]


def _evidence(changes: Float[np.ndarray, "step coordinate"]) -> Float[np.ndarray, " step"]:
    """Return each change's log likelihood ratio of jump to drift, by EM for two Gaussians."""
    squares = np.sum(changes.astype(float) ** 2, axis=1) / changes.shape[1] + _FAINTEST**2
    jumps, evidence = (squares > squares.mean()).astype(float), np.zeros(len(squares))
    for _ in range(_ROUNDS):
        small, large = (np.average(squares, weights=shares + 1e-9) for shares in (1 - jumps, jumps))
        evidence = (
            changes.shape[1] / 2 * (squares * (1 / small - 1 / large) - np.log(large / small))
        )
        jumps = expit(evidence + np.log(jumps.mean() + 1e-9) - np.log(1 - jumps.mean() + 1e-9))
    return evidence.clip(-_SUREST, _SUREST)
