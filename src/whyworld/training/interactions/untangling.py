"""A flow that makes the codes independent given the past and the action, by maximum likelihood."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from whyworld.models.interactions import Switch, waves
from whyworld.nn.flows import Flow
from whyworld.nn.networks import MLP, Dense
from whyworld.training.interactions.likeness import groups
from whyworld.training.interactions.pairs import Pairs, Sample, mapped, train
from whyworld.training.loop import Budget

_BLOCKS = 4
_UNITS = 8
_MECHANISM_WIDTH = 32
_TOUCH_WIDTH = 64
_CODE_NOISE = 0.005
_JUDGED = 4096
_STATE_FROM = 0.3
_STATE_PRICE = 2e-3
_STATE_GAIN = 0.02


class Untangled(NamedTuple):
    flow: Flow | None
    """None where the codes were the variables already."""
    touch: MLP
    """One per variable, as `InteractionPrior` has them."""


def flowed(flow: Flow | None, codes: Array) -> tuple[Array, Array]:
    return (codes, jnp.zeros(codes.shape[:-1])) if flow is None else flow(codes)


class _Model(eqx.Module):
    flow: Flow | None
    mechanisms: Switch
    touch: MLP
    octaves: int = eqx.field(static=True)

    def costs(self, before: Array, after: Array, action: Array, state: Array) -> Array:
        z, growth = flowed(self.flow, jnp.concatenate([before, after]))
        earlier, later = jnp.split(z, 2)
        modes = jax.vmap(lambda switch: switch(earlier), out_axes=-2)(self.mechanisms)
        logits = self.touch(jnp.hstack([waves(action, self.octaves), state * earlier]))
        return modes.mixed_cost(later, logits).sum(axis=1) - growth[len(action) :]

    @property
    def state_weights(self) -> Array:
        return self.touch.layers[0].weight[-len(self.mechanisms.slopes) :]


def _loss(model: _Model, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    # The noise sets a resolution, without which codes that repeat exactly have no least cost.
    before, after = (
        pairs.before,
        pairs.after + _CODE_NOISE * jax.random.normal(key, pairs.after.shape),
    )
    # Given the state from the start, a switch would split curved mechanisms and ignore the action.
    cost = model.costs(before, after, pairs.action, spent > _STATE_FROM).mean()
    return cost + _STATE_PRICE * jnp.sqrt(jnp.sum(model.state_weights**2, axis=1) + 1e-6).sum()


def untangle(codes: Sample, *, mixed: bool, octaves: int, steps: int, seed: int) -> Untangled:
    """Variables that share their touches may be a poor optimum, so that gets a second start."""
    cost, found = _attempt(codes, mixed, octaves, steps, seed)
    if mixed and any(len(group) > 1 for group in groups(_touched(found, codes.held_out, octaves))):
        other_cost, other = _attempt(codes, mixed, octaves, steps, seed + 1)
        return other if other_cost < cost else found
    return found


def _touched(found: Untangled, pairs: Pairs, octaves: int) -> Bool[np.ndarray, "pair latent"]:
    pairs = pairs.take(slice(_JUDGED))
    return np.asarray(_logits(found, pairs.before, pairs.action, octaves)) > 0


@eqx.filter_jit
def _logits(found: Untangled, before: Array, action: Array, octaves: int) -> Array:
    inputs = jnp.hstack([waves(action, octaves), flowed(found.flow, before)[0]])
    return jax.vmap(MLP.__call__, (0, None), 1)(found.touch, inputs)[..., 0]


def _attempt(
    codes: Sample, mixed: bool, octaves: int, steps: int, seed: int
) -> tuple[float, Untangled]:
    """With its cost on the held-out pairs."""
    latents = codes.training.after.shape[1]
    keys = jax.random.split(jax.random.key(seed), 3)
    features = waves(jnp.asarray(codes.training.action[0]), octaves).size
    touch = MLP.create(
        (features + latents, _TOUCH_WIDTH, _TOUCH_WIDTH, latents), key=keys[0], smooth=True
    )
    model = _Model(
        Flow.create(latents, _BLOCKS, key=keys[1], bends=True, units=_UNITS) if mixed else None,
        Switch.bank(latents, _MECHANISM_WIDTH, np.random.default_rng(seed)),
        without_state(touch, latents),
        octaves,
    )
    budget = Budget(steps, 1e-2, 0.005, "soap")
    model = train(model, _loss, codes, budget, label="Untangling the variables", seed=seed)
    blind, seeing = (
        mapped(model.costs, *codes.held_out, np.full((codes.held_out.size, 1), state)).mean()
        for state in (0.0, 1.0)
    )
    touch = model.touch if blind - seeing > _STATE_GAIN else without_state(model.touch, latents)
    *shared, last = touch.layers
    layers = jax.tree.map(lambda part: jnp.broadcast_to(part, (latents, *part.shape)), shared)
    return float(min(blind, seeing)), Untangled(
        model.flow, MLP((*layers, Dense(last.weight.T[..., None], last.bias[:, None])), True)
    )


def without_state(touch: MLP, latents: int) -> MLP:
    weight = touch.layers[0].weight.at[..., -latents:, :].set(0)
    return eqx.tree_at(lambda network: network.layers[0].weight, touch, weight)
