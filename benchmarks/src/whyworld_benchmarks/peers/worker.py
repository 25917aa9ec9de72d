"""A script that runs one outside peer: python worker.py PEER QUESTION.npz ANSWER.npz

It needs NumPy and that peer, and nothing of whyworld.
"""

from __future__ import annotations

import sys
import time
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

NOT_INSTALLED = 3
_LEVEL = 0.01
_SINDY_DEGREES = (1, 2, 3)
_SINDY_THRESHOLDS = (0.0, 0.01, 0.03, 0.1)
_FRAMES_PER_STEP = 5
# In standard units, from nearly dense to nearly empty.
_GRAPH_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.4)
_TUNING_SHARE = 0.25
Answer = dict[str, Any]


def mechanism_tests(
    rows: Float[np.ndarray, "row column"],
    lengths: Int[np.ndarray, " sample"],
    parents: Int[np.ndarray, "variable parent"],
) -> Answer:
    """A p-value for each of the first columns given its parents, per pair of samples."""
    test = import_module("dowhy.gcm.distribution_change").mechanism_change_test
    import_module("dowhy.gcm.util.general").set_random_seed(0)
    import_module("dowhy.gcm.config").set_default_n_jobs(1)
    samples = _split(rows, lengths)
    p_values = [
        [test(old[:, i], new[:, i], old[:, own], new[:, own]) for i, own in enumerate(parents)]
        for old, new in zip(samples[::2], samples[1::2], strict=True)
    ]
    return {"p_values": p_values}


def pcmci_links(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"], lags: int
) -> Answer:
    """PCMCI with partial correlation. The links are indexed [cause, effect]."""
    found = _pcmci(rows, lengths).run_pcmci(tau_min=1, tau_max=int(lags), alpha_level=_LEVEL)
    return {"links": (found["graph"][:, :, 1:] == "-->").any(axis=2)}


def pcmci_plus_graph(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"], lags: int
) -> Answer:
    """PCMCI+ (Runge, 2020) scores a pair by its largest partial correlation at any lag."""
    search, started = _pcmci(rows, lengths), time.process_time()
    found = search.run_pcmciplus(tau_min=0, tau_max=int(lags), pc_alpha=_LEVEL)
    # A same-row link with no direction, or with conflicting ones, is listed both ways round.
    links = np.isin(found["graph"], ("-->", "o-o", "x-x")).sum(axis=2) > 0
    return _graph(links, np.abs(found["val_matrix"]).max(axis=2), started)


def granger_graph(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"], lags: int
) -> Answer:
    """The F test of each cause's lags in a vector autoregression, whose order AIC chooses."""
    tail, started = import_module("scipy.special").fdtrc, time.process_time()
    count, episodes = rows.shape[1], _split(rows, lengths)

    def regression(order: int, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inverse Gram matrix, the weights and the residuals of rows from `first`."""
        now, *past = (
            np.concatenate([one[first - lag : max(len(one) - lag, 0)] for one in episodes])
            for lag in range(order + 1)
        )
        inputs = np.stack(past, axis=2).reshape(len(now), -1)
        inputs, now = inputs - inputs.mean(axis=0), now - now.mean(axis=0)
        inverse = np.linalg.pinv(inputs.T @ inputs, hermitian=True)
        weights = inverse @ (inputs.T @ now)
        return inverse, weights, now - inputs @ weights

    def criterion(order: int) -> float:
        """Return AIC with Hurvich and Tsai's correction, summed over the equations."""
        residuals, size = regression(order, int(lags))[2], order * count + 1
        spare = len(residuals) - size - 1
        return np.log(residuals.var(axis=0)).mean() + 2 * size / spare if spare > 0 else np.inf

    order = min(range(1, int(lags) + 1), key=criterion)
    inverse, weights, residuals = regression(order, order)
    freedom = len(residuals) - len(weights) - 1
    blocks = [slice(order * cause, order * (cause + 1)) for cause in range(count)]
    gains = [(weights[b] * np.linalg.solve(inverse[b, b], weights[b])).sum(axis=0) for b in blocks]
    statistics = np.array(gains) / order / ((residuals**2).sum(axis=0) / freedom)
    return _graph(tail(order, freedom, statistics) < _LEVEL, statistics, started)


def sindy_graph(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"], lags: int
) -> Answer:
    """SINDy (Brunton et al., 2016) links each column to the equations whose terms read it.

    The degree, the threshold and the kind of difference are those that leave the least of the last
    rows' rates unexplained. Its equations have no lags.
    """
    sindy, started = import_module("pysindy"), time.process_time()
    episodes = _split(rows, lengths)
    states = np.concatenate([one[1:-1] for one in episodes])
    forward = np.concatenate([one[2:] - one[1:-1] for one in episodes])
    central = np.concatenate([one[2:] - one[:-2] for one in episodes])
    rates = [one / one.std(axis=0) for one in (forward, central)]
    cut, count = round((1 - _TUNING_SHARE) * len(states)), rows.shape[1]

    def fitted(kind: int, degree: int, threshold: float, used: int) -> Any:
        model = sindy.SINDy(sindy.STLSQ(threshold), sindy.PolynomialLibrary(degree))
        return model.fit(states[:used], 1.0, x_dot=rates[kind][:used])

    def error(choice: tuple[int, int, float]) -> float:
        found = np.asarray(fitted(*choice, cut).predict(states[cut:]))
        return float(np.mean((found - rates[choice[0]][cut:]) ** 2))

    degrees = (1, 2) if (count + 1) * (count + 2) / 2 < cut else (1,)
    kind, degree, threshold = min(product(range(len(rates)), degrees, _GRAPH_THRESHOLDS), key=error)

    def largest(model: Any) -> Float[np.ndarray, "cause effect"]:
        reads = model.feature_library.powers_.T > 0
        return np.stack([np.abs(model.coefficients()[:, terms]).max(axis=1) for terms in reads])

    sparse, dense = (largest(fitted(kind, degree, least, len(states))) for least in (threshold, 0))
    # The pairs that it dropped rank below the others, by their weights before thresholding.
    return _graph(sparse > 0, np.where(sparse > 0, dense.max() + sparse, dense), started)


def cdnots_links(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"], lags: int
) -> Answer:
    """CDNOTS with partial correlation. The links are indexed [cause, effect]."""
    count = rows.shape[1]
    # It takes one series. Its tests skip rows with blanks, so no lag reaches across a gap.
    gap = np.full((int(lags), count), np.nan)
    joined = np.vstack([part for episode in _split(rows, lengths) for part in (gap, episode)])
    found = import_module("causalts").run_cdnots(
        import_module("pandas").DataFrame(joined[len(gap) :]),
        import_module("causalts.ci_tests").ParCorrGPU(np.zeros((2, 2)), device="cpu"),
        num_lags=int(lags),
        alpha=_LEVEL,
    )
    return {"links": (found.cg_tig[:count, :count, 1:] == 1).any(axis=2)}


def sindy_forecasts(
    rows: Float[np.ndarray, "row state+action"],
    lengths: Int[np.ndarray, " episode"],
    angles: np.ndarray,
    step: float,
    tuning: Float[np.ndarray, "trial horizon+1 state+action"],
    starts: Float[np.ndarray, "case state"],
    actions: Float[np.ndarray, "case horizon action"],
) -> Answer:
    """Polynomials in the state and the actions, with each angle as its sine and cosine.

    The degree and the threshold are those that best forecast `tuning`, which comes from the last
    episode, when fitted on the others. The winner is then fitted on all.
    """
    sindy = import_module("pysindy")
    count, step = len(angles), float(step)
    episodes = _split(rows, lengths)
    slope = sindy.SmoothedFiniteDifference(axis=-2)
    slopes = [np.asarray(slope(one[:, :count], step)) for one in episodes]
    spread, slope_spread = rows.std(axis=0), np.concatenate(slopes).std(axis=0)
    # A polynomial soon runs away outside the data, and one such forecast would decide the mean.
    bound = np.where(angles, np.inf, 1.5 * np.abs(rows[:, :count]).max(axis=0))
    is_angle = np.pad(angles, (0, rows.shape[1] - count))

    def lifted(values: Float[np.ndarray, "row state+action"]) -> Float[np.ndarray, "row feature"]:
        turns = values[:, is_angle]
        return np.hstack([np.sin(turns), np.cos(turns), (values / spread)[:, ~is_angle]])

    def fitted(degree: int, threshold: float, used: int) -> Any:
        model = sindy.SINDy(sindy.STLSQ(threshold), sindy.PolynomialLibrary(degree))
        targets = [one / slope_spread for one in slopes[:used]]
        return model.fit([lifted(one) for one in episodes[:used]], step, x_dot=targets)

    def forecast(
        model: Any,
        state: Float[np.ndarray, "case state"],
        pushes: Float[np.ndarray, "case horizon action"],
    ) -> Float[np.ndarray, "case horizon state"]:
        """The midpoint rule for all cases at once, where `simulate` would take them one by one."""

        def rate(at: np.ndarray, push: np.ndarray) -> np.ndarray:
            return slope_spread * np.asarray(model.predict(lifted(np.hstack([at, push]))))

        path = []
        for first in range(0, pushes.shape[1], _FRAMES_PER_STEP):
            block = pushes[:, first : first + _FRAMES_PER_STEP]
            push, frames = block.mean(axis=1), block.shape[1]
            middle = rate(state + frames * step / 2 * rate(state, push), push)
            for _ in range(frames):
                state = np.clip(state + step * middle, -bound, bound)
                path.append(state)
        return np.stack(path, axis=1)

    def error(choice: tuple[int, float]) -> float:
        model = fitted(*choice, len(episodes) - 1)
        path = forecast(model, tuning[:, 0, :count], tuning[:, :-1, count:])
        return float(np.mean(((path - tuning[:, 1:, :count]) / spread[:count]) ** 2))

    best = min(product(_SINDY_DEGREES, _SINDY_THRESHOLDS), key=error)
    return {"forecasts": forecast(fitted(*best, len(episodes)), starts, actions)}


def _pcmci(rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " episode"]) -> Any:
    episodes = dict(enumerate(_split(rows, lengths)))
    data = import_module("tigramite.data_processing").DataFrame(episodes, analysis_mode="multiple")
    test = import_module("tigramite.independence_tests.parcorr").ParCorr()
    return import_module("tigramite.pcmci").PCMCI(data, test)


def _graph(
    links: Bool[np.ndarray, "cause effect"],
    scores: Float[np.ndarray, "cause effect"],
    started: float,
) -> Answer:
    return {"links": links, "scores": scores, "cpu_seconds": time.process_time() - started}


def _split(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " part"]
) -> list[Float[np.ndarray, "_ column"]]:
    return np.split(rows.astype(float), np.cumsum(lengths)[:-1])


_PEERS = {
    "DoWhy": ("dowhy", mechanism_tests),
    "PCMCI": ("tigramite", pcmci_links),
    "causalts": ("causalts", cdnots_links),
    "PySINDy": ("pysindy", sindy_forecasts),
    "Granger": ("scipy", granger_graph),
    "PCMCI+": ("tigramite", pcmci_plus_graph),
    "SINDy": ("pysindy", sindy_graph),
}


def main(peer: str, question: str, answer: str) -> None:
    package, function = _PEERS[peer]
    if find_spec(package) is None:
        sys.exit(NOT_INSTALLED)
    with np.load(question) as arrays:
        np.savez(answer, **function(**arrays))


if __name__ == "__main__":
    main(*sys.argv[1:])
