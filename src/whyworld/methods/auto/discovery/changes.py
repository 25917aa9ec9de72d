"""Which environments need an equation of their own."""

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost

_CERTAINTY = 2.5


def change_probabilities(
    equation: Equation, environments: int, penalty: float
) -> Float[np.ndarray, " environment"]:
    """Return the chance that each environment gains `penalty` nats a step from its own fit.

    This is a Chow test against the reference, with a Student-t likelihood.
    """
    steps = equation.steps
    result = np.zeros(environments)
    reference = equation.fits[0]
    for rows, local in zip(steps.groups[1:], equation.fits[1:], strict=True):
        label = steps.environment[rows.start]
        shared = equation.fit(
            (steps.environment == steps.environment[0]) | (steps.environment == label)
        )
        apart = np.concatenate([cost(fit.residuals, fit.scale) for fit in (reference, local)])
        gain = Gain.of(cost(shared.residuals, shared.scale) - apart)
        # More coefficients always fit the rows that they saw better.
        complexity_penalty = (len(equation.terms) + 1) / (len(apart) * steps.independent)
        # Per step of the shorter side, which is what limits the evidence.
        stretch = len(apart) / min(len(reference.weights), len(local.weights))
        gain = Gain((gain.mean - complexity_penalty) * stretch, gain.error * stretch)
        result[label] = gain.chance_above(max(penalty, _CERTAINTY * gain.error))
    return result
