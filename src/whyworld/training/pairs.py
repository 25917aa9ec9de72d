"""Pairs of frames with the action between them, and descent that stops when they are used up."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from whyworld.core.errors import DataError
from whyworld.data.windows import Series, WindowSource
from whyworld.models.nn.networks import Dense
from whyworld.training.best import Best, keep_best
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, Objective, Trained, descend_keeping, diverged

BATCH = 256
_MOST_PAIRS = 400_000
_FEWEST_PAIRS = 20
_VALIDATION_BATCHES = 32
_MOST_EPOCHS = 100
_HARMLESS_EPOCHS = 6
_FEWEST_STEPS = 300
_ROWS_AT_ONCE = 4096


class Pairs(NamedTuple):
    """Pairs are consecutive frames and the action between, in NumPy or inside a loss in JAX."""

    before: Float[Any, "*pair value"]
    after: Float[Any, "*pair value"]
    action: Float[Any, "*pair action"]

    @classmethod
    def of(cls, series: Sequence[Series], most: int = _MOST_PAIRS) -> Self:
        """Return at most `most` of the episodes' complete steps, shuffled."""
        source = WindowSource(series, 2, whole=2)
        windows = source.windows(np.random.default_rng(0).permutation(source.starts)[:most])
        return cls(windows.values[:, 0], windows.values[:, 1], windows.actions[:, 0])

    @property
    def size(self) -> int:
        """The number of pairs."""
        return len(self.action)

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        """Return these rows."""
        return Pairs(*(part[rows] for part in self))

    def blurred(self, blur: float, random: np.random.Generator) -> "Pairs":
        """Return the pairs with Gaussian noise of this sd added to the later frames."""
        noise = blur * random.standard_normal(self.after.shape, np.float32)
        return self._replace(after=self.after + noise)

    def through(self, function: Callable[[Array], Array]) -> "Pairs":
        """Return the pairs with a function applied to both frames."""
        return Pairs(mapped(function, self.before), mapped(function, self.after), self.action)


class PairSplit(NamedTuple):
    """A split holds the pairs to train on, and those held out."""

    training: Pairs
    held_out: Pairs

    @classmethod
    def of(cls, training: Sequence[Series], held_out: Sequence[Series]) -> Self:
        """Return the episodes' pairs. If too few are held out, some training pairs are instead."""
        seen = Pairs.of(training)
        if seen.size < _FEWEST_PAIRS:
            raise DataError(
                f"{seen.size} complete steps from one frame to the next are too few to learn from. "
                "Record more, or leave out the columns that are often missing."
            )
        unseen = Pairs.of(held_out) if held_out else seen.take(slice(0))
        if unseen.size < _FEWEST_PAIRS:
            spared = seen.size // 4
            seen, unseen = seen.take(slice(spared, None)), seen.take(slice(spared))
        return cls(seen, unseen)

    def through(self, function: Callable[[Array], Array]) -> "PairSplit":
        """Return the split with a function applied to every frame."""
        return PairSplit(self.training.through(function), self.held_out.through(function))

    def afforded(self, steps: int) -> int:
        """Cap the steps, since more passes over the same pairs would only overfit them."""
        return min(steps, max(_MOST_EPOCHS * self.training.size // BATCH, _FEWEST_STEPS))


def mapped(function: Callable[..., PyTree], *columns: np.ndarray) -> PyTree:
    """Apply a module or its method to rows, in blocks of one size so that it compiles once."""
    count = len(columns[0])
    blocks = np.arange(count + -count % _ROWS_AT_ONCE).reshape(-1, _ROWS_AT_ONCE) % count
    parts = [_call(function, *(column[rows] for column in columns)) for rows in blocks]
    return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)


@eqx.filter_jit
def _call(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    return function(*jax.tree.map(jnp.asarray, arguments))


def standardising(rows: Float[np.ndarray, "row value"], axes: np.ndarray) -> Dense:
    """Return the map onto these axes, centred and of unit spread."""
    axes = axes / ((rows @ axes).std(axis=0) + 1e-9)
    return affine(axes, -rows.mean(axis=0) @ axes)


def affine(weight: np.ndarray, bias: np.ndarray) -> Dense:
    """Return a dense layer with these weights, in single precision."""
    return Dense(*jax.device_put((weight.astype(np.float32), bias.astype(np.float32))))


def squared_error(network: PyTree, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the mean squared error of a network that maps each `before` to its `after`."""
    return jnp.mean((network(jnp.asarray(pairs.before)) - pairs.after) ** 2)


def train(
    model: Trained,
    objective: Objective,
    sample: PairSplit,
    budget: Budget,
    *,
    label: str,
    seed: int,
    multiples: PyTree | None = None,
    batch: int = BATCH,
) -> Trained:
    """Descend with early stopping, and return the checkpoint that does best on held-out pairs.

    Where the pairs are too many to overfit, that is the last.
    """
    rows = np.arange(_VALIDATION_BATCHES * batch).reshape(-1, batch) % sample.held_out.size
    validation = sample.held_out.take(rows)
    keep = partial(keep_best, lambda model: _validation_loss(objective, model, validation))
    plenty = budget.steps * batch <= _HARMLESS_EPOCHS * sample.training.size
    best = descend_keeping(
        model,
        objective,
        ShardedBatches.rows(sample.training.size, batch, sample.training.take),
        budget,
        label=label,
        seed=seed,
        multiples=multiples,
        kept=Best(model, np.inf),
        keep=(lambda _, model, spent: Best(model, 0.0)) if plenty else keep,
    )
    if budget.steps and best.loss == np.inf:
        raise diverged(label)
    return best.model


@eqx.filter_jit
def _validation_loss(objective: Objective, model: PyTree, batches: Pairs) -> Float[Array, ""]:
    return jax.lax.map(
        lambda b: objective(model, b, jnp.ones(()), jax.random.key(0)), batches
    ).mean()
