"""The CausalWorld experiment of BISCUIT (Lippe et al., 2023), re-created from its description.

Three fingers move at random in a bowl and knock a cube about. MuJoCo is imported only once the
world is asked for.
"""

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.worlds.trifinger.settings import TrifingerSettings


def simulate(settings: TrifingerSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes of the robot hand, or say how to install MuJoCo."""
    try:
        from whyworld.worlds.trifinger.recording import record
    except ModuleNotFoundError as error:
        raise SettingError(
            f"trifinger needs {error.name}, which is not installed. "
            "Run pip install 'whyworld[mujoco]'."
        ) from None
    return record(settings, seed)
