"""Growing an equation by orthogonal least squares, over products made as they are needed."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation, Term, columns
from whyworld.models.priors.features import Feature

MOST_FACTORS = 4
_MOST_CELLS = 30_000_000
_DISCOUNT_PER_FACTOR = 0.85
_SMALLEST_GAIN = 0.002


class _OrthogonalPool:
    """Candidate terms, and how much of each is orthogonal to the chosen ones.

    This works on rows, since the Gram matrix of nearly collinear products would lose too many
    digits.
    """

    def __init__(self, equation: Equation, room: int) -> None:
        self.steps = steps = equation.steps
        self.root = np.sqrt(np.concatenate([fit.weights for fit in equation.fits]))
        self.sizes = np.array([rows.stop - rows.start for rows in steps.groups])
        self.floors = self.sizes * equation.floor**2
        self.residual = equation.target * self.root
        self.basis = np.zeros((room, len(steps)))
        self.rank = 0
        self.terms: list[Term] = []
        self.table = np.zeros((max(_MOST_CELLS // len(steps), 200), len(steps)), np.float32)
        self.energy = np.zeros((len(self.table), len(self.sizes)))
        self.novelty = self.energy.copy()
        self.known = set(equation.terms)
        for column in equation.inputs.T:
            self.accept(column)

    def offer(self, terms: Sequence[Term]) -> None:
        first = len(self.terms)
        fresh = [term for term in dict.fromkeys(terms) if term not in self.known]
        fresh = fresh[: len(self.table) - first]
        if not fresh:
            return
        self.known.update(fresh)
        self.terms += fresh
        new = slice(first, len(self.terms))
        np.multiply(columns(self.steps, fresh).T, self.root, out=self.table[new])
        for group, rows in enumerate(self.steps.groups):
            part = self.table[new, rows]
            self.energy[new, group] = np.einsum("tr,tr->t", part, part)
            known = part @ self.basis[: self.rank, rows].T.astype(np.float32)
            self.novelty[new, group] = self.energy[new, group] - np.sum(known**2, axis=1)

    def accept(self, column: Float[np.ndarray, " row"]) -> None:
        count, column = len(self.terms), column * self.root
        for group, rows in enumerate(self.steps.groups):
            basis, part = self.basis[: self.rank, rows], column[rows]
            fresh = part - basis @ part @ basis
            if fresh @ fresh > 1e-9 * (part @ part) + 1e-12:
                self.basis[self.rank, rows] = unit = fresh / np.linalg.norm(fresh)
                self.residual[rows] -= unit * (unit @ self.residual[rows])
                self.novelty[:count, group] -= (self.table[:count, rows] @ np.float32(unit)) ** 2
        self.rank += 1

    def gains(self) -> Float[np.ndarray, " candidate"]:
        """Return the nats a step that each candidate would gain."""
        count, total = len(self.terms), np.zeros(len(self.terms))
        for group, rows in enumerate(self.steps.groups):
            residual = self.residual[rows]
            left = residual @ residual
            # Single precision cannot tell a smaller remainder from none.
            novelty = np.maximum(self.novelty[:count, group], 1e-4 * self.energy[:count, group])
            explained = (self.table[:count, rows] @ np.float32(residual)) ** 2 / (novelty + 1e-12)
            share = np.minimum(explained, left) / (left + self.floors[group])
            total -= self.sizes[group] * np.log1p(-share) / 2
        return total / self.sizes.sum()


def smallest_gain(equation: Equation, candidates: int) -> float:
    """Return the complexity penalty: what the best of so many candidates gains by chance."""
    independent = len(equation.steps) * equation.steps.independent
    return max(
        (len(equation.fits) + 1.5 * np.log(candidates + 1) + 1) / independent, _SMALLEST_GAIN
    )


def grow(
    equation: Equation,
    seeds: Sequence[Term],
    factors: Sequence[Feature],
    *,
    most: int,
    entry: float,
) -> Equation:
    """Add terms from `seeds`, and products of chosen terms with the `factors` of parents.

    A term that brings in a new parent must gain `entry` nats a step more than others.
    """
    terms, parents = list(equation.terms), equation.sources
    pool = _OrthogonalPool(equation, max(most, len(terms)))
    pool.offer(seeds)
    while len(terms) < most:
        usable = [feature for feature in factors if feature.source in parents]
        short = [term for term in terms if len(term) < MOST_FACTORS]
        pool.offer([tuple(sorted((*term, feature))) for term in short for feature in usable])
        if not pool.terms:
            break
        sizes = np.array([len(term) - 1 for term in pool.terms])
        strangers = [len({feature.source for feature in term} - parents) for term in pool.terms]
        scores = pool.gains() * _DISCOUNT_PER_FACTOR**sizes - entry * np.array(strangers)
        best = pool.terms[int(scores.argmax())]
        if scores.max() < smallest_gain(equation, len(pool.terms)) or best in terms:
            break
        terms.append(best)
        parents |= {feature.source for feature in best}
        pool.accept(columns(equation.steps, [best])[:, 0])
    return equation if len(terms) == len(equation.terms) else equation.with_terms(terms)
