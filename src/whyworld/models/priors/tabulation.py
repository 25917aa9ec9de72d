"""A mechanism on many rows at once, on the host, where no new size needs compiling."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from whyworld.models.priors.sparse import Mechanism

_NUDGE = 1e-6


class Tabulation(NamedTuple):
    """A tabulation is one mechanism's inputs on many rows, as NumPy arrays."""

    mechanism: Mechanism
    terms: Float[np.ndarray, "row 1+feature+product"]
    """What the coefficients multiply."""
    network_inputs: Float[np.ndarray, "row feature"]
    """What the network reads."""

    @classmethod
    def of(cls, bank: Mechanism, index: int, history: Float[np.ndarray, "row lag source"]) -> Self:
        """Return the tabulation of one mechanism of a bank on these histories."""
        mechanism = jax.tree.map(lambda part: np.asarray(part)[index], bank)
        readings, ones = mechanism.features(history), np.ones((len(history), 1))
        held = np.clip(readings, *mechanism.bounds)
        factors = np.hstack([held, ones])
        products = np.prod([factors[:, factor] for factor in mechanism.factors.T], axis=0)
        return cls(mechanism, np.hstack([ones, readings, products]), held * mechanism.input_mask)

    def equation(self) -> Float[np.ndarray, " row"]:
        """Return the equation's share of the mean."""
        return self.terms @ np.asarray(self.mechanism.coefficients)

    def correction(self) -> Float[np.ndarray, " row"]:
        """Return the network's share of the mean."""
        *hidden, last = self.mechanism.network.layers
        if not last.weight.any():
            return np.full(len(self.network_inputs), self.mechanism.unit * last.bias[0])
        units: Any = self.network_inputs
        for layer in hidden:
            units = np.maximum(layer(units), 0)
        return np.asarray(self.mechanism.unit * last(units)[:, 0])

    def basis(self) -> Float[np.ndarray, "row 1+feature+product+1"]:
        """Return `Mechanism.basis` for each row."""
        return np.column_stack([self.terms, self.correction()])


def bank_bases(
    bank: Mechanism, history: Float[np.ndarray, "row lag source"]
) -> Float[np.ndarray, "bank row basis"]:
    """Return the basis of every mechanism of a bank on these histories."""
    bases = [Tabulation.of(bank, index, history).basis() for index in range(len(bank.scale))]
    return np.array(bases)


def slopes_of(
    bank: Mechanism, index: int, history: Float[np.ndarray, "row lag source"]
) -> Float[np.ndarray, "row lag source"]:
    """Return the Jacobian of one mechanism's mean, by finite differences in double precision."""
    mechanism = jax.tree.map(lambda part: np.asarray(part)[index, None], bank)
    read, sources = np.unique(mechanism.features.source, return_inverse=True)
    narrow = eqx.tree_at(lambda tree: tree.features.source, mechanism, sources)
    past = history[..., read]
    nudges = _NUDGE * np.eye(past[0].size + 1, past[0].size).reshape(-1, 1, *past.shape[1:])
    table = Tabulation.of(narrow, 0, np.concatenate(past + nudges))
    means = (table.equation() + table.correction()).reshape(-1, len(past))
    slopes = np.zeros(history.shape)
    slopes[..., read] = (means[:-1] - means[-1]).T.reshape(past.shape) / _NUDGE
    return slopes
