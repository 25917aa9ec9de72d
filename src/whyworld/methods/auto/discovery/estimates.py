"""What a graph search is told, and what it finds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.knowledge import Knowledge
from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.shortcuts import Shortcuts
from whyworld.models.priors.calendar import Calendar
from whyworld.models.priors.features import Feature


class MechanismEstimate(NamedTuple):
    """An estimate is what is known of a variable's mechanism before it is tuned."""

    equation: Equation
    """Its rows are grouped by mechanism: the reference's, then each changed environment's."""
    parents: dict[int, float]
    """Each with its confidence."""
    changes: Float[np.ndarray, " environment"]
    integral: bool = False
    first_order: bool = False
    network_gain: float = 0.0
    """Nats a step by which a network did better than the equation."""
    needs_network: bool = False
    """Whether that network found other parents than the equation had."""
    surprisal: Float[np.ndarray, " source"] | None = None
    """Minus the log p-value of each source, parent or not."""

    @property
    def is_markov(self) -> bool:
        """Whether the present says all, so that a fit to single steps has no bias to mend."""
        return not self.integral and self.equation.is_markov


class Discovery(NamedTuple):
    """A discovery holds each variable's estimate, and the features and shortcuts behind them."""

    estimates: list[MechanismEstimate]
    library: list[Feature]
    shortcuts: Shortcuts
    calendar: Calendar | None = None
    rates: frozenset[int] = frozenset()
    """The variables that others add up, as positions do their velocities."""


class SearchOptions(NamedTuple):
    """The options of a graph search are its penalties, prior knowledge and budget."""

    edge_penalty: float
    change_penalty: float
    knowledge: Knowledge
    least_error: float = 0.0
    gate_steps: int = 0
    seed: int = 0
    blurs_feedback: bool = True
    periods: Float[np.ndarray, " latent"] | None = None
    """Of the variables that are known to be angles, and 0 for the rest."""
    false_discoveries: float = 0.01
    step: float | None = None
    """The seconds from one frame to the next, where the calendar may matter."""
