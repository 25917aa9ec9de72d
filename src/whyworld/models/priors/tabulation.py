"""Mechanisms on many rows at once, in NumPy, so that nothing needs compiling."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from whyworld.models.priors.features import CURVES, Shape
from whyworld.models.trees import tree_map

if TYPE_CHECKING:
    from whyworld.models.priors.sparse import Mechanism

_NUDGE = 1e-6


class Table(NamedTuple):
    """A table holds what some mechanisms read in each row. Rows come last, to be gathered fast."""

    arguments: Float[np.ndarray, "feature row"]
    """Of each feature's shape."""
    held: Float[np.ndarray, "feature+1 row"]
    """The features within their bounds, and then a row of ones."""
    terms: Float[np.ndarray, "term row"]
    """What the coefficients multiply: intercepts, then features, then products."""


class Tabulation:
    """A tabulation is some mechanisms of a bank, laid end to end without their padding."""

    def __init__(self, bank: "Mechanism", chosen: Sequence[int] | np.ndarray) -> None:
        self.bank = bank = tree_map(lambda part: np.asarray(part)[np.asarray(chosen)], bank)
        count, width = bank.input_mask.shape
        live = np.nonzero(bank.features.gain)
        owners, slots = (part[np.argsort(bank.features.shape[live], stable=True)] for part in live)
        self.features = features = tree_map(lambda part: part[owners, slots], bank.features)
        self._bounds = bank.bounds[owners, :, slots].T[..., None].astype(float)
        self._shifts = features.shift[:, None].astype(float)
        edges = np.searchsorted(features.shape, range(len(Shape) + 1)).tolist()
        spans = dict(zip(Shape, (slice(*span) for span in pairwise(edges)), strict=True))
        self._curved = {s: spans[s] for s in CURVES if spans[s].stop > spans[s].start}

        kernels = features.kernels(int(features.reach.max(initial=1))) * features.gain[:, None]
        readers, lags = np.nonzero(kernels)
        taps, places = np.unique([lags, features.source[readers]], axis=1, return_inverse=True)
        self.lags, self.sources = taps
        """Of the taps, which are the cells of a history that any feature reads."""
        shape = len(owners), len(self.lags)
        self.filters = sparse.csr_array((kernels[readers, lags], (readers, places.ravel())), shape)
        """From the taps to the features' arguments."""

        self._places = np.full((count, width + 1), len(owners))
        self._places[owners, slots] = np.arange(len(owners))
        products = np.nonzero(bank.factors[..., 0] < width)
        self._factors = self._places[products[0][:, None], bank.factors[products]].T
        self._factors = self._factors[(self._factors < len(owners)).any(axis=1)]
        self.owners = np.concatenate([np.arange(count), owners, products[0]])
        """The mechanism of each term."""
        self.slots = np.concatenate([np.zeros(count, int), 1 + slots, 1 + width + products[1]])
        """Each term's place among its mechanism's coefficients."""
        self.coefficients = bank.coefficients[self.owners, self.slots].astype(float)
        self._networked = np.flatnonzero(
            sum(np.count_nonzero(part.reshape(count, -1), axis=1) for part in self._last_layer)
        ).tolist()

    @property
    def _last_layer(self) -> tuple[np.ndarray, np.ndarray]:
        last = self.bank.network.layers[-1]
        return np.asarray(last.weight), np.asarray(last.bias)

    @cached_property
    def _sums(self) -> sparse.csr_array:
        return sparse.csr_array((self.coefficients, (self.owners, np.arange(len(self.owners)))))

    def table(self, history: Float[np.ndarray, "row lag source"]) -> Table:
        """Return what the mechanisms read in these histories, whose row 0 is the present."""
        return self.table_of_taps(history.transpose(1, 2, 0)[self.lags, self.sources])

    def table_of_taps(self, taps: Float[np.ndarray, "tap row"]) -> Table:
        """Return what the mechanisms read, given the cells that `lags` and `sources` name."""
        arguments, count = self.filters @ taps + self._shifts, len(self._places)
        terms = np.empty((len(self.owners), taps.shape[1]))
        values, products = terms[count:][: len(arguments)], terms[count + len(arguments) :]
        terms[:count], values[:] = 1, arguments
        for shape, span in self._curved.items():
            values[span] = CURVES[shape](values[span])
        held = np.ones((len(values) + 1, taps.shape[1]))
        np.minimum(np.maximum(values, self._bounds[0]), self._bounds[1], out=held[:-1])
        products[:] = 1
        for factor in self._factors:
            products *= held[factor]
        return Table(arguments, held, terms)

    def network_inputs(self, table: Table, at: int) -> Float[np.ndarray, "row input"]:
        """Return what one mechanism's network reads."""
        return table.held[self._places[at, :-1]].T * self.bank.input_mask[at]

    def _network(self, table: Table, at: int) -> Float[np.ndarray, "row 2"]:
        units: Any = self.network_inputs(table, at).astype(np.float32)
        *hidden, last = self.bank.network.layers
        for layer in hidden:
            units = np.maximum(units @ layer.weight[at] + layer.bias[at], 0)
        return units @ last.weight[at] + last.bias[at]

    def equations(self, table: Table) -> Float[np.ndarray, "mechanism row"]:
        """Return the equations' share of the means."""
        return self._sums @ table.terms

    def means(self, table: Table) -> Float[np.ndarray, "mechanism row"]:
        """Return the mean of each mechanism's next value."""
        means = self.equations(table)
        for at in self._networked:
            means[at] += self.bank.unit[at] * self._network(table, at)[:, 0]
        return means

    def scales(self, table: Table) -> Float[np.ndarray, "mechanism row"]:
        """Return `Mechanism.predictive_scale` of each mechanism."""
        bank = self.bank
        excess = np.maximum(bank.scale - bank.floor, 0)[:, None].repeat(table.held.shape[1], 1)
        for at in self._networked:
            excess[at] *= np.exp(self._network(table, at)[:, 1].clip(-10, 10))
        scales = excess.astype(float) + bank.floor[:, None]
        for at, terms, leverage in self._leverages:
            whitened = leverage @ table.terms[terms].astype(np.float32)
            scales[at] *= np.sqrt((1 + np.einsum("tr,tr->r", whitened, whitened)) / 2)
        return scales

    @cached_property
    def _leverages(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Each mechanism with products, its terms, and the whitening of those."""
        found, products = [], self.bank.coefficients[:, self._places.shape[1] :]
        for at in np.flatnonzero(products.any(axis=1)).tolist():
            own = np.flatnonzero(self.owners == at)
            leverage = self.bank.leverage[at][:, self.slots[own]]
            found.append((at, own, leverage[leverage.any(axis=1)]))
        return found

    def basis(self, table: Table, at: int) -> Float[np.ndarray, "row basis"]:
        """Return what one mechanism's coefficients multiply, and last its network's share."""
        basis = np.zeros((self.bank.coefficients.shape[1] + 1, table.held.shape[1]))
        basis[self.slots[self.owners == at]] = table.terms[self.owners == at]
        if at in self._networked:
            basis[-1] = self.bank.unit[at] * self._network(table, at)[:, 0]
        return basis.T

    def gradients(self, table: Table) -> Float[np.ndarray, "feature row"]:
        """Return the slope of each feature's mechanism by that feature's argument."""
        count, (arguments, held, terms) = len(self._places), table
        lines, weights = np.split(self.coefficients[count:, None], [len(arguments)])
        through_held, factors = np.zeros(held.shape), held[self._factors]
        for place, scatter in enumerate(self._scatters):
            through_held += scatter @ (weights * np.delete(factors, place, axis=0).prod(axis=0))
        for at in self._networked:
            through_held[self._places[at, :-1]] += self._network_slopes(table, at)
        is_inside = held[:-1] == terms[count:][: len(arguments)]
        gradients = lines + is_inside * through_held[:-1]
        for shape, span in self._curved.items():
            curve, x = CURVES[shape], arguments[span]
            gradients[span] *= (curve(x + _NUDGE) - curve(x - _NUDGE)) / (2 * _NUDGE)
        return gradients

    @cached_property
    def _scatters(self) -> list[sparse.csr_array]:
        count = self._factors.shape[1]
        shape = len(self._shifts) + 1, count
        return [
            sparse.csr_array((np.ones(count), (factor, np.arange(count))), shape)
            for factor in self._factors
        ]

    def _network_slopes(self, table: Table, at: int) -> Float[np.ndarray, "input row"]:
        units: Any = self.network_inputs(table, at)
        (*hidden, last), masks = self.bank.network.layers, []
        for layer in hidden:
            units = np.maximum(units @ layer.weight[at] + layer.bias[at], 0)
            masks.append(units > 0)
        slopes: Any = self.bank.unit[at] * last.weight[at, :, 0]
        for layer, mask in zip(hidden[::-1], masks[::-1], strict=True):
            slopes = (slopes * mask) @ layer.weight[at].T
        return np.transpose(slopes * self.bank.input_mask[at])

    @property
    def feature_owners(self) -> Int[np.ndarray, " feature"]:
        """The mechanism of each feature."""
        return self.owners[len(self._places) :][: len(self._shifts)]

    def slopes(
        self, history: Float[np.ndarray, "row lag source"]
    ) -> Float[np.ndarray, "row mechanism lag source"]:
        """Return the Jacobian of each mechanism's mean."""
        gradients, filters = self.gradients(self.table(history)), self.filters.tocoo()
        slopes = np.zeros((len(self._places), *history.shape[1:], len(history)))
        cells = self.feature_owners[filters.row], self.lags[filters.col], self.sources[filters.col]
        np.add.at(slopes, cells, gradients[filters.row] * filters.data[:, None])
        return np.moveaxis(slopes, -1, 0)
