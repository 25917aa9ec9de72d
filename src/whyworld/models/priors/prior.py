"""The contract for how variables move, written for one example. Batching is the caller's `vmap`."""

import abc
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.deferred import Array, PRNGKeyArray, jax
from whyworld.models.priors.calendar import Calendar
from whyworld.models.scenario import Scenario

if TYPE_CHECKING:
    from whyworld.models.priors.contact import Contact
    from whyworld.models.priors.sparse import HostPrior, SparsePrior
    from whyworld.models.priors.targets import TargetPrior

Carry = Any
Bank = TypeVar("Bank")


class Drive(NamedTuple):
    """A drive is what was done between one frame and the next."""

    action: Float[Array, "*time action"]


class Interactions(Protocol):
    """Interactions say which variables an action switches to another mechanism (BISCUIT)."""

    @property
    def repertoire(self) -> Float[Array, "sample action"]:
        """Actions that were recorded, to choose from."""
        ...

    def logits(
        self, z: Float[Array, "*batch latent"], action: Float[Array, "*batch action"]
    ) -> Float[Array, "*batch latent"]:
        """Return the log odds that the action touches each variable."""
        ...


class Structure(NamedTuple):
    """A structure is a prior's graph and its optional parts, each None where it has no such notion.

    Edges and changes are probabilities.
    """

    edges: Float[Array, "latent source"] | None
    """Indexed [effect, cause]. The causes are the variables, then the actions."""
    changes: Float[Array, "environment latent"] | None
    """Whether the mechanism differs from the reference's."""
    delays: Int[Array, "latent source"] | None = None
    """Steps that a cause takes to act, beyond the usual one."""
    confidence: Float[Array, "latent source"] | None = None
    """Of each edge, where the prior has a better measure than `edges`."""
    interactions: Interactions | None = None
    contacts: "Contact | None" = None
    """The bank of contacts, each of which switches edges on while two bodies touch."""
    lasting_edges: Float[Array, "latent source"] | None = None
    """Beside `contacts`, the edges that hold with or without them."""
    targets: "TargetPrior | None" = None
    """The mechanisms that read their own frame, and that known intervention targets replace."""
    equations: "SparsePrior | None" = None
    """The mechanisms, where each is an explicit function of the last few steps."""
    calendar: Calendar | None = None
    """What the date adds to each mechanism's mean, which `step` leaves out."""
    surprisal: Float[np.ndarray, "latent source"] | None = None
    """Minus the log p-value of each pair, where the method tests them."""
    contact_sizes: Float[np.ndarray, "environment bank"] | None = None
    """Beside `contacts`, each one's reach as a multiple of the reference's."""


class AbstractBelief(abc.ABC):
    """A belief is a distribution over each of the next frame's variables, on its own.

    Any leading axes are batch axes.
    """

    @property
    @abc.abstractmethod
    def mean(self) -> Float[Array, "*batch latent"]: ...

    @abc.abstractmethod
    def cost(self, value: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        """Return the negative log density of these values."""

    @abc.abstractmethod
    def sample(self, noise: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        """Return the value that this noise, in units of the belief's scale, leads to."""

    @abc.abstractmethod
    def noise(self, value: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        """Return the noise that `sample` turns into this value."""


class AbstractPrior(abc.ABC):
    """A prior says how the variables move from one step to the next."""

    @property
    @abc.abstractmethod
    def latents(self) -> int: ...

    @property
    @abc.abstractmethod
    def memory(self) -> int:
        """Steps that it should see before its beliefs are trusted."""

    @abc.abstractmethod
    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> Carry:
        """Fix whatever holds for a whole episode. With no key, take the likeliest graph."""

    @abc.abstractmethod
    def step(
        self, carry: Carry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[Carry, AbstractBelief]:
        """Predict the next latent, given this one and what was done in between."""

    @abc.abstractmethod
    def structure(self) -> Structure:
        """Return the graph, the changes between environments, and any optional parts."""

    @property
    def timeless(self) -> bool:
        """Whether each frame is a sample of its own, which says nothing of the next."""
        return False

    @property
    def instantaneous(self) -> bool:
        """Whether a variable may depend on others of its own frame, as `targets` then shows."""
        return False

    @property
    def is_light(self) -> bool:
        """Whether a step costs so little that a batch may be padded with idle episodes."""
        return False

    def angles(self) -> Float[np.ndarray, " source"] | None:
        """Return each source's period, or 0, where the prior treats some as angles."""
        return None

    def scenario(self, environment: int | Int[Array, ""]) -> Scenario:
        """Return the scenario in which every mechanism is as in one environment."""
        return Scenario(environment + np.zeros(self.latents, np.int32))

    def on_host(self, scenario: Scenario) -> "HostPrior | None":
        """Return a form of the prior that runs in NumPy, where it has one."""
        return None


def from_bank(bank: Bank, owners: Int[Array, "environment latent"], scenario: Scenario) -> Bank:
    """Return the mechanism of each variable, from a stack of which `owners` names each one's."""
    chosen = owners[scenario.environments, np.arange(owners.shape[1])]
    return jax.tree.map(lambda part: part[chosen], bank)
