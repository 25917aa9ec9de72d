"""A frame as the states of its things, and back."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from whyworld.models.codecs.autoencoder import ResidualMLP
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape, enlarged
from whyworld.models.codecs.images.things.features import ColourFeatures
from whyworld.models.codecs.images.things.layer import AppearanceLayer
from whyworld.models.codecs.images.things.locator import Locator, places_in
from whyworld.models.nn.networks import Dense

DRAWN_SIDE = 128
_ROWS_AT_ONCE = 128
_MOVED = 0.25


class StateRegressor(eqx.Module):
    """A state regressor maps a frame's measurements, through slow features, to objects' states."""

    slow_features: Dense
    network: ResidualMLP
    levels: Float[Array, "coordinate 2"]
    """Off and on, or twice the same for a coordinate that takes any value."""

    def __call__(
        self, measured: Float[Array, "frame measurement"]
    ) -> Float[Array, "frame coordinate"]:
        return self.read(self.slow_features(measured))

    def read(self, slow_features: Float[Array, "frame blend"]) -> Float[Array, "frame coordinate"]:
        """Return the states of these slow features, with each switch rounded to off or on."""
        values, (off, on) = self.network(slow_features), self.levels.T
        return jnp.where(off == on, values, jnp.where(values > (off + on) / 2, on, off))


_read = eqx.filter_jit(StateRegressor.__call__)


class ObjectStateCodec(AbstractImageCodec, eqx.Module):
    """An object-state codec takes a frame as the states of its objects, and draws it in layers."""

    shape: Shape = eqx.field(static=True)
    features: ColourFeatures
    locators: tuple[Locator, ...]
    """Their places follow the features' measurements."""
    regressor: StateRegressor
    owners: Int[np.ndarray, " coordinate"]
    """Things are counted from 0, and each one's coordinates stand together."""
    backdrop: Float[np.ndarray, " pixel"]
    layers: tuple[AppearanceLayer, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"thing{thing + 1}" + f"_{coordinate + 1}" * (count > 1)
            for thing, count in enumerate(np.bincount(self.owners).tolist())
            for coordinate in range(count)
        )

    @property
    def groups(self) -> Int[np.ndarray, " coordinate"]:
        return self.owners

    @property
    def spans(self) -> Float[np.ndarray, "2 coordinate"]:
        """The lowest and highest states that are drawn. A rare one lies many sd out."""
        spans = np.tile([[-1.0], [1.0]], len(self.owners))
        for layer in self.layers:
            spans[:, layer.coordinates] = np.quantile(layer.landmarks.states, (0, 1), axis=0)
        return spans

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame coordinate"]]:
        def view(frames: Frames) -> np.ndarray:
            places = places_in(frames, self.features, self.locators)
            measured = np.hstack([self.features(frames), places])
            # Blocks of one size compile once.
            measured = np.pad(measured, ((0, -len(frames) % _ROWS_AT_ONCE), (0, 0)))
            blocks = np.split(measured, len(measured) // _ROWS_AT_ONCE)
            return np.concatenate([_read(self.regressor, jnp.asarray(block)) for block in blocks])[
                : len(frames)
            ]

        return view

    def decode_chunk(self, values: Float[np.ndarray, "frame coordinate"]) -> Frames:
        pixels = np.tile(self.backdrop, (len(values), 1))
        for layer in self.layers:
            states = np.nan_to_num(values[:, layer.coordinates])
            pixels[:, layer.pixels] += layer.landmarks(states) @ layer.looks
        return enlarged(pixels, self.shape, DRAWN_SIDE)

    def stale_pixels(
        self,
        before: Float[np.ndarray, "*#batch coordinate"],
        after: Float[np.ndarray, "*#batch coordinate"],
    ) -> Bool[np.ndarray, "..."]:
        moved = np.abs(after - before) > _MOVED
        rows = moved.reshape(-1, len(self.owners))
        stale = np.zeros((len(rows), len(self.backdrop)), bool)
        for layer in self.layers:
            stale[:, layer.pixels] |= rows[:, layer.coordinates].any(axis=1, keepdims=True)
        mask = enlarged(np.where(stale, 1.0, -1.0), self.shape, DRAWN_SIDE).any(-1, keepdims=True)
        return mask.reshape(*moved.shape[:-1], *mask.shape[1:])
