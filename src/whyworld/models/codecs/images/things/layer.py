"""What a thing adds to the picture, by its state."""

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Float, Int


class Landmarks(eqx.Module):
    """Landmarks are typical states of an object, and the centres of normalised radial bases."""

    states: Float[np.ndarray, "landmark coordinate"]
    reach: float

    def __call__(
        self, states: Float[np.ndarray, "frame coordinate"]
    ) -> Float[np.ndarray, "frame landmark"]:
        """Return each landmark's weight in each state."""
        nearness = -scipy.spatial.distance.cdist(states, self.states, "sqeuclidean") / (
            2 * self.reach**2
        )
        return scipy.special.softmax(nearness, axis=1).astype(np.float32)


class AppearanceLayer(eqx.Module):
    """An appearance layer is what an object adds to the picture at each of its landmarks."""

    coordinates: Int[np.ndarray, " coordinate"]
    """Of one thing, or of two where one hides the other."""
    landmarks: Landmarks
    pixels: Int[np.ndarray, " pixel"]
    """All that the thing can change."""
    looks: Float[np.ndarray, "landmark pixel"]
