"""What a rollout is told: an environment, the values to hold, the edges to cut, and noise."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.models.deferred import Array, jnp

Rows = Float[Any, "*rows source"]
"""Each row has a step's variables, and then the actions that lead on from it.

Time is the last of the leading axes, except within one step of a rollout.
"""
Mask = Bool[Any, "*rows source"]


class Clamps(NamedTuple):
    """Clamps hold sources at given values, whether those were observed or set by intervention."""

    values: Rows
    """The rollout starts from the first row, even where that is not held."""
    held: Mask

    @classmethod
    def observing(
        cls,
        latents: Float[Array, "time latent"],
        actions: Float[Array, "time action"],
        observed: Bool[Array, "time latent"],
    ) -> Self:
        """Return clamps on all the actions, and on the variables where they are observed."""
        commanded = jnp.ones(actions.shape, bool)
        return cls(jnp.hstack([latents, actions]), jnp.hstack([observed, commanded]))


class Cuts(NamedTuple):
    """Cuts are edges whose effect goes on seeing its cause as it was before the cut.

    A view is a set of causes that stand still. The prior runs once per view, and each mechanism is
    read from its own. So an edge can be cut in any prior, whatever it keeps in its carry.
    """

    views: Bool[Any, "view source"]
    view_of: Int[Any, " source"]
    active: Mask
    """Whether the cuts from each cause are in force."""

    @classmethod
    def of(cls, edges: Bool[np.ndarray, "source source"], active: Mask) -> Self:
        """Return the cuts of these edges, which are indexed [effect, cause]."""
        views, view_of = np.unique(edges, axis=0, return_inverse=True)
        return cls(views, view_of.ravel(), active)


class Noise(NamedTuple):
    """Noise is what each mechanism got wrong in a recording: `actual` less `expected`.

    The two are kept apart, so that a mechanism which expects the same again gives exactly `actual`.
    """

    actual: Rows
    expected: Rows


Timeline = tuple[Clamps | None, Noise | None, Mask | None]


class Scenario(NamedTuple):
    """A scenario is everything that a rollout depends on, other than the model."""

    environments: Int[Any, " latent"]
    """Per variable, the environment whose mechanism it follows."""
    clamps: Clamps | None = None
    """`unroll` needs these, and takes a step for each of their rows."""
    cuts: Cuts | None = None
    noise: Noise | None = None
    policy_environments: Int[Any, " action"] | None = None
    """Per action, the environment whose controller chooses it."""

    @property
    def timeline(self) -> Timeline:
        """The parts that have a row for each step."""
        return self.clamps, self.noise, self.cuts and self.cuts.active

    def over(self, timeline: Timeline) -> Self:
        """Return the same scenario with another `timeline`."""
        clamps, noise, active = timeline
        cuts = self.cuts and self.cuts._replace(active=active)
        return self._replace(clamps=clamps, cuts=cuts, noise=noise)

    def clamped(self, clamps: Clamps) -> Self:
        """Return the same scenario with these clamps."""
        return self._replace(clamps=clamps)


def settled(
    timeline: Timeline, expected: Float[Any, "*rows chosen"], sources: slice = np.s_[:]
) -> Float[Any, "*rows chosen"]:
    """Return these sources' values: as clamped, or else as their mechanisms and noise give them."""
    clamps, noise, _ = timeline
    assert clamps is not None
    where = expected.__array_namespace__().where
    if noise is not None:
        expected = noise.actual[..., sources] + (expected - noise.expected[..., sources])
    return where(clamps.held[..., sources], clamps.values[..., sources], expected)
