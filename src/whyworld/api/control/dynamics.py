"""A model as a step function on NumPy arrays, and its linearisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from whyworld.analysis.control.state_space import StateSpace, step_history
from whyworld.api.blending import with_blend
from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import actions_of, frames_of, matched, numbers, variables_of
from whyworld.core.errors import DataError, SettingError
from whyworld.core.scaling import Scaling
from whyworld.report.text import counted, lines, listing, table, tell


@dataclass(frozen=True, eq=False, repr=False)
class Linearisation:
    """A linearisation is the state-space model of small deviations from a point.

    In it, x' = A x + B u + drift, and y = C x + D u.
    """

    A: Float[np.ndarray, "state state"]
    B: Float[np.ndarray, "state action"]
    C: Float[np.ndarray, "observation state"]
    D: Float[np.ndarray, "observation action"]
    dt: float | bool
    """Seconds per step. True is python-control's word for discrete time without a clock."""
    drift: Float[np.ndarray, " state"]
    """How far the point itself moves in a step: zero at an equilibrium."""
    states: list[str]
    actions: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the matrices and names as plain values that JSON can hold."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def __str__(self) -> str:
        values = np.column_stack([self.A, self.B, self.drift]).tolist()
        rows = [(name, *row) for name, row in zip(self.states, values, strict=True)]
        return lines(*table(("next", *self.states, *self.actions, "drift"), rows))

    __repr__ = __str__


class Dynamics:
    """Dynamics are a model as a step function on NumPy arrays.

    A state is a row of numbers in the user's units, and holds all that the model remembers.
    """

    def __init__(self, fitted: Fitted, environment: str | None) -> None:
        fitted.check_has_time("take steps")
        if fitted.image_codec is not None:
            raise SettingError(
                "A model of images cannot be stepped, linearised or planned with. Use `predict`, "
                "or fit a model on its variables from `encode`, together with the actions."
            )
        self._fitted = fitted = with_blend(fitted, environment)
        manifest, schema = fitted.manifest, fitted.manifest.data
        self.environment = environment or (schema.reference, *manifest.adapted)[-1]
        index = schema.environment_index(self.environment)
        self._space = space = StateSpace.of(fitted.world, index, len(schema.actions))
        self._blank = np.asarray(space.blank(), float)
        self.observations, self.actions = list(schema.observations), list(schema.actions)
        self.states = [
            *(fitted.sources[source] + f"[-{lag}]" * (lag > 0) for lag, source in space.slots),
            *(f"hidden[{place}]" for place in range(len(self._blank))),
        ]
        self.frames = space.clock
        """In one step."""
        self.dt = schema.step and schema.step * self.frames
        """Seconds per step, or None where the data had no clock."""
        self.context = self.frames * (space.prior.memory if space.recurrent else space.depth)
        """Frames that `start` should be given."""
        sources = [slot.source for slot in space.slots]
        centres = np.array([*fitted.units.centre, *manifest.action_scaling.centre])
        self._units = Scaling(
            centre=(*centres[sources], *np.zeros(len(self._blank))),
            spread=(*fitted.source_spreads[sources], *np.ones(len(self._blank))),
        )
        if self.frames > 1:
            tell(f"A step of this model is {self.frames} frames, and a state holds their mean.")

    def start(self, observations: ArrayLike, actions: ArrayLike | None = None) -> np.ndarray:
        """Return the state at the last of these rows. `actions` are those between them.

        Before the first row, the system is taken to have rested there under the first action.
        Without `actions`, each is taken to have been at its mean.
        """
        history = self._past(observations, actions)
        return self._units.restore(self._space.state_after(history, self._blank))

    def step(self, state: ArrayLike, action: ArrayLike = ()) -> np.ndarray:
        """Return the expected next state. Leading axes are batches."""
        states, actions = matched(self._standard(state), self._standard_action(action))
        count = states.size // len(self.states)
        rows = (batch.reshape(count, batch.shape[-1]) for batch in (states, actions))
        return self._units.restore(np.asarray(self._space.steps(*rows)).reshape(states.shape))

    def rollouts(self, state: ArrayLike, actions: ArrayLike) -> np.ndarray:
        """Return the observations after each of `actions`, from one state.

        The actions are shaped (..., step, action).
        """
        start, actions = self._standard(state), self._standard_action(actions)
        if start.ndim > 1 or actions.ndim < 2:
            raise DataError("Give one state, and actions with a row for each step.")
        batch = actions.reshape(int(np.prod(actions.shape[:-2])), *actions.shape[-2:])
        seen = np.asarray(self._space.rollouts(start, batch))
        seen = seen.reshape(*actions.shape[:-1], len(self.observations))
        manifest = self._fitted.manifest
        return manifest.data.wrapped(manifest.observation_scaling.restore(seen))

    def observe(self, state: ArrayLike) -> np.ndarray:
        """Return the columns that a state shows. Leading axes are batches."""
        return frames_of(self._fitted, self._standard(state)[..., : self._space.prior.latents])

    def linearise(self, state: ArrayLike, action: ArrayLike = ()) -> Linearisation:
        """Return the Jacobians of `step` and `observe` at this point."""
        point = self._standard(state), self._standard_action(action)
        if point[0].ndim > 1 or point[1].ndim > 1:
            raise DataError("Give one state and one action to linearise at, not several.")
        a, b, c = (np.asarray(matrix, float) for matrix in self._space.jacobians(*point))
        manifest, spread = self._fitted.manifest, np.array(self._units.spread)
        return Linearisation(
            A=spread[:, None] * a / spread,
            B=spread[:, None] * b / np.array(manifest.action_scaling.spread),
            C=np.array(manifest.observation_scaling.spread)[:, None] * c / spread,
            D=np.zeros((len(self.observations), len(self.actions))),
            dt=self.dt or True,
            drift=self.step(state, action) - np.asarray(state),
            states=list(self.states),
            actions=list(self.actions),
        )

    def __repr__(self) -> str:
        return lines(
            f"Dynamics as {self.environment}, in steps of {counted(self.frames, 'frame')}.",
            f"State: {listing(self.states)}",
            f"Actions: {listing(self.actions)}",
        )

    def _past(
        self, observations: ArrayLike, actions: ArrayLike | None
    ) -> Float[np.ndarray, "step source"]:
        """Return the user's rows as steps of the model, in standard units."""
        values = np.atleast_2d(variables_of(self._fitted, observations))
        done = np.zeros((len(values), len(self.actions)))
        if actions is not None and numbers(actions, "action").size:
            done = np.atleast_2d(self._standard_action(actions))
        if values.ndim > 2 or done.ndim > 2 or len(done) not in (len(values) - 1 or 1, len(values)):
            raise DataError(
                f"These are observations of the shape {np.shape(observations)} and actions of the "
                f"shape {done.shape}. Give the rows of one episode, and an action between each two."
            )
        return step_history(self._fitted.world, values, done, self.context)

    def _standard(self, state: ArrayLike) -> Float[np.ndarray, "*batch state"]:
        values = numbers(state, "state")
        if values.shape[-1:] != (len(self.states),) or not values.size:
            raise DataError(
                f"The state has the shape {values.shape}, and this model's holds "
                f"{listing(self.states)}. Get one from `start`."
            )
        return self._units.standardise(values)

    def _standard_action(self, action: ArrayLike) -> Float[np.ndarray, "*batch action"]:
        return self._fitted.manifest.action_scaling.standardise(actions_of(self._fitted, action))
