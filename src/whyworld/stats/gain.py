"""What one model gains over another, and how sure that is."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

_BLOCKS = 24


class Gain(NamedTuple):
    """A gain is nats per step, with a standard error from how blocks of time differ."""

    mean: float
    error: float

    @classmethod
    def of(cls, gains: Float[np.ndarray, " row"]) -> "Gain":
        """Return the mean of each row's gain, and its error by the method of batch means."""
        means = [part.mean() for part in np.array_split(gains, min(_BLOCKS, len(gains)))]
        return cls(float(np.mean(means)), float(np.std(means) / np.sqrt(len(means))))

    def chance_above(self, threshold: float) -> float:
        """Return the chance that the true gain exceeds the threshold, if errors are normal."""
        return float(scipy.special.ndtr((self.mean - threshold) / (self.error + 1e-12)))
