"""Polynomial NARX models of one input and one output, tuned by the error of a free run."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float, Int
from numpy.lib.stride_tricks import sliding_window_view

Signal = Float[np.ndarray, " time"]
Simulator = Callable[[Signal, Float[np.ndarray, " given"]], Signal]
"""It takes all the input and the first outputs, and returns the outputs that follow them."""
_Terms = Int[np.ndarray, "term factor"]
"""Each term is a product of places in a row of regressors, whose first entry is 1."""

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 32, 48)
# Products reach this many lags at most: 4 already give 220 cubic terms.
_CROSSED_ORDERS = (1, 2, 3, 4)
_PENALTIES = np.array([0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
_TUNING_SHARE = 0.25


def tuned_narx(inputs: Signal, outputs: Signal, degree: int, most_lags: int) -> Simulator:
    """Return the model whose lags and penalty best simulate the last quarter, refitted on all.

    Of degree 1, this is a linear ARX model. The input of the same row is a regressor too.
    """
    centres, spreads = (inputs.mean(), outputs.mean()), (inputs.std(), outputs.std())
    u, y = (inputs - centres[0]) / spreads[0], (outputs - centres[1]) / spreads[1]
    cut = round((1 - _TUNING_SHARE) * len(y))
    forms = [
        (order, _terms(order, crossed, degree))
        for order in _ORDERS
        for crossed in (_CROSSED_ORDERS if degree > 1 else (0,))
        if crossed <= order <= most_lags
    ]

    def errors(order: int, terms: _Terms) -> Float[np.ndarray, " penalty"]:
        weights = _fit(u[:cut], y[:cut], order, terms, _PENALTIES)
        paths = _free_run(weights, order, terms, u[cut - order :], y[cut - order : cut])
        with np.errstate(over="ignore"):
            return ((paths - y[cut:]) ** 2).mean(axis=1)

    table = np.array([errors(*form) for form in forms])
    best, penalty = np.unravel_index(table.argmin(), table.shape)
    order, terms = forms[best]
    weights = _fit(u, y, order, terms, _PENALTIES[[penalty]])

    def simulate(pushes: Signal, given: Float[np.ndarray, " given"]) -> Signal:
        drive = (pushes[len(given) - order :] - centres[0]) / spreads[0]
        path = _free_run(weights, order, terms, drive, (given[-order:] - centres[1]) / spreads[1])
        return centres[1] + spreads[1] * path[0]

    return simulate


def _terms(order: int, crossed: int, degree: int) -> _Terms:
    """The regressors are 1, `order` outputs and `order` + 1 inputs, each with the latest last."""
    width = 2 * order + 2
    recent: Sequence[int] = [
        0,
        *range(order + 1 - crossed, order + 1),
        *range(width - crossed - 1, width),
    ]
    linear = {(*[0] * (degree - 1), place) for place in range(width)}
    return np.array(sorted(linear | set(combinations_with_replacement(recent, degree))))


def _fit(
    u: Signal, y: Signal, order: int, terms: _Terms, penalties: Float[np.ndarray, " penalty"]
) -> Float[np.ndarray, "penalty term"]:
    """The target is the output's change, so that a penalty shrinks towards persistence."""
    past, pushes = sliding_window_view(y[:-1], order), sliding_window_view(u, order + 1)
    regressors = np.hstack([np.ones((len(past), 1)), past, pushes])
    design = np.ones((len(past), len(terms)))
    for factor in terms.T:
        design *= regressors[:, factor]
    # The lags of a smooth signal are too nearly collinear for the normal equations.
    table = np.column_stack([design, np.diff(y)[order - 1 :]])
    triangle = np.asarray(np.linalg.qr(table, mode="r"))
    left, values, right = np.linalg.svd(triangle[:, :-1], full_matrices=False)
    floor = (np.finfo(float).eps * len(terms) * values[0]) ** 2
    gains = values / (values**2 + floor + len(past) * penalties[:, None])
    return (gains * (left.T @ triangle[:, -1])) @ right


def _free_run(
    weights: Float[np.ndarray, "model term"],
    order: int,
    terms: _Terms,
    u: Signal,
    start: Float[np.ndarray, " order"],
) -> Float[np.ndarray, "model time-order"]:
    """A run that blows up is infinite from there on."""
    paths = np.empty((len(u), len(weights)))
    paths[:order] = start[:, None]
    regressors, factors = np.ones((2 * order + 2, len(weights))), terms.T.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for row in range(order, len(u)):
            regressors[1 : order + 1] = paths[row - order : row]
            regressors[order + 1 :] = u[row - order : row + 1, None]
            values = regressors.take(factors, axis=0).prod(axis=0)
            paths[row] = paths[row - 1] + np.einsum("tm,mt->m", values, weights)
    return np.where(np.isfinite(paths), paths, np.inf)[order:].T
