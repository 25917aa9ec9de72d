"""A plant that can be logged for millions of rows, and in which one effect halves near the end."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

ACTIONS = ("u1", "u2")
CHANGED_SHARE = 0.01
_KEPT = 0.6
_NOISE = 0.1
_HOLD = 5
_STEP = 0.1
_ROWS_AT_ONCE = 100_000


class Plant(NamedTuple):
    """Each variable follows itself and the tanh of two other variables or actions."""

    weights: Float[np.ndarray, "variable source"]
    worn: int
    """The variable whose strongest cause does half as much after the change."""

    @classmethod
    def draw(cls, variables: int, random: np.random.Generator) -> Self:
        weights = np.zeros((variables, variables + len(ACTIONS)))
        for at, own in enumerate(weights):
            # Causes come earlier, so that no loop can lock up.
            earlier = [*range(variables, len(own)), *range(at)]
            causes = random.choice(earlier, 2, replace=False)
            own[causes] = random.choice([-1, 1], 2) * random.uniform(0.3, 0.6, 2)
        return cls(weights, int(random.integers(variables)))

    @property
    def names(self) -> list[str]:
        return [f"x{at + 1}" for at in range(len(self.weights))]

    @property
    def edges(self) -> set[tuple[str, str]]:
        """From cause to effect, without those of a variable to itself."""
        sources = [*self.names, *ACTIONS]
        return {(sources[cause], sources[effect]) for effect, cause in np.argwhere(self.weights)}

    def run(
        self, rows: int, onset: int, random: np.random.Generator
    ) -> Iterator[Float[np.ndarray, "row source"]]:
        """The log, a part at a time. Row `onset` is the first that the change has touched."""
        import jax

        variables = len(self.weights)
        wear = np.zeros_like(self.weights)
        strongest = np.abs(self.weights[self.worn]).argmax()
        wear[self.worn, strongest] = self.weights[self.worn, strongest] / 2

        def step(state: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
            action, noise, changed = inputs
            row = jax.numpy.concatenate([state, action])
            return _KEPT * state + (self.weights - changed * wear) @ jax.numpy.tanh(
                row
            ) + noise, row

        state = jax.numpy.zeros(variables)
        for first in range(0, rows, _ROWS_AT_ONCE):
            actions = random.uniform(-2, 2, (_ROWS_AT_ONCE // _HOLD, len(ACTIONS))).repeat(_HOLD, 0)
            noise = _NOISE * random.standard_normal((_ROWS_AT_ONCE, variables), np.float32)
            changed = first + np.arange(_ROWS_AT_ONCE) + 1 >= onset
            state, part = jax.lax.scan(step, state, (actions, noise, changed))
            yield np.asarray(part)[: rows - first]

    def write(self, path: Path, rows: int, onset: int, random: np.random.Generator) -> None:
        """As one CSV file, with a clock, and a column `phase` that tells the change."""
        import pyarrow as pa
        from pyarrow import csv

        first = 0
        with path.open("wb") as file:
            for part in self.run(rows, onset, random):
                numbers = first + np.arange(len(part))
                columns = {
                    "time": (_STEP * numbers).round(1),
                    **dict(zip([*self.names, *ACTIONS], part.T.round(4), strict=True)),
                    "phase": pa.array(["normal", "worn"]).take(1 * (numbers >= onset)),
                }
                style = csv.WriteOptions(include_header=not first, quoting_style="none")
                csv.write_csv(pa.table(columns), file, style)
                first += len(part)
