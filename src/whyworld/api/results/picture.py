"""How the light, the view and the noise of a video differ from those of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.data.trajectories import Episode
from whyworld.models.camera.correction import Changes
from whyworld.report.picture_text import describe_picture


def picture_of(episodes: Sequence[Episode]) -> dict[str, Any] | None:
    """Return the `picture` of a diagnosis of these encoded episodes, or None for tables."""
    known = [episode.picture for episode in episodes if episode.picture is not None]
    return summary(np.concatenate(known)) if known else None


def summary(changes: Float[np.ndarray, "frame change"]) -> dict[str, Any]:
    """Return each change's median over the frames that show it, or None where none does."""
    typical = Changes(
        *(
            float(np.quantile(sizes[sizes != 0], 0.5, method="lower")) if sizes.any() else 0.0
            for sizes in changes.T
        )
    )
    sizes = {
        "light": np.expm1(typical.light),
        "shading": -np.expm1(-typical.shading),
        "shift": typical.shift,
        "noise": typical.noise,
        "misalignment": typical.misalignment,
    }
    found = {
        "changed": bool(changes.any()),
        "share": float(changes.any(axis=1).mean()),
        **{name: round(float(size), 3) or None for name, size in sizes.items()},
        "compressed": bool(typical.compression),
        "blurred": bool(typical.blur),
    }
    return found | {"summary": describe_picture(found)}
