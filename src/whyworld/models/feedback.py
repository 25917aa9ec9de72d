"""A closed loop. A controller is a model like any other, with actions and variables swapped."""

import numpy as np
from jaxtyping import Bool

from whyworld.data.clock import bridge_gaps
from whyworld.data.windows import Series
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.trees import Part


def as_controller_sees(series: Series) -> Series:
    """Return the episode with its actions as values, each led to by the variables of its row."""
    values, actions = series.values, series.actions.copy()
    blind = np.count_nonzero(np.isnan(values), axis=1)
    # With many columns, scattered holes leave no row whole. Then a bridged reading must do.
    actions[blind > values.shape[1] // 10] = np.nan
    coming = np.nan_to_num(bridge_gaps(values)).take(np.arange(len(values)) + 1, 0, mode="clip")
    return Series(actions, coming, series.environment)


class Policy(Part):
    """A policy is the learned controller on the plant's clock, for `unroll` to close the loop."""

    prior: AbstractPrior
    driven: Bool[np.ndarray, " action"]
    """The actions that follow the state."""
