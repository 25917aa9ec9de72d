"""How often each parent is chosen again when the episodes are resampled."""

import numpy as np
from jaxtyping import Float, Int

from whyworld.methods.auto.discovery.equation import Equation

_RESAMPLES = 50
_UNITS = 24
_FEWEST_EPISODES = 5
_RIVALS = 4


def stability(equation: Equation) -> dict[int, float]:
    """Return how often each parent is chosen again in a bootstrap (stability selection).

    Each resample starts from the parents and their likeliest stand-ins, and drops sources until
    every one that is left pays.
    """
    parents, steps = sorted(equation.sources), equation.steps
    if not parents:
        return {}
    rivals = _rivals(equation)
    wider = equation.with_terms([*equation.terms, *((f,) for s in rivals for f in steps.motion(s))])
    sources, random = parents + rivals, np.random.default_rng(0)
    reads = np.array([wider.reads(source) for source in sources])

    moments, sizes = [], np.array([len(fit.weights) for fit in equation.fits])
    for rows, fit in zip(steps.groups, equation.fits, strict=True):
        table = np.c_[wider.inputs[rows], wider.target[rows]] * np.sqrt(fit.weights)[:, None]
        scatters = np.array([part.T @ part for part in np.split(table, _cuts(steps.episode[rows]))])
        counts = random.multinomial(len(scatters), [1 / len(scatters)] * len(scatters), _RESAMPLES)
        moments.append(np.tensordot(counts, scatters, 1))
    moments = np.stack(moments, axis=1)

    kept = np.ones((_RESAMPLES, len(sources)), bool)
    # Akaike's price, since whether a parent is real at all has been tested already.
    least = len(equation.fits) / (len(steps) * steps.independent)
    given = np.isin(sources, list(steps.given))
    while True:
        losses = _losses(moments, ~(~kept @ reads), reads, sizes * equation.floor**2)
        losses = np.where(kept & ~given, losses @ sizes / sizes.sum(), np.inf)
        failing = losses.min(axis=1) < least
        if not failing.any():
            return dict(zip(parents, kept.mean(axis=0).tolist(), strict=False))
        # Between a column and its copy, chance decides.
        worst = np.argmin(losses + least / 100 * random.random(losses.shape), axis=1)
        kept[failing, worst[failing]] = False


def _rivals(equation: Equation) -> list[int]:
    others = [source for source in equation.steps.varying if source not in equation.sources]
    values = equation.steps.history[:, 0, [*others, *equation.sources]]
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    likeness = np.abs(values[:, len(others) :].T @ values[:, : len(others)]).max(axis=0)
    return [others[index] for index in np.argsort(-likeness)[:_RIVALS]]


def _cuts(episodes: Int[np.ndarray, " row"]) -> Int[np.ndarray, " cut"]:
    """Return cuts between episodes where there are enough, or else between blocks of time."""
    starts = np.flatnonzero(np.diff(episodes, prepend=-1))
    starts = starts if len(starts) >= _FEWEST_EPISODES else np.arange(len(episodes))
    return np.unique(starts[np.arange(_UNITS) * len(starts) // _UNITS])[1:]


def _losses(
    moments: Float[np.ndarray, "resample group term+1 term+1"],
    live: np.ndarray,
    reads: np.ndarray,
    floors: Float[np.ndarray, " group"],
) -> Float[np.ndarray, "resample source group"]:
    """Return the nats a step that dropping each source's live terms would cost."""
    size = live.shape[1]
    mask = live[:, None, :, None] & live[:, None, None, :]
    ridge = 1e-9 * np.trace(moments, axis1=2, axis2=3)[..., None, None] / size + 1e-12
    inverse = np.linalg.inv(moments[..., :-1, :-1] * mask + ridge * np.eye(size))
    moment = moments[..., :-1, -1:] * live[:, None, :, None]
    solution = inverse @ moment
    left = np.abs(moments[..., -1, -1] - np.sum(solution * moment, axis=(2, 3))) + floors
    losses = []
    for terms in reads:
        coefficients = solution[:, :, terms]
        more = coefficients * np.linalg.solve(inverse[:, :, terms][..., terms], coefficients)
        losses.append(np.log1p(np.abs(more.sum(axis=(2, 3))) / left) / 2)
    return np.stack(losses, axis=1)
