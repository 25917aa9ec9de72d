"""What every method fits."""

from dataclasses import field
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.feedback import Policy
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.scenario import Scenario
from whyworld.models.trees import STATIC, Part


class Pool(Protocol):
    """A pool improves the prior's forecasts of some cases. `analysis` has the one kind."""

    def combined(self, model: "WorldModel", cases: Any, frames: np.ndarray) -> np.ndarray: ...


class WorldModel(Part):
    """A world model is a codec and a prior, in standard units."""

    codec: AbstractCodec
    prior: AbstractPrior
    clock: int = field(default=1, metadata=STATIC)
    """Frames per step of the prior, which then sees the mean of that many."""
    policy: Policy | None = None
    """Chooses the actions that a forecast is not given."""
    diagnostic_prior: AbstractPrior | None = None
    """The same graph with other mechanisms, whose one-step errors a diagnosis tests."""
    units: Float[np.ndarray, "2 latent"] | None = None
    """The centres and spreads of latent variables to which a given mechanism lends its units."""
    pool: Pool | None = None
    """Combines the prior's forecasts with simple ones, where those do better."""

    def scenario(self, environment: int) -> Scenario:
        """Return the scenario in which plant and policy are as in one environment."""
        chosen = self.policy and self.policy.prior.scenario(environment).environments
        return self.prior.scenario(environment)._replace(policy_environments=chosen)

    @property
    def one_step_prior(self) -> AbstractPrior:
        """The prior whose one-step errors a diagnosis tests."""
        return self.prior if self.diagnostic_prior is None else self.diagnostic_prior
