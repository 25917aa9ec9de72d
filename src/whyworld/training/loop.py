"""The one gradient loop: compiled once, many steps per call, on all devices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.progress import bar, current_callback, warn
from whyworld.models.deferred import Array, PRNGKeyArray, PyTree, eqx, filter_jit, jax, jnp, optax
from whyworld.training.checkpoints import (
    Arrays,
    changes,
    current_store,
    keeping,
    with_changes,
)
from whyworld.training.devices import DataParallel, gathered
from whyworld.training.flat import flat
from whyworld.training.processes import all_agree, arrays_of_first, together
from whyworld.training.soap import realigned, scale_by_soap

Trained = TypeVar("Trained")
Kept = TypeVar("Kept")

Objective = Callable[[Any, Any, Float[Array, ""], PRNGKeyArray], Float[Array, ""]]
"""(model, batch, share of the budget spent, key) to a loss. Make it an `eqx.Module` or a
module-level function: a fresh closure compiles afresh."""

Batches = Callable[[np.random.Generator, int], PyTree]
"""(generator, steps) to that many batches, stacked along a first axis. Only those that are
`Divisible` are divided among devices."""

_Keep = Callable[[Any, Any, float], Any]

_STEPS_PER_CALL = 50
# This marks an array that has no multiple, since no real one is negative.
_FROZEN = -1.0
_SLOWING = 10
_MOST_SETBACKS = 4
_SUSPECT_MOVE = 10.0
_EXPLOSION = 1e3
DIVERGENCE_ADVICE = (
    "Lower the setting rate where the method has one, look for wild values with "
    "`whyworld inspect`, or try another --seed."
)


class Budget(NamedTuple):
    """A budget is counted in steps, never seconds, so that a seed fixes the result."""

    steps: int
    rate: float
    final_rate: float = 1.0
    """The rate falls along a cosine to this share of itself."""
    optimiser: Literal["adam", "soap"] = "adam"
    is_brief: bool = False
    """Whether the steps take so little time that compiling them is much of the work."""


def rates(
    model: PyTree, *parts: tuple[Callable[[Any], Any], float], rest: float | None = None
) -> PyTree:
    """Return each array's multiple of the budget's rate. A part is (selector, multiple).

    A multiple of 0 holds an array still, in the same compiled step as any other multiple. An array
    that is given none is frozen, and no gradient is taken for it.
    """
    result = jax.tree.map(lambda _: _FROZEN if rest is None else rest, model)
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
    """Return the model after minimising `objective` by stochastic gradient descent.

    `multiples` comes from `rates`. After each compiled call, `checkpoint` is handed the model and
    the share of the budget spent. What it does with them cannot be saved, so such a stage is done
    again in full when a fit is resumed.
    """
    stage = _Descent.of(model, objective, batches, budget, label, seed, multiples)
    if checkpoint is None:
        end = _run(stage, None, None)
    else:
        with keeping(None):
            end = _run(stage, None, lambda _, model, spent: checkpoint(model, spent))
    if end.setbacks > _MOST_SETBACKS:
        raise diverged(label)
    return eqx.combine(end.moving, stage.frozen)


def descend_keeping(
    model: Trained,
    objective: Objective,
    batches: Batches,
    budget: Budget,
    *,
    label: str,
    seed: int,
    multiples: PyTree | None = None,
    kept: Kept,
    keep: Callable[[Kept, Trained, float], Kept],
) -> Kept:
    """Descend, and return what was kept on the way, such as the best model.

    After each compiled call, `kept` becomes `keep(kept, model, share of the budget spent)`. It is a
    tree of arrays and numbers, of one structure throughout, and all that `keep` may remember. A
    stage that diverges for good ends with what it had kept.
    """
    end = _run(_Descent.of(model, objective, batches, budget, label, seed, multiples), kept, keep)
    if end.setbacks > _MOST_SETBACKS:
        warn(f'The stage "{label}" diverged, and was cut short. {DIVERGENCE_ADVICE}')
    return end.kept


def diverged(label: str) -> DataError:
    """Return the error for a stage that diverged for good."""
    return DataError(f'The stage "{label}" diverged, and could not recover. {DIVERGENCE_ADVICE}')


@cache
def _optimiser(name: str) -> "optax.GradientTransformation":
    guards = optax.zero_nans(), optax.clip_by_global_norm(10.0)
    if name == "soap":
        return optax.chain(flat(optax.chain(*guards)), scale_by_soap())
    return flat(optax.chain(*guards, optax.scale_by_adam()))


class _Position(NamedTuple):
    """All that changes during a stage. Batches and keys follow from the seed and `calls`."""

    calls: int
    setbacks: int
    moving: PyTree
    state: PyTree
    kept: PyTree


@dataclass(frozen=True)
class _Descent:
    moving: PyTree
    frozen: PyTree
    multiples: PyTree
    objective: Objective
    batches: Batches
    budget: Budget
    label: str
    seed: int
    division: DataParallel | None

    @classmethod
    def of(
        cls,
        model: PyTree,
        objective: Objective,
        batches: Batches,
        budget: Budget,
        label: str,
        seed: int,
        multiples: PyTree | None,
    ) -> "_Descent":
        multiples = rates(model, rest=1.0) if multiples is None else multiples
        moves = jax.tree.map(lambda x, m: eqx.is_inexact_array(x) and m >= 0, model, multiples)
        moving, frozen = eqx.partition(model, moves)
        multiples = jax.tree.map(jnp.float32, eqx.filter(multiples, moves))
        division = DataParallel.of(batches, label) if budget.steps else None
        return cls(moving, frozen, multiples, objective, batches, budget, label, seed, division)

    @property
    def per_call(self) -> int:
        return min(_STEPS_PER_CALL, max(self.budget.steps, 1))

    @property
    def calls(self) -> int:
        return math.ceil(self.budget.steps / self.per_call)

    def draw(self, call: int) -> PyTree:
        batches = self.batches if self.division is None else self.division.draw_share
        return batches(np.random.default_rng([self.seed, call]), self.per_call)

    def start(self, kept: PyTree) -> _Position:
        return _Position(
            0, 0, self.moving, _optimiser(self.budget.optimiser).init(self.moving), kept
        )

    def is_over(self, at: _Position) -> bool:
        return at.calls == self.calls or at.setbacks > _MOST_SETBACKS

    def step(self, at: _Position, drawn: PyTree) -> _Position:
        """Start one compiled call, and return at once while the device works."""
        budget = self.budget
        steps = at.calls * self.per_call + np.arange(self.per_call, dtype=np.int32)
        spent = (steps / (self.calls * self.per_call)).astype(np.float32)
        fall = budget.final_rate + (1 - budget.final_rate) * (1 + np.cos(np.pi * spent)) / 2
        plan = steps, spent, (budget.rate / _SLOWING**at.setbacks * fall).astype(np.float32)
        parts = self.objective, budget.optimiser, at.moving, self.frozen, at.state, self.multiples
        everywhere = self.division and self.division.everywhere
        arguments = [*self._placed(parts, drawn), plan, self._key(), everywhere]
        moving, state = _COMPILED_STEPS[budget.is_brief](*arguments)
        return at._replace(calls=at.calls + 1, moving=moving, state=state)

    def arrived(self, at: _Position) -> _Position:
        """Return the result of `step`, for use outside it."""
        if self.division is None:
            return at
        return at._replace(moving=gathered(at.moving), state=gathered(at.state))

    def realigned(self, at: _Position) -> _Position:
        if self.budget.optimiser != "soap":
            return at
        return at._replace(state=(at.state[0], realigned(at.state[1], at.moving)))

    def loss(self, moving: PyTree, drawn: PyTree, calls: int, batch: int = -1) -> float:
        """Return a batch's loss, compiled apart so that watching a fit cannot change its steps."""
        parts = self.objective, eqx.combine(moving, self.frozen)
        spent = np.asarray(calls / self.calls, np.float32)
        arguments = [*self._placed(parts, drawn), np.asarray(batch), spent, self._key()]
        return float(_loss(*arguments))

    def _key(self) -> PRNGKeyArray:
        return jax.random.key(self.seed)

    def _placed(self, parts: PyTree, drawn: PyTree) -> list[PyTree]:
        if self.division is None:
            return [*parts, drawn]
        return [*self.division.copied(parts), self.division.joined(drawn)]

    def has_diverged(self, before: _Position, after: _Position, drawn: PyTree) -> bool:
        """Return whether a call diverged. The loss is compiled only on suspicion."""
        if _not_finite(after.moving) > _not_finite(before.moving) or _not_finite(after.state):
            return True
        moves = jax.tree.map(_furthest_move, before.moving, after.moving)
        zeroed = optax.tree.get(after.state, "found_nan")
        if max(jax.tree.leaves(moves), default=0) < _SUSPECT_MOVE and not zeroed:
            return False

        def exploded(batch: int) -> bool:
            old, new = (self.loss(at.moving, drawn, after.calls, batch) for at in (before, after))
            return not math.isfinite(new) or new > _EXPLOSION * (abs(old) + 1)

        # One bad batch does no harm.
        return exploded(0) and exploded(-1)


def _shapes(tree: PyTree) -> list[tuple[int, ...]]:
    return [leaf.shape for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]


def _not_finite(tree: PyTree) -> int:
    return sum(int(np.sum(~np.isfinite(leaf))) for leaf in jax.tree.leaves(tree))


def _furthest_move(old: Array, new: Array) -> float:
    finite = np.isfinite(old)
    return np.abs(np.asarray(new)[finite] - np.asarray(old)[finite]).max(initial=0)


def _run(stage: _Descent, kept: PyTree, keep: _Keep | None) -> _Position:
    start = stage.start(kept)
    store, callback = current_store(), current_callback()
    drawn, entry = stage.draw(0) if stage.calls else None, None
    if not all_agree((stage.label, stage.budget, _shapes((stage.moving, stage.frozen)))):
        raise DataError(
            f'The processes came to different models before the stage "{stage.label}". Run them '
            "on machines of one kind, or fit in one process."
        )
    earlier = {}
    if store is not None and stage.calls:
        entry = store.entry((vars(stage), kept, drawn))
        earlier = store.read(entry)
    at = taken = with_changes(start, arrays_of_first(earlier))

    def progress() -> Arrays:
        return changes(at._replace(state=start.state) if stage.is_over(at) else at, start)

    def save() -> None:
        if store is not None and entry is not None and at is not taken:
            store.write(entry, progress())

    if at.calls and not stage.is_over(at):
        drawn = stage.draw(at.calls)
    try:
        with bar(stage.label + " (resumed)" * bool(at.calls), stage.calls - at.calls) as advance:
            while not stage.is_over(at):
                after = stage.step(at, drawn)
                # The host draws while the device works.
                following = None if stage.is_over(after) else stage.draw(after.calls)
                after = stage.arrived(after)
                if stage.has_diverged(at, after, drawn):
                    at = at._replace(setbacks=at.setbacks + 1)
                    continue
                if keep is not None:
                    model = eqx.combine(after.moving, stage.frozen)
                    after = after._replace(kept=keep(at.kept, model, after.calls / stage.calls))
                at = stage.realigned(after)
                if store is not None and store.due:
                    save()
                # Only the first process reports, but the loss takes them all.
                if callback is not None or (together() and stage.division):
                    step, steps = at.calls * stage.per_call, stage.calls * stage.per_call
                    loss = stage.loss(at.moving, drawn, at.calls)
                    if callback is not None:
                        callback({"stage": stage.label, "step": step, "steps": steps, "loss": loss})
                drawn = following
                advance(1)
    finally:
        save()
    if together():
        # On a GPU the same steps can round differently, and the processes must not drift apart.
        at = with_changes(start, arrays_of_first(progress()))
    if 0 < at.setbacks <= _MOST_SETBACKS:
        warn(
            f'The stage "{stage.label}" diverged, and recovered at a rate '
            f"{_SLOWING**at.setbacks:,} times lower."
        )
    return at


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
    everywhere: "jax.sharding.NamedSharding | None",
) -> tuple[PyTree, PyTree]:
    def whole(tree: PyTree) -> PyTree:
        return tree if everywhere is None else jax.lax.with_sharding_constraint(tree, everywhere)

    def take_step(carry: PyTree, inputs: PyTree) -> tuple[PyTree, None]:
        moving, state = carry
        batch, (step, spent, rate) = inputs
        step_key = jax.random.fold_in(key, step)
        gradient = jax.grad(lambda m: objective(eqx.combine(m, frozen), batch, spent, step_key))
        direction, state = _optimiser(optimiser).update(whole(gradient(moving)), state)
        moving = jax.tree.map(lambda x, d, m: x - rate * m * d, moving, direction, multiples)
        return (moving, state), None

    return whole(jax.lax.scan(take_step, (moving, state), (batches, plan))[0])


_COMPILED_STEPS = {hasty: filter_jit(_take_steps, hasty=hasty) for hasty in (False, True)}


@filter_jit
def _loss(
    objective: Objective, model: PyTree, batches: PyTree, at: Any, spent: Any, key: PRNGKeyArray
) -> Float[Array, ""]:
    return objective(model, jax.tree.map(lambda part: part[at], batches), spent, key)
