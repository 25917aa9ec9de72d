"""An environment's rendering as small square frames, with no display."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from whyworld.core.errors import SettingError

RENDER_MODE = "rgb_array"
_HEADLESS = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    # SDL would turn a request to terminate into an event that nobody reads.
    "SDL_NO_SIGNAL_HANDLERS": "1",
    # pygame greets on stdout, which is for results.
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


@contextmanager
def headless() -> Iterator[None]:
    """Let an environment render inside the block with no display."""
    added = {name: value for name, value in _HEADLESS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def photograph(env: gymnasium.Env, size: int) -> UInt8[np.ndarray, "size size 3"]:
    """Return the environment's present picture as a square RGB frame."""
    try:
        picture = Image.fromarray(np.ascontiguousarray(env.render(), np.uint8)).convert("RGB")
    except Exception as error:  # Each graphics library has errors of its own.
        raise SettingError(
            f"The environment cannot be rendered: {str(error).rstrip('.')}. "
            "Mend that, or use observation=state."
        ) from None
    # Averaging over areas keeps thin rods, and their sub-pixel positions.
    return np.asarray(picture.resize((size, size), Image.Resampling.BOX))
