"""What the kitchen holds at one moment, and its ten variables as 18 scalars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Position = tuple[float, float, float]
"""In metres: x away from the camera, y up and z to the left."""

COUNTER_HEIGHT = 0.98
IN_MICROWAVE = (1.0, 1.87, -1.2)
IN_PAN = (0.87, 1.0, -1.23)
FULL_FLAME = 4


class Egg(NamedTuple):
    """This is the state of the egg."""

    position: Position
    held: bool = False
    broken: bool = False
    cooked: bool = False


class Plate(NamedTuple):
    """This is the state of the plate."""

    position: Position
    held: bool = False


class KitchenState(NamedTuple):
    """A state is the ten variables in the published order, and then the number of steps done.

    A burner is the size of its flame, from 0 (off) to FULL_FLAME. The truth says only if it is on.
    """

    cabinet: bool = False
    egg: Egg = Egg((0.72, COUNTER_HEIGHT, -0.76))
    microwave_power: bool = False
    microwave_door: bool = False
    plate: Plate = Plate((0.88, COUNTER_HEIGHT, -0.48))
    burner_front_right: int = 0
    burner_front_left: int = 0
    burner_back_left: int = 0
    burner_back_right: int = 0
    toaster: bool = False
    steps: int = 0

    @property
    def burners(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in BURNERS}

    def scalars(self) -> tuple[float, ...]:
        """Return the ten variables as the 18 scalars that are scored."""
        egg, plate = self.egg, self.plate
        return (
            self.cabinet,
            *(egg.broken, *egg.position, egg.cooked, egg.held),
            *(self.microwave_power, self.microwave_door),
            *(*plate.position, plate.held),
            *(flame > 0 for flame in self.burners.values()),
            self.toaster,
        )


VARIABLES = KitchenState._fields[:-1]
BURNERS = tuple(name for name in VARIABLES if name.startswith("burner"))
NAMES = (
    "cabinet_open",
    *("egg_broken", "egg_x", "egg_y", "egg_z", "egg_cooked", "egg_held"),
    *("microwave_on", "microwave_open"),
    *("plate_x", "plate_y", "plate_z", "plate_held"),
    *(f"{name}_on" for name in BURNERS),
    "toaster_on",
)
KINDS = tuple("continuous" if n.endswith(("_x", "_y", "_z")) else "categorical" for n in NAMES)
GROUPS = np.repeat(np.arange(len(VARIABLES)), [{"egg": 6, "plate": 4}.get(n, 1) for n in VARIABLES])


def mixture(sources: Sequence[KitchenState]) -> KitchenState:
    """Return a state that takes each of the ten variables from its own source."""
    return KitchenState(*(source[variable] for variable, source in enumerate(sources)))  # pyright: ignore[reportArgumentType]
