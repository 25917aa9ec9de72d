"""What a baseline's prior is told beside the past: the action, and the environment."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from whyworld.data.windows import Series
from whyworld.models.priors.interactions import waves
from whyworld.models.priors.markov import feature_sources


class Conditions(NamedTuple):
    """Conditions are the actions, and then a flag for each environment but the reference."""

    actions: int
    environments: int
    octaves: int

    @property
    def size(self) -> int:
        """The number of conditions."""
        return self.actions + self.environments - 1

    def labelled(self, series: Sequence[Series]) -> list[Series]:
        """Return the episodes with their environments' flags after their actions."""
        labels = np.eye(self.environments)[:, 1:]
        return [
            episode._replace(
                actions=np.c_[episode.actions, labels[[episode.environment] * len(episode.actions)]]
            )
            for episode in series
        ]

    def features(self, labelled: Float[Array, "pair condition"]) -> Float[Array, "pair feature"]:
        """Return the actions' Fourier features, and then the flags."""
        action, labels = jnp.split(labelled, [self.actions], axis=1)
        return jnp.hstack([waves(action, self.octaves), labels])

    def sources(self, latents: int) -> Int[np.ndarray, " input"]:
        """Return the latent or condition behind each of the latents and then the `features`."""
        labels = latents + np.arange(self.actions, self.size)
        return np.r_[feature_sources(latents, self.actions, self.octaves), labels]
