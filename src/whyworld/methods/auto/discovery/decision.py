"""Which edges to draw: those that hold under controls, at one false discovery rate for all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from whyworld.core.threads import side_by_side
from whyworld.methods.auto.discovery.controls import (
    Block,
    as_controls,
    calendar_weights,
    choose_controls,
    common_factors,
    nickell_bias,
    widest_controls,
)
from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.evidence import evidence, misfit
from whyworld.methods.auto.discovery.parents import Standard, extend, prune, rate_of
from whyworld.models.priors.calendar import Calendar
from whyworld.stats.significance import discovery_threshold, log_odds_of_effect

# The rule is right to one more order in the step, which leaves a little of an indirect effect.
_MOST_LEFT = 0.1
# As far back as a stranger is tried.
_FACTOR_LAGS = 4


class Decision(NamedTuple):
    """A decision is one variable's equation with its final parents, and the tests behind them."""

    equation: Equation
    """Under no controls."""
    standard: Standard
    surprisal: Float[np.ndarray, " source"]
    chances: Float[np.ndarray, " source"]
    """That each source is a parent, given how all the tests came out."""


def decide(
    equations: Sequence[Equation], penalty: float, rate: float, frame: float | None, clock: int
) -> tuple[list[Decision], Calendar | None]:
    """Test every ordered pair, and keep the edges that pass at this false discovery rate.

    Where an equation is an approximation, an edge must also gain up to `penalty` nats a step.
    `frame` is the days from one frame to the next, where that is known.
    """
    chosen = [*side_by_side(lambda equation: choose_controls(equation, frame, clock), equations)]
    blocks = [widest_controls(equation, chosen, frame, clock) for equation in equations]
    is_pair = np.zeros((len(equations), equations[0].steps.history.shape[-1]), bool)
    for latent, equation in enumerate(equations):
        is_pair[latent, [source for source in equation.steps.varying if source != latent]] = True

    # First at Bonferroni's level, and then at the one that those tests allow.
    needed = np.log(max(is_pair.sum(), 1) / rate)
    tested, standards, surprisals, pairs = partial(_tested, penalty, clock), (), (), np.zeros(0)
    for _ in range(2):
        factors = _factor_blocks(equations)
        found = side_by_side(partial(tested, needed), zip(equations, blocks, factors, strict=True))
        equations, standards, surprisals = zip(*found, strict=True)
        pairs = np.array(surprisals)[is_pair]
        before, needed = needed, discovery_threshold(pairs, rate)
        if not any(factors) and not ((pairs >= needed) & (pairs < before)).any():
            break
    chances = np.ones(is_pair.shape)
    chances[is_pair] = expit(log_odds_of_effect(pairs))
    decisions = [*map(Decision, equations, standards, surprisals, chances)]
    return decisions, _calendar(equations, chosen, frame, clock)


def _tested(
    penalty: float, clock: int, needed: float, start: tuple[Equation, list[Block], list[Block]]
) -> tuple[Equation, Standard, Float[np.ndarray, " source"]]:
    """Return an equation with the parents that hold under controls, and each source's surprisal."""
    plain, blocks, factors = start
    equation = _controlled(plain, blocks + factors)
    # Means of frames, and factors that are read off other columns, are approximations too.
    least = penalty if clock > 1 or factors else np.clip(misfit(equation, clock), 0, penalty)
    standard = Standard(needed, float(least))
    equation, (surprisal, gain, _) = extend(prune(equation, standard), standard)
    for source in _indirect(equation, standard):
        equation, gain[source] = equation.without(equation.reads(source)), standard.gain / 2
    # What is too small to count is no discovery, however sure it is.
    small = np.flatnonzero(gain < standard.gain)
    surprisal[small] = np.minimum(surprisal[small], needed * gain[small] / standard.gain)
    return equation.on(plain.steps), standard, surprisal


def _indirect(equation: Equation, standard: Standard) -> set[int]:
    """Return the parents that only act through another parent, while a step lasts.

    They fall away when the other variables are read halfway through the step (the trapezoidal
    rule), and the equation then makes up for them.
    """
    steps = equation.steps
    others = [s for s in equation.sources if s != equation.latent and s < steps.outcomes.shape[1]]
    # The step of a variable's own integral would give its next value away.
    others = [other for other in others if rate_of(steps, other) != equation.latent]
    if len(equation.sources - {equation.latent}) < 2 or not others or not standard.gain:
        return set()
    reach = max(feature.reach for term in equation.terms for feature in term)
    history = steps.history[:, : reach + 1].copy("K")
    path = np.concatenate([steps.outcomes[:, None, others], history[..., others]], axis=1)
    history[..., others] = (path[:, :-1] + path[:, 1:]) / 2
    halfway = equation.on(replace(steps.with_controls(steps.controls), history=history))
    gains, left = (evidence(form, others=False).gain for form in (equation, halfway))
    # The variance that each parent alone accounts for, as a share of what it did.
    shares = np.exp(2 * (halfway.cost - equation.cost)) * np.expm1(2 * left)
    is_gone = shares < _MOST_LEFT * np.expm1(2 * gains)
    # An effect that takes two stages within a step is far smaller than the last of them.
    is_gone &= np.expm1(2 * gains) < _MOST_LEFT * np.expm1(2 * gains[others].max())
    is_made_up = halfway.cost + left < equation.cost + gains
    return {
        s for s in equation.sources - steps.given - {equation.latent} if (is_gone & is_made_up)[s]
    }


def _controlled(equation: Equation, blocks: list[Block]) -> Equation:
    if not blocks:
        return equation
    steps = equation.steps.with_controls(controls := as_controls(equation.steps, blocks))
    if controls.units is not None:
        outcomes = steps.outcomes - nickell_bias(steps, controls)
        # The correction is itself estimated, and doubles the loss of freedom.
        steps = replace(steps, outcomes=outcomes, independent=steps.independent * steps.freedom)
    return equation.on(steps)


def _factor_blocks(equations: Sequence[Equation]) -> list[list[Block]]:
    """Return for each variable the common factors of the others' errors, if there are any."""
    if len({len(equation.steps) for equation in equations}) > 1:
        return [[] for _ in equations]
    errors = np.array([np.concatenate([fit.residuals for fit in e.fits]) for e in equations]).T
    steps = equations[0].steps
    # A factor that lasts was in the earlier rows too, and would make them seem causes.
    rows = np.concatenate(
        [steps.outcomes[:, None], steps.history[:, :_FACTOR_LAGS, : len(equations)]], 1
    )
    return [
        [Block("factors", (rows @ own).reshape(len(rows), -1))] if own.size else []
        for own in common_factors(errors)
    ]


def _calendar(
    equations: Sequence[Equation], blocks: Sequence[list[Block]], frame: float | None, clock: int
) -> Calendar | None:
    if frame is None or not any(block.calendar for own in blocks for block in own):
        return None
    weights = [
        calendar_weights(*pair, frame, clock) for pair in zip(equations, blocks, strict=True)
    ]
    return Calendar(np.array(weights), frame, clock)
