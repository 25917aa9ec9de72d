"""Which tests each mechanism gets, and what each of them reads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.residuals import Test
from whyworld.diagnosis.signals import History, Term
from whyworld.stats.regression import least_squares
from whyworld.stats.selection import forward_selection

# A few inputs keep a test alive when other columns go missing, and keep its blame narrow.
_MOST_INPUTS = 8
_LEAST_GAIN = 0.05
_LEAST_EXPLAINED = 0.5
_MOST_PARENTS = 10
_MOST_CANDIDATES = 96
_SELECTION_ROWS = 6000
_WIDEST_STEPS = 64
# A moving mean uses up the start of each run, of which it may take this share.
_WARM_UP = 1 / 8
_MOST_MISSING = 0.25
# A counter only falls when it wraps or is reset.
_MOST_FALLS = 0.01
# So many moves all go one way by chance about once in 500 times.
_FEWEST_COUNTS = 10


class Wiring(NamedTuple):
    """What a model says of who reads whom. An action's row is that of its controller."""

    parents: Float[np.ndarray, "source source"]
    """The probability of each edge, indexed [effect, cause]."""
    lags: Int[np.ndarray, "source source"]
    """In frames."""
    gains: Float[np.ndarray, "source source"]
    """What a lasting shift of a cause adds to one step, or NaN where the model cannot say."""
    same_row: Bool[np.ndarray, "variable source"]
    twins: Bool[np.ndarray, "variable variable"]
    held: dict[int, int]
    """For each action under feedback, the variable that it answers most."""
    periods: Float[np.ndarray, " source"]
    zeros: Float[np.ndarray, " source"]
    clock: int


class Design(NamedTuple):
    """A design is a test that has yet to be fitted."""

    test: str
    subject: int
    target: Term
    features: Sequence[Term]


def designs(history: History, folds: Int[np.ndarray, " time"], wiring: Wiring) -> Iterator[Design]:
    """Yield the tests that this normal data supports, with each mechanism's own test first."""
    values, age = history.signals.values, history.signals.age
    variables, clock = len(wiring.same_row), wiring.clock
    counters = _counters(history) | (wiring.periods > 0)
    counters[variables:] = False
    moving = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values)).tolist()
    widest = min(_WIDEST_STEPS * clock, _WARM_UP * 2 * np.mean(age + 1))
    widths = [1, *(w for w in (2 ** np.arange(1, 16)).tolist() if clock / 2 <= w <= widest)]

    def signal(source: int, width: int = 1, lag: int = 0) -> Term:
        return Term(source, lag, width, bool(counters[source]))

    select = _Selector(history, folds)
    free = [source for source in moving if source >= variables and source not in wiring.held]
    steps = scipy.sparse.csgraph.shortest_path(wiring.parents > 0.5, unweighted=True)
    is_commanded = np.isfinite(steps[:, free]).any(axis=1)
    for variable in range(variables):
        target, parents = signal(variable), _parents(wiring, variable)
        if wiring.periods[variable] or not counters[variable]:
            features = _mechanism_inputs(wiring, variable, clock)
            yield Design(Test.ONE_STEP, variable, Term(variable, 0, clock), features)
        # Nothing in the plant moves a command but a controller, so any may be a missed cause.
        causes = {*parents, *np.flatnonzero(wiring.same_row[variable]).tolist()}
        causes = sorted(causes | {source for source in moving if source >= variables})
        offered = [signal(source, width) for source in causes for width in widths]
        lagged = [(source, int(wiring.lags[variable, source])) for source in parents]
        offered += [signal(source, width, lag) for source, lag in lagged for width in widths]
        inputs = select(target, offered)
        # With no command to take the system elsewhere, a static law that leaves most of a level
        # open excuses more than it explains.
        is_steered = is_commanded[[variable, *(term.source for term in inputs)]].any()
        if not is_steered and select.explained(target, inputs) < _LEAST_EXPLAINED:
            inputs = []
        yield Design(Test.LEVEL, variable, target, inputs)
        if peers := select(target, [signal(source) for source in moving if source != variable]):
            yield Design(Test.SAME_ROW, variable, target, peers)
    for action, variable in wiring.held.items():
        target = signal(action, widths[-1])
        chosen = select(target, [signal(other, widths[-1]) for other in moving if other != action])
        # Of the variables that its controller reads, the one that it follows in the long run.
        read = np.flatnonzero(wiring.parents[action, :variables] > 0.5)
        variable = next((feature.source for feature in chosen if feature.source in read), variable)
        held = signal(variable, widths[-1])
        yield Design(Test.COMMAND, variable, target, list(dict.fromkeys([*chosen, held])))
        yield Design(Test.CONTROLLER, action, Term(action), _mechanism_inputs(wiring, action, 1))


def _counters(history: History) -> Bool[np.ndarray, " source"]:
    """Flag the sources that move one way only, and so must be judged by their increments."""
    steps = np.diff(history.signals.values, axis=0)[history.signals.age[1:] > 0]
    rises, falls = np.sum(steps > 0, axis=0), np.sum(steps < 0, axis=0)
    fewer, more = np.minimum(rises, falls), np.maximum(rises, falls)
    return (fewer <= _MOST_FALLS * more) & (more >= _FEWEST_COUNTS)


def _parents(wiring: Wiring, effect: int) -> list[int]:
    # Where there are too many, actions come first: their effects are asked about most.
    order = np.argsort(wiring.parents[effect], kind="stable")[::-1].tolist()
    likely = [cause for cause in order if cause != effect and wiring.parents[effect, cause] > 0.5]
    return likely[:_MOST_PARENTS]


def _mechanism_inputs(wiring: Wiring, effect: int, step: int) -> list[Term]:
    """Return the effect's own motion, each cause within its row, and each other parent."""
    features = [Term(effect, step, step), Term(effect, step, step, True)]
    prompt = []
    if effect < len(wiring.same_row):
        # Over a coarse step, only a parent's effect within the row still is one.
        counts = (wiring.parents[effect] > 0.5) | (step == 1)
        prompt = np.flatnonzero(wiring.same_row[effect] & counts).tolist()
    for cause in prompt:
        features += [Term(cause, 0, step), *(Term(cause, n, step, True) for n in (0, step))]
    for cause in _parents(wiring, effect):
        if (lag := int(wiring.lags[effect, cause])) > 2 * step or cause not in prompt:
            features.append(Term(cause, lag, step))
    return features


class _Selector:
    """Chooses among features by forward selection, on an even sample of the frames."""

    def __init__(self, history: History, folds: Int[np.ndarray, " time"]) -> None:
        self._history, self._columns = history, dict[Term, np.ndarray]()
        # At random, lest the sample fall in step with a cycle or a slow sensor.
        self._rows = np.sort(np.random.default_rng(0).permutation(len(folds))[:_SELECTION_ROWS])
        self._folds = folds[self._rows]

    def __call__(self, target: Term, offered: Sequence[Term]) -> list[Term]:
        outcome = self._column(target)
        known = np.isfinite(outcome)
        offered = [
            feature
            for feature in dict.fromkeys(offered)
            if np.isnan(self._column(feature)[known]).sum() < _MOST_MISSING * known.sum()
        ]
        if not offered:
            return []
        inputs, outcome = np.array([*map(self._column, offered)]).T[known], outcome[known]
        inputs = np.nan_to_num(inputs - np.nanmean(inputs, axis=0))
        inputs /= inputs.std(axis=0) + 1e-12
        outcome = (outcome - outcome.mean()) / (outcome.std() + 1e-12)
        kept = np.sort(np.argsort(-np.abs(outcome @ inputs))[:_MOST_CANDIDATES])
        chosen = forward_selection(
            inputs[:, kept], outcome, self._folds[known], most=_MOST_INPUTS, least_gain=_LEAST_GAIN
        )
        return [offered[at] for at in kept[chosen]]

    def explained(self, target: Term, features: Sequence[Term]) -> float:
        """Return the share of the target's variance that a line in these features explains."""
        table = np.array([*map(self._column, (*features, target))], float).T
        table = table[np.isfinite(table).all(axis=1)]
        if not features or not len(table):
            return 0.0
        inputs, outcome = np.split(table - table.mean(axis=0), [-1], axis=1)
        fit = inputs @ least_squares(inputs, outcome)
        return float(np.sum(fit**2) / (np.sum(outcome**2) + 1e-300))

    def _column(self, feature: Term) -> Float[np.ndarray, " row"]:
        if feature not in self._columns:
            self._columns[feature] = self._history.column(feature)[self._rows].astype(np.float32)
        return self._columns[feature]
