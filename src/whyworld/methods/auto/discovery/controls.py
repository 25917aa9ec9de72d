"""Control variables: what moves many columns at once without any of them driving another.

Those are the calendar, a machine's cycle, a trend, each unit's own level, and common factors.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.transitions import Controls, Transitions
from whyworld.models.priors.calendar import DAILY_HARMONICS, Cycle, calendar_terms, harmonics
from whyworld.models.priors.features import Feature
from whyworld.stats.regression import least_squares, solve

# A cycle must come round this often, and span as many steps, to be told from a trend and noise.
_FEWEST_TURNS = 3
_ORDERS = (1, 2, 4, DAILY_HARMONICS)
_ROWS_PER_TREND_TERM = 40
_TREND_ORDERS = (0, 4, 16)
# Past this share a command is its schedule, and nothing could tell the two apart.
_MOST_OF_A_COMMAND = 0.9
_PADDING = 8
_BIAS_ROUNDS = 30
# The bias falls as one over a unit's steps, and past so many it is under a percent.
_LONG_UNIT = 200
# With fewer, the others' own noise is much of what is read as a factor.
_VARIABLES_PER_FACTOR = 6


class Block(NamedTuple):
    """A block is control variables that enter together."""

    kind: str
    terms: Float[np.ndarray, "row term"] | None
    """None for the units' levels, which are too many to write out."""
    calendar: tuple[int, ...] = ()
    """Their places among the calendar's terms, if they are some of those."""


def choose_controls(equation: Equation, frame: float | None, clock: int) -> list[Block]:
    """Return the blocks that add to an equation by the Bayesian information criterion.

    `frame` is the days from one frame to the next, where that is known.
    """
    steps, chosen = equation.steps, list[Block]()
    residuals = np.concatenate([fit.residuals * fit.weights for fit in equation.fits])
    if residuals.std() <= equation.floor:
        return chosen
    table = np.column_stack([equation.inputs[:, 1:], residuals])
    table -= table.mean(axis=0)
    # Errors that persist are one error repeated, which any slow curve would seem to explain.
    persistence = max(residuals[clock:] @ residuals[:-clock] / (residuals @ residuals), 0)
    rows = len(steps) * steps.independent * (1 - persistence) / (1 + persistence)

    def criterion(blocks: list[Block]) -> float:
        controls = as_controls(steps, blocks)
        if controls.size >= len(steps) - table.shape[1]:
            return np.inf
        inputs, target = np.split(controls(table), [-1], axis=1)
        error = np.sum((target - inputs @ least_squares(inputs, target)) ** 2)
        variance = error / (len(steps) - controls.size) + equation.floor**2
        # The levels are random effects, so they need only beat the spread of their F statistic.
        levels = 0 if controls.units is None else len(controls.units)
        price = controls.basis.shape[1] * (np.log(rows + 2) - 1)
        return rows * np.log(variance) + price + 2 * np.sqrt(levels * np.log(rows + 2))

    offered = [*_blocks(steps, frame, clock), *_machine_cycle(steps, equation.latent)]
    offered, best = [b for b in offered if _spares_commands(equation, b)], criterion(chosen)
    while offered:
        trials = [criterion([*chosen, block]) for block in offered]
        if min(trials) >= best:
            break
        best = min(trials)
        chosen.append(offered[int(np.argmin(trials))])
        offered = [block for block in offered if block.kind != chosen[-1].kind]
    return chosen


def widest_controls(
    equation: Equation, chosen: Sequence[list[Block]], frame: float | None, clock: int
) -> list[Block]:
    """Return the widest block of each kind that a variable or any of its parents needs.

    This is double selection (Belloni et al., 2014). What a narrower block left over in both would
    pass for an edge.
    """
    related = [source for source in {equation.latent, *equation.sources} if source < len(chosen)]
    kinds = {block.kind for source in related for block in chosen[source]}
    widest = {block.kind: block for block in chosen[equation.latent]}
    for block in _blocks(equation.steps, frame, clock) if kinds else ():
        if block.kind in kinds and _spares_commands(equation, block):
            widest[block.kind] = block
    for source in related:
        for block in chosen[source]:
            fits = block.terms is not None and len(block.terms) == len(equation.steps)
            if block.kind == "cycle" and fits and _spares_commands(equation, block):
                widest[f"cycle of {source}"] = block
    return [*widest.values()]


def _spares_commands(equation: Equation, block: Block) -> bool:
    steps = equation.steps
    commands = [source for source in equation.sources if source >= steps.outcomes.shape[1]]
    if not commands:
        return True
    values = steps.history[:, 0, commands] - steps.history[:, 0, commands].mean(axis=0)
    left = as_controls(steps, [block])(values)
    return bool((left.var(axis=0) >= (1 - _MOST_OF_A_COMMAND) * values.var(axis=0)).all())


def as_controls(steps: Transitions, blocks: list[Block]) -> Controls:
    """Return the projection that takes these blocks out of any column."""
    has_levels = any(block.terms is None for block in blocks)
    units = np.flatnonzero(np.diff(steps.episode, prepend=-1)) if has_levels else None
    terms = np.hstack(
        [np.zeros((len(steps), 0)), *(b.terms for b in blocks if b.terms is not None)]
    )
    terms = Controls(terms[:, :0], units)(terms - terms.mean(axis=0))
    powers, axes = np.linalg.eigh(terms.T @ terms)
    kept = powers > 1e-9 * powers.max(initial=1e-9)
    return Controls(terms @ (axes[:, kept] / np.sqrt(powers[kept])), units)


def _blocks(steps: Transitions, frame: float | None, clock: int) -> Iterator[Block]:
    """Yield the blocks that the rows' places and dates make, each kind from narrow to wide."""
    if len(np.unique(steps.episode)) > 1:
        yield Block("levels", None)
    place = np.argsort(np.argsort(steps.episode, stable=True), stable=True) / len(steps)
    for order in _TREND_ORDERS:
        if order * _ROWS_PER_TREND_TERM <= len(steps):
            waves = np.cos(np.pi * place[:, None] * np.arange(1, order + 1))
            yield Block("trend", np.column_stack([place, waves]))
    if frame is not None and np.isfinite(steps.date).all():
        yield from _calendar_blocks(steps.date * frame, clock * frame)


def _calendar_blocks(days: Float[np.ndarray, " row"], step: float) -> Iterator[Block]:
    first = 0
    for cycle, terms in calendar_terms(days, step).items():
        # Each part of the cycle must have been seen on several of its turns.
        turns, parts = np.divmod(np.floor(days / cycle * _FEWEST_TURNS * 2), _FEWEST_TURNS * 2)
        seen = [len(np.unique(turns[parts == part])) for part in np.unique(parts)]
        is_seen = np.median(seen) >= _FEWEST_TURNS and len(seen) > 1
        if is_seen and cycle >= _FEWEST_TURNS * step:
            sizes = {Cycle.DAY: [2 * order for order in _ORDERS], Cycle.WEEK: [7, 14, 18]}
            for size in sizes.get(cycle, [terms.shape[1]]):
                yield Block(cycle.name, terms[:, :size], tuple(range(first, first + size)))
        first += terms.shape[1]


def _machine_cycle(steps: Transitions, latent: int) -> Iterator[Block]:
    """Yield harmonics of the highest peak in a prewhitened periodogram, if it stands out."""
    # Not the equation's residuals, from which a parent with the same cycle has taken most of it.
    past, target = steps.affine([Feature(latent)]), steps.outcomes[:, latent, None]
    residuals = (target - past @ least_squares(past, target))[:, 0]
    length = int(steps.frame.max()) + 1
    folded = np.bincount(steps.frame, residuals - residuals.mean(), length)
    powers = np.abs(np.fft.rfft(folded, _PADDING * length)) ** 2
    powers[: _PADDING * _FEWEST_TURNS] = 0
    peak = int(powers.argmax())
    turns = steps.frame * peak / (_PADDING * length)
    # Fisher's test: the highest of n ordinates of noise is about log n times their mean.
    around = powers[max(peak // 2, _PADDING * _FEWEST_TURNS) : 2 * peak + 1]
    if len(around) and powers[peak] > 2 * np.log(length) * np.median(around) / np.log(2):
        # A slow drift of the phase makes up for the error in the frequency.
        drift = harmonics(turns, 1) * (steps.frame[:, None] / length - 0.5)
        for order in _ORDERS:
            yield Block("cycle", np.hstack([harmonics(turns, order), drift]))


def calendar_weights(
    equation: Equation, blocks: list[Block], frame: float, clock: int
) -> Float[np.ndarray, " term"]:
    """Return what the calendar adds to an equation's terms, when both are fitted together."""
    terms = np.hstack([*calendar_terms(equation.steps.date * frame, clock * frame).values()])
    weights, places = np.zeros(terms.shape[1]), [at for block in blocks for at in block.calendar]
    inputs = np.column_stack([terms[:, places], equation.inputs])
    robust = np.concatenate([fit.weights for fit in equation.fits])
    weights[places] = least_squares(inputs, equation.target[:, None], robust)[: len(places), 0]
    return weights


def nickell_bias(steps: Transitions, controls: Controls) -> Float[np.ndarray, "row latent"]:
    """Return what taking out the levels of short units adds to a linear fit (Nickell, 1981).

    A unit's mean holds its later values, and so the errors that they follow from.
    """
    (rows, latents), units = steps.outcomes.shape, controls.units
    if units is None or latents >= rows - controls.size or rows > _LONG_UNIT * len(units):
        return np.zeros((rows, latents))
    now, following = controls(steps.history[:, 0, :latents]), controls(steps.outcomes)
    gram, sizes = now.T @ now, np.diff(units, append=rows)
    within, bias = least_squares(now, following), np.zeros((latents, latents))
    waits = np.arange(1, min(sizes.max(), rows // len(units) + 1))
    pairs = np.sum(np.maximum(sizes[:, None] - waits, 0) / sizes[:, None], axis=0)
    for _ in range(_BIAS_ROUNDS):
        slopes = within - bias
        errors = following - now @ slopes
        response, scores = errors.T @ errors / (rows - len(units)), np.zeros(gram.shape)
        stable = slopes.T / max(np.abs(np.linalg.eigvals(slopes)).max(), 1)
        for count in pairs:
            scores, response = scores - count * response, stable @ response
        bias = solve(gram, scores)
        if not np.abs(bias).max() < 1:
            return np.zeros((rows, latents))
    return now @ bias


def common_factors(
    residuals: Float[np.ndarray, "row latent"],
) -> Float[np.ndarray, "latent latent factor"]:
    """Return, for each variable, the weights that read the common factors off the other ones.

    A factor is a principal component that stands above noise (Marchenko and Pastur, 1967) and that
    most variables share, as no few links within a row could mimic.
    """
    rows, latents = residuals.shape
    if rows < 2:
        return np.zeros((latents, latents, 0))
    spreads = residuals.std(axis=0) + 1e-12
    powers, axes = np.linalg.eigh(np.atleast_2d(np.cov((residuals / spreads).T)))
    powers, axes, count = powers[::-1], axes[:, ::-1], 0
    while count < latents // _VARIABLES_PER_FACTOR:
        noise = powers[count + 1 :].mean() * (1 + np.sqrt(latents / rows)) ** 2
        sharing = 1 / np.sum(axes[:, count] ** 4)
        if powers[count] < 2 * noise or (not count and sharing < latents * 2 / 3):
            break
        count += 1
    return (1 - np.eye(latents))[..., None] * (axes[:, :count] / spreads[:, None])
