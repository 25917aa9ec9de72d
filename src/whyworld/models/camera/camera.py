"""What a model knows of its camera."""

import numpy as np
from jaxtyping import Float

from whyworld.models.camera.background import Background
from whyworld.models.camera.correction import Changes, Corrector
from whyworld.models.camera.usual import Usual
from whyworld.models.trees import Part


class Camera(Part):
    """A camera is a scene's usual picture, and how far off the variables are read in another."""

    background: Background
    usual: Usual
    sizes: Float[np.ndarray, " change"]
    """Of each of the `Changes`, as it was tried on training frames."""
    errors: Float[np.ndarray, "change variable"]
    """The mean error that each then left in the variables, in standard units."""
    slopes: Float[np.ndarray, "2 value"] | None
    """What a pixel's shift down or right adds to the image codec's values, in standard units.

    None where the background is sure to show any shift.
    """

    def corrector(self) -> Corrector:
        """Return a corrector for one run of frames."""
        return Corrector(self.background, self.usual)

    def floors(
        self, changes: Float[np.ndarray, "frame change"]
    ) -> Float[np.ndarray, "frame variable"]:
        """Return the size of error that the variables may have in frames with these changes."""
        shares = np.abs(changes) / self.sizes
        # Rounding and resampling cost nearly as much for a small change as for a large one.
        shares[:, _UNDONE] = np.sqrt(shares[:, _UNDONE])
        return np.sqrt(shares**2 @ self.errors**2)


_UNDONE = [Changes._fields.index(name) for name in ("light", "shading", "shift")]
