"""Telling apart bodies that look alike, by where each was heading."""

import numpy as np
import scipy
from jaxtyping import Float, Int

from whyworld.models.trees import Part


class Twins(Part):
    """Twins are free bodies that one frame cannot tell apart."""

    columns: Int[np.ndarray, "twin value"]
    """Each one's variables, of which the first two are its place."""
    surprise: float
    """The sd, in pixels, by which a place misses the line through the two before it."""
    homes: Float[np.ndarray, "twin 2"]
    roaming: float
    """The sd of a twin's place about its home."""

    def linked(
        self, values: Float[np.ndarray, "frame value"], known: int = 0
    ) -> Int[np.ndarray, "frame value"]:
        """Return the order of each frame's columns in which every twin keeps to its own path.

        The first `known` frames are in that order already.
        """
        order = np.tile(np.arange(values.shape[1]), (len(values), 1))
        place, speed = self.homes.astype(float), np.zeros(self.homes.shape)
        unseen = np.full(len(place), np.inf)
        for frame, seen in enumerate(values[:, self.columns[:, :2]]):
            unseen += 1
            steps = np.where(np.isinf(unseen), 0, unseen)[:, None]
            ahead = np.sum(((place + steps * speed)[:, None] - seen) ** 2, axis=-1)
            away = np.sum((self.homes[:, None] - seen) ** 2, axis=-1) / self.roaming**2
            costs = np.nan_to_num(ahead / (self.surprise**2 * unseen[:, None] ** 3) + away)
            taken = scipy.optimize.linear_sum_assignment(
                costs if frame >= known else -np.eye(len(costs))
            )[1]
            order[frame, self.columns], seen = self.columns[taken], seen[taken]
            shown = np.isfinite(seen).all(axis=1)
            speed[shown] = ((seen - place) / unseen[:, None])[shown]
            place[shown], unseen[shown] = seen[shown], 0
        return order
