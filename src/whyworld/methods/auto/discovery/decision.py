"""Which edges to draw: those that hold under controls, at one false discovery rate for the graph."""

from collections.abc import Sequence
from dataclasses import replace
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
from whyworld.methods.auto.discovery.parents import Standard, extend, prune
from whyworld.models.priors.calendar import Calendar
from whyworld.stats.significance import discovery_threshold, log_odds_of_effect

FALSE_DISCOVERIES = 0.01
# The rule is right to one more order in the step, which leaves a little of an indirect effect.
_MOST_LEFT = 0.1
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
    latents = range(len(equations))
    blocks = [*side_by_side(lambda equation: choose_controls(equation, frame, clock), equations)]
    is_pair = np.zeros((len(equations), equations[0].steps.history.shape[-1]), bool)
    for latent, equation in enumerate(equations):
        is_pair[latent, [source for source in equation.steps.varying if source != latent]] = True
    tested, needed = list(equations), np.log(max(is_pair.sum(), 1) / rate)
    standards = [Standard(needed, penalty)] * len(equations)
    surprisals = np.zeros(is_pair.shape)

    def settle(latent: int) -> tuple[Equation, Standard, np.ndarray]:
        equation = tested[latent].on(equations[latent].steps)
        widest = widest_controls(equations[latent], blocks, frame, clock)
        equation = _controlled(equation, [*widest, *factors[latent]])
        # Means of frames, and factors that are read off other columns, are approximations too.
        is_rough = clock > 1 or bool(factors[latent])
        least = penalty if is_rough else np.clip(misfit(equation, clock), 0, penalty)
        standard = Standard(needed, float(least))
        equation = extend(prune(equation, standard), standard)
        surprisal, gain, _ = evidence(equation)
        for source in _indirect(equation, standard):
            equation, gain[source] = equation.without(equation.reads(source)), standard.gain / 2
        # What is too small to count is no discovery, however sure it is.
        share = np.clip(gain / (standard.gain + 1e-300), 0, 1)
        return (
            equation,
            standard,
            np.where(share < 1, np.minimum(surprisal, share * needed), surprisal),
        )

    # First at Bonferroni's level, and then at the one that those tests allow.
    for _ in range(2):
        factors = _factor_blocks(
            [e.on(plain.steps) for e, plain in zip(tested, equations, strict=True)]
        )
        tested, standards, found = zip(*side_by_side(settle, latents), strict=True)
        surprisals = np.array(found)
        first, needed = needed, discovery_threshold(surprisals[is_pair], rate)
        if not any(factors) and not ((surprisals >= needed) & (surprisals < first))[is_pair].any():
            break
    chances = np.ones(is_pair.shape)
    chances[is_pair] = expit(log_odds_of_effect(surprisals[is_pair]))
    plain = [new.on(old.steps) for new, old in zip(tested, equations, strict=True)]
    return [*map(Decision, plain, standards, surprisals, chances)], _calendar(
        plain, blocks, frame, clock
    )


def _indirect(equation: Equation, standard: Standard) -> set[int]:
    """Return the parents that only act through another parent, while a step lasts.

    They fall away when the other variables are read halfway through the step (the trapezoidal
    rule), and the equation then makes up for them.
    """
    steps = equation.steps
    others = [s for s in equation.sources if s != equation.latent and s < steps.outcomes.shape[1]]
    if len(equation.sources - {equation.latent}) < 2 or not others or not standard.gain:
        return set()
    history = steps.history[:, : max(f.reach for term in equation.terms for f in term) + 1].copy(
        "K"
    )
    path = np.concatenate([steps.outcomes[:, None, others], history[..., others]], axis=1)
    history[..., others] = (path[:, :-1] + path[:, 1:]) / 2
    halfway = equation.on(replace(steps.with_controls(steps.controls), history=history))
    gains, left = (evidence(form, others=False).gain for form in (equation, halfway))
    # The variance that each parent alone accounts for, as a share of what it did.
    shares = np.exp(2 * (halfway.cost - equation.cost)) * np.expm1(2 * left)
    is_gone = shares < _MOST_LEFT * np.expm1(2 * gains)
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
