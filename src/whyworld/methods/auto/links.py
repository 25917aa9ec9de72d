"""Effects that are faster than the sampling, and so show within one row."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.controls import common_factors
from whyworld.methods.auto.discovery.transitions import coarseness, transitions
from whyworld.models.trees import Part
from whyworld.stats.selection import Moments, SubsetFit, stepwise
from whyworld.stats.significance import surprisal

_ROWS = 20_000
_CELLS = 8_000_000
_LAGS = 3
_FEWEST_ROWS = 60
_TOLERANCE = 0.02
_LEAST_GAIN = 0.01
_MOST_TERMS = 16
_STRONG = 0.3
_SURE = 4.0
_CLEAR_JUMPS = 1.5
_BLOCKS = 10


class Links(Part):
    """Links are effects within a row, indexed [effect, cause] over variables and then actions."""

    correlations: Float[np.ndarray, "source source"]
    """Of what the past leaves open in two columns, and 0 where they are not linked. Symmetric."""
    slopes: Float[np.ndarray, "source source"]
    """Not 0 only where the direction could be told."""
    confidence: Float[np.ndarray, "source source"]
    """The share of blocks of time that show at least half of that correlation."""
    echoes: Bool[np.ndarray, "source source"]
    """Lagged edges that forecast well only because they predict a cause in the same row."""
    surprisal: Float[np.ndarray, "source source"] | None = None
    """Minus the log p-value of each pair's link, given the past and the rest of the row."""

    @classmethod
    def none(cls, sources: int) -> "Links":
        """Return no links among so many sources."""
        square = np.zeros((sources, sources))
        return cls(square, square.copy(), square.copy(), square > 0, square.copy())

    def undirected(self) -> Bool[np.ndarray, "source source"]:
        """Flag the linked pairs whose direction could not be told."""
        return (self.correlations != 0) & (self.slopes == 0) & (self.slopes.T == 0)


class _LinearFit(NamedTuple):
    weights: Float[np.ndarray, " column"]
    cost: float
    """Nats a row, with a price on each term."""


class _LaggedCovariance(NamedTuple):
    """The covariance of every source now, then a row ago, and so on."""

    covariance: Float[np.ndarray, "column column"]
    price: float

    @property
    def sources(self) -> int:
        return len(self.covariance) // (_LAGS + 1)

    def line(self, target: int, same_row: Sequence[int] = ()) -> _LinearFit:
        """Return the stepwise regression of a source on the past and on these sources."""
        offered = np.r_[np.array(same_row, int), self.sources : len(self.covariance)]
        last_value = [target + self.sources]
        # From two starts, since a stepwise search can settle on a stand-in.
        lines = [
            self._stepwise(target, offered, start) for start in ([], last_value + list(same_row))
        ]
        return min(lines, key=lambda line: line.cost)

    def _stepwise(self, target: int, offered: np.ndarray, start: list[int]) -> _LinearFit:
        covariance = self.covariance
        moments = Moments.of_gram(covariance, covariance[target], covariance[target, target])

        def error_of(fit: SubsetFit) -> float:
            # Rounding can take an exact fit below zero.
            return max(fit.error, 1e-14 * moments.total + 1e-300)

        def add_or_drop(fit: SubsetFit) -> int | None:
            gains = -np.log1p(-np.minimum(fit.gains[offered] / error_of(fit), 1 - 1e-9)) / 2
            if gains.max() >= self.price and len(fit.chosen) < _MOST_TERMS:
                return int(offered[gains.argmax()])
            losses = np.log1p(fit.losses / error_of(fit)) / 2
            return fit.chosen[losses.argmin()] if (losses < self.price).any() else None

        fit = stepwise(moments, add_or_drop, start=start, steps=2 * _MOST_TERMS - 1)
        weights = np.zeros(len(covariance))
        weights[fit.chosen] = fit.coefficients
        return _LinearFit(weights, np.log(error_of(fit)) / 2 + self.price * len(fit.chosen))

    def lagged(self, line: _LinearFit) -> Bool[np.ndarray, " source"]:
        return np.count_nonzero(line.weights.reshape(-1, self.sources)[1:], axis=0) > 0


def find_links(
    series: Sequence[Series],
    edges: Bool[np.ndarray, "latent source"],
    knowledge: Knowledge,
    clock: int,
) -> Links:
    """Find the columns whose innovations are correlated, and which way each link points.

    The direction is the one that needs fewer terms: a cause in the same row makes its own past
    needless, and an effect does not.
    """
    latents, sources = edges.shape
    joint = [Series(np.hstack(episode[:2]), episode.actions[:, :0], 0) for episode in series]
    steps = transitions(joint, 1, _LAGS, min(_ROWS, _CELLS // (sources * _LAGS)))
    links, rows = Links.none(sources), len(steps)
    if rows < _FEWEST_ROWS or sources < 2:
        return links
    # A slow column's jumps hold all that happened since its last sample.
    is_slow = np.pad(steps.intervals[:latents] > 1, (0, sources - latents))
    knowledge = knowledge._replace(forbidden=knowledge.forbidden | is_slow | is_slow[:, None])
    values = np.hstack([steps.outcomes, steps.history.reshape(rows, -1)])
    covariance = np.cov(values.T)
    moves = np.std(steps.outcomes - steps.history[:, 0], axis=0)
    noise = (_TOLERANCE * moves) ** 2 + (0.1 * coarseness(joint).error) ** 2 + 1e-10
    covariance += np.diag(np.tile(noise, _LAGS + 1))
    table = _LaggedCovariance(covariance, max(_LEAST_GAIN, 0.75 * np.log(rows * sources**2) / rows))

    plain = [table.line(source) for source in range(sources)]
    innovations = np.eye(sources, len(covariance)) - [line.weights for line in plain]
    together = _normalised(innovations @ covariance @ innovations.T)
    direct = -_normalised(np.linalg.inv(together + 0.02 * np.eye(sources)))
    values -= values.mean(axis=0)
    left = values @ innovations.T
    blocks = np.array_split(left, _BLOCKS)
    local = np.array([_normalised(b.T @ b + 1e-18 * np.eye(sources)) for b in blocks])
    links.confidence[:] = np.mean(local * together > together**2 / 2, axis=0)
    # Under a common factor, what is left in a row is far likelier more of its kind than a link.
    if links.surprisal is not None and not common_factors(left[:, :latents]).size:
        shrunk = _normalised(np.linalg.inv(together + np.sqrt(sources / rows) * np.eye(sources)))
        least = np.minimum(together**2, np.maximum(direct**2, shrunk**2)).clip(max=1 - 1e-9)
        links.surprisal[:] = surprisal(-rows * np.log1p(-least), 1.0) * ~knowledge.forbidden
    chance = _SURE / np.sqrt(rows)
    strong = np.minimum(np.abs(together), np.abs(direct)) > max(_STRONG, chance)
    known = np.pad(edges, ((0, sources - latents), (0, 0)))
    suspect = (known | known.T) & (np.abs(together) > 0.75 * chance)

    for first, other in np.argwhere(np.triu(strong | suspect, 1)).tolist():
        pairs = [pair for pair in ((first, other), (other, first)) if not knowledge.forbidden[pair]]
        pairs = [pair for pair in pairs if knowledge.required[pair]] or pairs
        lines = {(effect, cause): table.line(effect, [cause]) for effect, cause in pairs}
        gains = {pair: plain[pair[0]].cost - line.cost for pair, line in lines.items()}
        if not gains:
            continue
        if len(gains) == 2 and first < latents <= other:
            gains[first, other] += _lead_of_action(left[:, other], left[:, first], table.price)
        effect, cause = best = max(gains, key=gains.__getitem__)
        lead = gains.pop(best) - max(gains.values(), default=0)
        line = lines[best]
        least = max(_SURE / rows, table.price / 10, _lead_by_chance(values, left, lines))
        is_directed = lead > least and line.weights[cause] != 0
        whole = not table.lagged(line)[cause]
        if not strong[best] and not (is_directed and whole and known[best]):
            continue
        links.correlations[first, other] = links.correlations[other, first] = together[best]
        # With its own past needed too, the cause may as well be a second view of a hidden one.
        if is_directed and (whole or lead > table.price / 2):
            links.slopes[best] = line.weights[cause]

    for effect in np.flatnonzero(links.slopes[:latents].any(axis=1)).tolist():
        causes = np.flatnonzero(links.slopes[effect])
        predictive = np.any([table.lagged(plain[cause]) for cause in causes], axis=0)
        predictive[effect] = False
        # On a coarser clock, single frames are too noisy to rule out anything but the cause.
        tested = table.lagged(plain[effect]) & predictive & (clock == 1)
        tested[causes] = True
        needed = table.lagged(table.line(effect, causes.tolist()))
        links.echoes[effect] = edges[effect] & tested & ~needed & ~knowledge.required[effect]
    return links


def _lead_by_chance(
    values: Float[np.ndarray, "row column"],
    innovations: Float[np.ndarray, "row source"],
    lines: Mapping[tuple[int, int], _LinearFit],
) -> float:
    """Return the lead of one direction over the other that chance allows (Vuong's test)."""
    if len(lines) < 2:
        return 0.0
    costs = []
    for (effect, cause), line in lines.items():
        squares = np.square([innovations[:, cause], values[:, effect] - values @ line.weights])
        costs.append(np.sum(squares.T / (squares.mean(axis=1) + 1e-18), axis=1) / 2)
    return _SURE * float(np.std(costs[0] - costs[1])) / np.sqrt(len(values))


def _lead_of_action(
    action: Float[np.ndarray, " row"], variable: Float[np.ndarray, " row"], price: float
) -> float:
    """Return the nats a row in favour of the action as the cause (a pairwise LiNGAM test).

    Commands jump, and only the right direction keeps the jumps apart from the noise. If none shows,
    feedback is the likelier.
    """

    def cost(cause: np.ndarray, effect: np.ndarray) -> float:
        rest = effect - cause * (cause @ effect) / (cause @ cause + 1e-18)
        return float(np.log(np.abs(cause).mean() * np.abs(rest).mean() + 1e-18))

    lead = cost(variable, action) - cost(action, variable)
    return lead if abs(lead) > _CLEAR_JUMPS / np.sqrt(len(action)) else -price / 2


def _normalised(covariance: Float[np.ndarray, "source source"]) -> np.ndarray:
    spread = np.sqrt(np.diag(covariance))
    return covariance / spread / spread[:, None]
