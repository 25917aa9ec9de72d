"""A flow that makes the codes independent given the past and the action, by maximum likelihood."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.methods.biscuit.directions import guess_unmixing
from whyworld.methods.biscuit.groups import groups
from whyworld.models.nn.flows import Flow
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.interactions import SwitchingMechanism, count_waves, waves
from whyworld.training.loop import Budget, rates
from whyworld.training.pairs import Pairs, PairSplit, mapped, train

_RATE = 2e-2
_UNITS = 8
_MECHANISM_WIDTH = 32
_GATE_WIDTH = 64
_CODE_NOISE = 0.005
_VALIDATION_ROWS = 20_000
_STATE_FROM = 0.3
_STATE_PRICE = 2e-3
_STATE_GAIN = 0.02


class Disentangled(NamedTuple):
    """The result of disentangling is a flow, and the networks that predict interactions."""

    flow: Flow | None
    """None where the codes were the variables already."""
    gates: MLP
    """One per variable, as `InteractionPrior` has them."""


def flowed(flow: Flow | None, codes: Array) -> tuple[Array, Array]:
    """Return the latents and the flow's log determinant. No flow is the identity."""
    return (codes, jnp.zeros(codes.shape[:-1])) if flow is None else flow(codes)


class _SwitchingFlow(eqx.Module):
    flow: Flow | None
    mechanisms: SwitchingMechanism
    gates: MLP
    octaves: int = eqx.field(static=True)

    def __call__(
        self, before: Array, after: Array, action: Array, state: Array
    ) -> tuple[Array, Array]:
        """Return each pair's cost, and the logits of its interactions."""
        z, growth = flowed(self.flow, jnp.concatenate([before, after]))
        earlier, later = jnp.split(z, 2)
        modes = jax.vmap(lambda switch: switch(earlier), out_axes=-2)(self.mechanisms)
        logits = self.gates(jnp.hstack([waves(action, self.octaves), state * earlier]))
        return modes.mixed_cost(later, logits).sum(axis=1) - growth[len(action) :], logits

    @property
    def state_weights(self) -> Array:
        return self.gates.layers[0].weight[-len(self.mechanisms.slopes) :]


def _loss(model: _SwitchingFlow, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    # Given the state from the start, a switch would split curved mechanisms and ignore the action.
    cost = model(*pairs, spent > _STATE_FROM)[0].mean()
    return cost + _STATE_PRICE * jnp.sqrt(jnp.sum(model.state_weights**2, axis=1) + 1e-6).sum()


def disentangle(
    codes: PairSplit, *, blocks: int, is_linear: bool, octaves: int, steps: int, seed: int
) -> Disentangled:
    """Train a flow of so many blocks, or none, with the interactions marginalised out.

    If the codes are known to be a linear mixture and the actions give away its directions, the flow
    stays at those. Where touches are rare, the likelihood would trade them for laws that are easier
    to fit. Variables that share their touches may be a poor optimum, so that gets a second start.
    """
    attempt = partial(_attempt, codes, blocks, octaves, steps)
    start = guess_unmixing(codes, seed) if blocks else None
    cost, touched, found = attempt(start, is_fixed=is_linear and start is not None, seed=seed)
    if blocks and any(len(group) > 1 for group in groups(touched)):
        other_cost, _, other = attempt(None, is_fixed=False, seed=seed + 1)
        return other if other_cost < cost else found
    return found


def _attempt(
    codes: PairSplit,
    blocks: int,
    octaves: int,
    steps: int,
    start: Float[np.ndarray, "code latent"] | None,
    *,
    is_fixed: bool,
    seed: int,
) -> tuple[float, Bool[np.ndarray, "pair latent"], Disentangled]:
    """Train from one start, and return its held-out cost and interactions with the result."""
    latents, random, flow = codes.training.after.shape[1], np.random.default_rng(seed), None
    if blocks:
        flow = Flow.drawn(np.eye(latents) if start is None else start, blocks, _UNITS, random)
    features = count_waves(codes.training.action, octaves)
    gates = MLP.drawn((features + latents, _GATE_WIDTH, _GATE_WIDTH, latents), random)
    mechanisms = SwitchingMechanism.bank(latents, _MECHANISM_WIDTH, random)
    model = _SwitchingFlow(flow, mechanisms, without_state(gates, latents), octaves)
    budget = Budget(steps, _RATE, 0.005, "soap")
    # The noise sets a resolution, without which codes that repeat exactly have no least cost.
    noise = np.random.default_rng(0)
    codes = PairSplit(*(pairs.blurred(_CODE_NOISE, noise) for pairs in codes))
    multiples = rates(model, (lambda m: (m.mechanisms, m.gates), 1.0)) if is_fixed else None
    label = "Untangling the variables"
    model = train(model, _loss, codes, budget, label=label, seed=seed, multiples=multiples)
    validation = codes.held_out.take(slice(_VALIDATION_ROWS))
    (blind, blind_logits), (seeing, logits) = (
        mapped(model, *validation, np.full((validation.size, 1), state)) for state in (0.0, 1.0)
    )
    gates = model.gates
    if blind.mean() - seeing.mean() <= _STATE_GAIN:
        gates, logits = without_state(gates, latents), blind_logits
    *shared, last = jax.tree.map(np.asarray, gates.layers)
    layers = jax.tree.map(lambda part: np.stack([part] * latents), shared)
    gates = MLP(
        jax.device_put((*layers, Dense(last.weight.T[..., None], last.bias[:, None]))), True
    )
    # The touch is the rarer mode. Any two that are nearly always on would seem to go together.
    touched = (logits > 0) ^ (np.mean(logits > 0, axis=0) > 0.5)
    return float(min(blind.mean(), seeing.mean())), touched, Disentangled(model.flow, gates)


def without_state(gates: MLP, latents: int) -> MLP:
    """Return interaction networks that give the last frame's latents no weight."""
    weight = np.array(gates.layers[0].weight)
    weight[..., -latents:, :] = 0
    return eqx.tree_at(lambda network: network.layers[0].weight, gates, jax.device_put(weight))
