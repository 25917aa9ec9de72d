"""The evidence that each source drives a variable, given its other parents."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation
from whyworld.models.priors.features import Feature
from whyworld.stats.regression import FREEDOM, solve
from whyworld.stats.significance import surprisal, variance_inflation

# Longer delays are the search's to find. Each lag that is tried costs the others some power.
_LAGS = 4


class Evidence(NamedTuple):
    """Evidence is a conditional Granger test of each source, robust to uneven, lasting errors."""

    surprisal: Float[np.ndarray, " source"]
    """Minus the log of the p-value."""
    gain: Float[np.ndarray, " source"]
    """In nats a step."""
    lags: np.ndarray
    """At which each source that is no parent would do best."""


def evidence(equation: Equation, *, others: bool = True) -> Evidence:
    """Test each parent by dropping its terms and, with `others`, each other source by adding it."""
    steps, sources = equation.steps, equation.steps.history.shape[-1]
    found = Evidence(np.zeros(sources), np.zeros(sources), np.zeros(sources, int))
    parts = [_Weighted.of(equation, group) for group in range(len(equation.fits))]
    for source in equation.sources:
        reads = equation.reads(source)
        gain, statistic = np.sum([part.test(part.share(reads)) for part in parts], axis=0)[:, 0]
        found.gain[source] = gain
        strength = surprisal(np.array(statistic), float(len(parts) * reads.sum()))
        found.surprisal[source] = strength - _searched(equation, source)
    strangers = [source for source in steps.varying if source not in equation.sources]
    for lag in range(min(_LAGS, steps.lags) if others and strangers else 0):
        values = steps.controlled(steps.read([Feature(source, lag) for source in strangers]))
        gain, statistic = np.sum([part.test(part.novel(values), True) for part in parts], axis=0)
        # Weighted Bonferroni, with chances of 1/2, 1/4 and so on for the lags.
        strength = surprisal(statistic, float(len(parts))) - (lag + 1) * np.log(2)
        better = (strength > found.surprisal[strangers]) | (lag == 0)
        at = np.array(strangers)[better]
        found.surprisal[at], found.gain[at], found.lags[at] = strength[better], gain[better], lag
    return found


def _searched(equation: Equation, source: int) -> float:
    """Return the log of the number of rivals from which a parent's simplest term was picked."""
    factors = min(len(term) for term in compress(equation.terms, equation.reads(source)))
    lag = equation.lags[source]
    lags = 2 ** (lag + 1) if lag < _LAGS else 2**_LAGS * equation.steps.lags
    return float(np.log(lags) + (factors - 1) * np.log(2 * len(equation.steps.varying) + 1))


class _Weighted(NamedTuple):
    """One environment's regression, with each row times the root of its robust weight."""

    equation: Equation
    rows: slice
    root: Float[np.ndarray, "row 1"]
    inputs: Float[np.ndarray, "row term"]
    residuals: Float[np.ndarray, " row"]
    coefficients: Float[np.ndarray, " term"]
    inverse: Float[np.ndarray, "term term"]

    @classmethod
    def of(cls, equation: Equation, group: int) -> "_Weighted":
        rows, fit = equation.steps.groups[group], equation.fits[group]
        root = np.sqrt(fit.weights)[:, None]
        inputs = equation.inputs[rows] * root
        inverse = solve(inputs.T @ inputs, np.eye(inputs.shape[1]))
        residuals = fit.residuals * root[:, 0]
        return cls(equation, rows, root, inputs, residuals, fit.coefficients, inverse)

    def share(self, terms: np.ndarray) -> Float[np.ndarray, "row 1"]:
        """Return the part of the fit that only these terms can give."""
        block = self.inverse[terms][:, terms]
        return self.inputs @ (self.inverse[:, terms] @ solve(block, self.coefficients[terms, None]))

    def novel(self, values: Float[np.ndarray, "step column"]) -> Float[np.ndarray, "row column"]:
        """Return the part of the residuals that each of these further columns could explain."""
        values = values[self.rows] * self.root
        least = 1e-6 * np.einsum("rc,rc->c", values, values) + 1e-12
        # Transposed, so that both sides have each column in one piece of memory.
        values -= (values.T @ self.inputs @ self.inverse @ self.inputs.T).T
        values *= self.residuals @ values / (np.einsum("rc,rc->c", values, values) + least)
        return values

    def test(
        self, shares: Float[np.ndarray, "row column"], are_new: bool = False
    ) -> Float[np.ndarray, "2 column"]:
        """Return each share's nats a step, and its chi-squared statistic."""
        steps, (rows, terms) = self.equation.steps, self.inputs.shape
        errors = self.residuals[:, None] - (shares if are_new else np.zeros_like(shares))
        explained = np.einsum("rc,rc->c", shares, shares)
        left = np.einsum("rc,rc->c", errors, errors) + rows * self.equation.floor**2
        nats = np.log1p(explained / left) / 2
        # Weights that were fitted with a term follow it, which Huber's correction allows for.
        weights = self.root**2
        slope = np.mean(weights * (2 * weights * FREEDOM / (FREEDOM + 1) - 1)) / weights.mean()
        expected = explained * left / rows * (1 if are_new else max(slope, 0.5) ** 2)
        inflation = np.maximum(variance_inflation(shares * errors, expected), 1 / steps.independent)
        freedom = max(rows * steps.freedom - terms - 1, 0)
        return np.array([nats * rows / len(steps), 2 * freedom * nats / inflation])


def misfit(equation: Equation, clock: int) -> float:
    """Return the nats a step by which an equation is more than a linear law with white noise.

    Curves, hidden states and lasting errors are only ever approximated, and any column that goes
    with what is missed will seem to help a little.
    """
    fits, lags = equation.fits, equation.lags
    errors = np.concatenate([fit.residuals * np.sqrt(fit.weights) / fit.scale for fit in fits])
    lasting = errors[clock:] @ errors[:-clock] / (errors @ errors + 1e-300)
    is_plain = [term in ((), *((Feature(s, lags[s]),) for s in lags)) for term in equation.terms]
    plain = equation.without(~np.array(is_plain))
    return float(plain.cost - equation.cost - np.log1p(-min(lasting**2, 0.99)) / 2)
