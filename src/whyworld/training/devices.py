"""A batch divided among devices, which may belong to several processes.

The objective is still written for the whole batch, and XLA divides the work. So the devices change
only the order of sums, even where a loss compares the examples with each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int

from whyworld.core.progress import note
from whyworld.models.deferred import Array, PyTree, eqx, jax
from whyworld.training.processes import together

_AXIS = "examples"


@dataclass(frozen=True)
class ShardedBatches:
    """Every process chooses these batches alike, and need fetch only its share."""

    choose: Callable[[np.random.Generator, int], Int[np.ndarray, "step *group example"]]
    fetch: Callable[[Int[np.ndarray, "step *group example"]], PyTree]
    axes: tuple[int, ...] = ()
    """Where each fetched array has the examples, if not where the chosen numbers do."""

    @classmethod
    def rows(
        cls,
        count: int,
        size: int,
        fetch: Callable[[np.ndarray], PyTree],
        axes: tuple[int, ...] = (),
    ) -> Self:
        """Return batches that are each `size` of `count` rows, drawn with replacement."""
        return cls(lambda random, steps: random.integers(count, size=(steps, size)), fetch, axes)

    def __call__(self, random: np.random.Generator, steps: int) -> PyTree:
        """Return so many whole batches."""
        return self.fetch(self.choose(random, steps))


@dataclass(frozen=True)
class DataParallel:
    """Data parallelism splits each batch among a mesh of devices, and copies the model."""

    batches: ShardedBatches
    mesh: "jax.sharding.Mesh"
    axis: int
    size: int

    @classmethod
    def of(cls, batches: object, label: str) -> Self | None:
        """Return None if the stage is to run whole, on one device of each process."""
        devices = jax.devices() if together() else jax.local_devices()
        if len(devices) == 1 or not isinstance(batches, ShardedBatches):
            return None
        *before, size = batches.choose(np.random.default_rng(0), 1).shape
        if size % len(devices):
            note(f"{label}: batches of {size} cannot be divided among {len(devices)} devices.")
            return None
        devices = sorted(devices, key=lambda device: device.process_index)
        return cls(batches, jax.sharding.Mesh(np.array(devices), (_AXIS,)), len(before), size)

    @property
    def everywhere(self) -> "jax.sharding.NamedSharding":
        """The sharding that copies an array to every device."""
        return self._sharding()

    def _sharding(self, *axes: str | None) -> "jax.sharding.NamedSharding":
        return jax.sharding.NamedSharding(self.mesh, jax.sharding.PartitionSpec(*axes))

    def draw_share(self, random: np.random.Generator, steps: int) -> PyTree:
        """Draw this process's share of so many batches."""
        is_local = np.array(
            [device.process_index == jax.process_index() for device in self.mesh.devices]
        )
        chosen = self.batches.choose(random, steps)
        return self.batches.fetch(chosen[..., is_local.repeat(self.size // len(is_local))])

    def joined(self, share: PyTree) -> PyTree:
        """Return the whole batches, of which each device holds its part."""

        def join(part: np.ndarray, axis: int) -> Array:
            sharding = self._sharding(*[None] * axis, _AXIS)
            shape = (*part.shape[:axis], self.size, *part.shape[axis + 1 :])
            return jax.make_array_from_process_local_data(sharding, np.asarray(part), shape)

        parts, shape = jax.tree.flatten(share)
        axes = self.batches.axes or [self.axis] * len(parts)
        return jax.tree.unflatten(shape, map(join, parts, axes))

    def copied(self, tree: PyTree) -> PyTree:
        """Return the tree with its arrays on every device."""

        def copy(leaf: PyTree) -> PyTree:
            if not eqx.is_array(leaf):
                return leaf
            host = np.asarray(leaf)
            return jax.make_array_from_process_local_data(self.everywhere, host, host.shape)

        return jax.tree.map(copy, tree)


def gathered(tree: PyTree) -> PyTree:
    """Return arrays that were on every device as ordinary ones."""
    return jax.device_put(jax.tree.map(np.asarray, tree))
