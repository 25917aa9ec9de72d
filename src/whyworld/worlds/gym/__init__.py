"""Recordings of any Gymnasium environment. Gymnasium is imported only once one is asked for."""

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.worlds.gym.settings import GymSettings


def simulate(identifier: str, settings: GymSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes of a Gymnasium environment, or say how to install Gymnasium."""
    try:
        from whyworld.worlds.gym.recording import record
    except ModuleNotFoundError as error:
        raise SettingError(
            f"gym:{identifier} needs {error.name}, which is not installed. "
            "Run pip install 'whyworld[gym]'."
        ) from None
    return record(identifier, settings, seed)
