"""A script that runs one outside peer: python worker.py PEER QUESTION.npz ANSWER.npz

It needs NumPy and that peer, and nothing of whyworld.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float, Int

NOT_INSTALLED = 3
_LEVEL = 0.01
_SINDY_DEGREES = (1, 2, 3)
_SINDY_THRESHOLDS = (0.0, 0.01, 0.03, 0.1)
_FRAMES_PER_STEP = 5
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
    episodes = dict(enumerate(_split(rows, lengths)))
    data = import_module("tigramite.data_processing").DataFrame(episodes, analysis_mode="multiple")
    test = import_module("tigramite.independence_tests.parcorr").ParCorr()
    search = import_module("tigramite.pcmci").PCMCI(data, test)
    found = search.run_pcmci(tau_min=1, tau_max=int(lags), alpha_level=_LEVEL)
    return {"links": (found["graph"][:, :, 1:] == "-->").any(axis=2)}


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


def _split(
    rows: Float[np.ndarray, "row column"], lengths: Int[np.ndarray, " part"]
) -> list[Float[np.ndarray, "_ column"]]:
    return np.split(rows.astype(float), np.cumsum(lengths)[:-1])


_PEERS = {
    "DoWhy": ("dowhy", mechanism_tests),
    "PCMCI": ("tigramite", pcmci_links),
    "causalts": ("causalts", cdnots_links),
    "PySINDy": ("pysindy", sindy_forecasts),
}


def main(peer: str, question: str, answer: str) -> None:
    package, function = _PEERS[peer]
    if find_spec(package) is None:
        sys.exit(NOT_INSTALLED)
    with np.load(question) as arrays:
        np.savez(answer, **function(**arrays))


if __name__ == "__main__":
    main(*sys.argv[1:])
