"""Known changes, combined into an environment that was never recorded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.deferred import Array, PRNGKeyArray, jnp
from whyworld.models.priors.prior import (
    AbstractBelief,
    AbstractPrior,
    Carry,
    Drive,
    Structure,
)
from whyworld.models.priors.sparse import HostPrior
from whyworld.models.scenario import Scenario
from whyworld.models.trees import Part
from whyworld.models.world_model import WorldModel


class BlendedPrior(AbstractPrior, Part):
    """A blended prior has one more environment, in which each variable follows a known one."""

    known: AbstractPrior
    follows: Int[Any, "environment latent"]

    @classmethod
    def of(cls, prior: AbstractPrior, environments: Sequence[int]) -> Self:
        """Return the blend of these environments.

        Where several change a variable, the last holds.
        """
        changed = np.asarray(prior.structure().changes) > 0.5
        follows = np.arange(len(changed) + 1)[:, None].repeat(prior.latents, axis=1)
        follows[-1] = 0
        for environment in environments:
            follows[-1, changed[environment]] = environment
        return cls(prior, follows.astype(np.int32))

    @property
    def latents(self) -> int:
        return self.known.latents

    @property
    def memory(self) -> int:
        return self.known.memory

    @property
    def timeless(self) -> bool:
        return self.known.timeless

    @property
    def instantaneous(self) -> bool:
        return self.known.instantaneous

    @property
    def is_light(self) -> bool:
        return self.known.is_light

    def scenario(self, environment: int | Int[Array, ""]) -> Scenario:
        follows = self.follows if np.isscalar(environment) else jnp.asarray(self.follows)
        return Scenario(follows[environment])

    def on_host(self, scenario: Scenario) -> HostPrior | None:
        return self.known.on_host(scenario)

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> Carry:
        return self.known.start(scenario, key=key)

    def step(
        self, carry: Carry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[Carry, AbstractBelief]:
        return self.known.step(carry, z, drive)

    def angles(self) -> Float[np.ndarray, " source"] | None:
        return self.known.angles()

    def structure(self) -> Structure:
        structure = self.known.structure()
        assert structure.changes is not None
        changes = structure.changes[self.follows, np.arange(self.latents)]
        return structure._replace(changes=changes)


def blended(world: WorldModel, environments: Sequence[int]) -> WorldModel:
    """Return the model with one more environment, which has the changes of all of these."""
    policy = world.policy and replace(
        world.policy, prior=BlendedPrior.of(world.policy.prior, environments)
    )
    return replace(world, prior=BlendedPrior.of(world.prior, environments), policy=policy)
