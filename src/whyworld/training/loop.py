"""The one gradient loop: compiled once, many steps per call, on any device."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from whyworld.spec.progress import bar
from whyworld.training.soap import scale_by_soap

Trained = TypeVar("Trained")

Objective = Callable[[Any, Any, Float[Array, ""], PRNGKeyArray], Float[Array, ""]]
"""(model, batch, share of the budget spent, key) to a loss. Make it an `eqx.Module` or a
module-level function: a fresh closure compiles afresh."""

Batches = Callable[[np.random.Generator, int], PyTree]
"""(generator, steps) to that many batches, stacked along a first axis."""

_STEPS_PER_CALL = 50
_OPTIMISERS = {
    name: optax.chain(optax.zero_nans(), optax.clip_by_global_norm(10.0), scale)
    for name, scale in {"adam": optax.scale_by_adam(), "soap": scale_by_soap()}.items()
}


class Budget(NamedTuple):
    """Counted in steps, never seconds, so that a seed fixes the result."""

    steps: int
    rate: float
    final_rate: float = 1.0
    """The rate falls along a cosine to this share of itself."""
    optimiser: Literal["adam", "soap"] = "adam"


def rates(model: PyTree, *parts: tuple[Callable[[Any], Any], float], rest: float = 0.0) -> PyTree:
    """Per array, a multiple of the budget's rate. Each part is (selector, multiple); 0 freezes."""
    result = jax.tree.map(lambda _: rest, model)
    for select, multiple in parts:
        part = jax.tree.map(lambda _, multiple=multiple: multiple, select(model))
        result = eqx.tree_at(select, result, part)
    return result


def descend(
    model: Trained,
    objective: Objective,
    batches: Batches,
    budget: Budget,
    *,
    label: str,
    seed: int,
    multiples: PyTree | None = None,
    checkpoint: Callable[[Trained, float], None] | None = None,
) -> Trained:
    """Minimise `objective`.

    `multiples` comes from `rates`. After each compiled call, `checkpoint` is handed the model
    and the share of the budget spent.
    """
    multiples = rates(model, rest=1.0) if multiples is None else multiples
    moves = jax.tree.map(lambda x, m: eqx.is_inexact_array(x) and m > 0, model, multiples)
    moving, frozen = eqx.partition(model, moves)
    multiples = jax.tree.map(jnp.float32, eqx.filter(multiples, moves))
    state = _OPTIMISERS[budget.optimiser].init(moving)  # pyright: ignore[reportArgumentType]
    key = jax.random.key(seed)
    per_call = min(_STEPS_PER_CALL, max(budget.steps, 1))
    calls = math.ceil(budget.steps / per_call)
    with bar(label, calls) as advance:
        for call in range(calls):
            steps = call * per_call + np.arange(per_call, dtype=np.int32)
            spent = (steps / (calls * per_call)).astype(np.float32)
            fall = budget.final_rate + (1 - budget.final_rate) * (1 + np.cos(np.pi * spent)) / 2
            plan = (steps, spent, (budget.rate * fall).astype(np.float32))
            drawn = batches(np.random.default_rng([seed, call]), per_call)
            # Waiting here, not after the call, lets the host draw while the device works.
            jax.block_until_ready(moving)
            moving, state = _take_steps(
                objective, budget.optimiser, moving, frozen, state, multiples, drawn, plan, key
            )
            if checkpoint is not None:
                checkpoint(eqx.combine(moving, frozen), (call + 1) / calls)
            advance(1)
    return eqx.combine(moving, frozen)


@eqx.filter_jit
def _take_steps(
    objective: Objective,
    optimiser: str,
    moving: PyTree,
    frozen: PyTree,
    state: PyTree,
    multiples: PyTree,
    batches: PyTree,
    plan: tuple[np.ndarray, np.ndarray, np.ndarray],
    key: PRNGKeyArray,
) -> tuple[PyTree, PyTree]:
    def take_step(carry: PyTree, inputs: PyTree) -> tuple[PyTree, None]:
        moving, state = carry
        batch, (step, spent, rate) = inputs
        step_key = jax.random.fold_in(key, step)
        gradient = jax.grad(lambda m: objective(eqx.combine(m, frozen), batch, spent, step_key))
        direction, state = _OPTIMISERS[optimiser].update(gradient(moving), state)
        moving = jax.tree.map(lambda x, d, m: x - rate * m * d, moving, direction, multiples)
        return (moving, state), None

    return jax.lax.scan(take_step, (moving, state), (batches, plan))[0]
