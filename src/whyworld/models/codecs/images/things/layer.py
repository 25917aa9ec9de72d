"""What a thing adds to the picture, by its state."""

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Float, Int


class Landmarks(eqx.Module):
    """Typical states of a thing. Any state is a blend of the nearest."""

    states: Float[np.ndarray, "landmark coordinate"]
    reach: float

    def __call__(
        self, states: Float[np.ndarray, "frame coordinate"]
    ) -> Float[np.ndarray, "frame landmark"]:
        nearness = -scipy.spatial.distance.cdist(states, self.states, "sqeuclidean") / (
            2 * self.reach**2
        )
        return scipy.special.softmax(nearness, axis=1).astype(np.float32)


class Layer(eqx.Module):
    coordinates: Int[np.ndarray, " coordinate"]
    """Of one thing, or of two where one hides the other."""
    landmarks: Landmarks
    pixels: Int[np.ndarray, " pixel"]
    """All that the thing can change."""
    looks: Float[np.ndarray, "landmark pixel"]
