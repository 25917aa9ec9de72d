"""One variable's next value as a short sum of products, with coefficients per environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float

from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.models.priors.features import Feature, is_differenced
from whyworld.stats.regression import Fit, cost, robust_fit, solve

Term = tuple[Feature, ...]
"""A product of features, sorted. The empty product is the intercept."""

# In nats a step: earlier steps may explain a tenth of the errors' variance.
_MOST_MEMORY = 0.05


def columns(steps: Transitions, terms: Sequence[Term]) -> Float[np.ndarray, "row term"]:
    """Return the design matrix of these terms."""
    features = sorted({feature for term in terms for feature in term})
    readings = dict(zip(features, steps.read(features).T, strict=True))
    result = np.empty((len(terms), len(steps)))
    for column, term in zip(result, terms, strict=True):
        first, second, *others = [readings[feature] for feature in term] + [1] * (2 - len(term))
        np.multiply(first, second, out=column)
        for other in others:
            column *= other
    if steps.controls is not None:
        varying = [bool(term) for term in terms]
        result[varying] = steps.controls(result[varying].T).T
    return result.T


@dataclass(frozen=True, eq=False)
class Equation:
    """An equation is a robust regression of one variable's next value on some terms."""

    steps: Transitions
    latent: int
    terms: tuple[Term, ...]
    floor: float
    """Errors below this are not worth explaining."""

    @cached_property
    def target(self) -> Float[np.ndarray, " row"]:
        """The variable's next value in each row."""
        return self.steps.controlled(self.steps.outcomes[:, self.latent, None])[:, 0]

    @property
    def sources(self) -> set[int]:
        """The variables and actions that some term reads."""
        return {feature.source for term in self.terms for feature in term}

    @property
    def lags(self) -> dict[int, int]:
        """The lag of each source's most recent reading."""
        features = sorted((f for term in self.terms for f in term), reverse=True)
        return {feature.source: feature.lag for feature in features}

    def delay(self, source: int) -> int:
        """Return the steps before a source acts.

        Its change can cancel its latest reading for an older one.
        """
        lag = self.lags.get(source, 0)
        weights = dict(zip(self.terms, self.fits[0].coefficients, strict=True))
        change = self.steps.change(source, lag)
        older = -weights.get((change,), 0) * change.gain
        latest = weights.get((Feature(source, lag),), 0) - older
        return lag + bool(source != self.latent and abs(latest) < 0.3 * abs(older))

    def reads(self, source: int) -> Bool[np.ndarray, " term"]:
        """Flag the terms that read this source."""
        return np.array([any(f.source == source for f in term) for term in self.terms])

    @cached_property
    def inputs(self) -> Float[np.ndarray, "row term"]:
        """The design matrix."""
        return columns(self.steps, self.terms)

    @cached_property
    def fits(self) -> list[Fit]:
        """The fit of each environment."""
        return [self.fit(rows) for rows in self.steps.groups]

    @cached_property
    def cost(self) -> float:
        """The negative log likelihood, in nats per step."""
        return sum(cost(fit.residuals, fit.scale).sum() for fit in self.fits) / len(self.steps)

    @cached_property
    def is_markov(self) -> bool:
        """Whether the present says all: no change is needed, and the errors are white."""
        recalls = [any(is_differenced(f.shape) for f in term) for term in self.terms]
        plain = self.without(np.array(recalls)) if any(recalls) else self
        errors = np.concatenate([fit.residuals for fit in plain.fits])
        follows = np.flatnonzero(np.diff(self.steps.frame) == 1)
        earlier, later = errors[follows], errors[follows + 1]
        is_white = (earlier @ later) ** 2 < 2 * _MOST_MEMORY * (later @ later) ** 2
        return bool(is_white and plain.cost - self.cost < _MOST_MEMORY)

    def fit(self, rows: slice | Bool[np.ndarray, " row"]) -> Fit:
        """Return the Student-t fit to these rows."""
        return robust_fit(self.inputs[rows], self.target[rows], self.floor)

    def with_terms(self, terms: Sequence[Term]) -> "Equation":
        """Return an equation of the same variable with other terms."""
        return Equation(self.steps, self.latent, tuple(terms), self.floor)

    def on(self, steps: Transitions) -> "Equation":
        """Return the same terms on other rows, or under other controls."""
        return Equation(steps, self.latent, self.terms, self.floor)

    def without(self, dropped: Bool[np.ndarray, " term"]) -> "Equation":
        """Return the equation without the flagged terms."""
        return self.with_terms(list(compress(self.terms, ~dropped)))

    def gains_in_sample(self) -> Float[np.ndarray, " term"]:
        """Return the nats a step that each term adds to the others, on the fitted rows."""
        total = np.zeros(len(self.terms))
        for rows, fit in zip(self.steps.groups, self.fits, strict=True):
            gram = (self.inputs[rows].T * fit.weights) @ self.inputs[rows]
            spread = np.diag(solve(gram, np.eye(len(gram))))
            share = fit.coefficients**2 / spread / (fit.scale**2 * len(fit.weights))
            total += len(fit.weights) * np.log1p(share) / 2
        return total / len(self.steps)
