"""What acting is for, and what the actions may be."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from whyworld.api.fitted import Fitted
from whyworld.core.errors import SettingError
from whyworld.core.kinds import shortest
from whyworld.report.text import listing, tell

Goal = Mapping[str, float]
Cost = Callable[[Mapping[str, np.ndarray]], ArrayLike]
"""Of a step, from its actions and the observations that they led to, by name."""
Limits = Mapping[str, tuple[float, float]]


class _Columns(dict[str, np.ndarray]):
    def __missing__(self, name: Any) -> np.ndarray:
        raise SettingError(f"The cost reads {name!r}. Read by name, from: {listing(self)}.")


class Aim:
    """An aim is the cost of a step: the squared distance from a goal, plus the user's own cost."""

    def __init__(self, fitted: Fitted, goal: Goal | None, cost: Cost | None) -> None:
        manifest = fitted.manifest
        self._names = *manifest.data.observations, *manifest.data.actions
        spreads = *manifest.observation_scaling.spread, *manifest.action_scaling.spread
        self._spreads = dict(zip(self._names, spreads, strict=True))
        self._angles = manifest.data.angles
        if cost is not None and not callable(cost):
            raise SettingError("The cost must be a function, like lambda x: x['speed'] ** 2.")
        self._goal, self._cost = _named("goal", goal, self._names, "VALUE"), cost
        for name, value in self._goal.items():
            if not isinstance(value, Real) or not np.isfinite(float(value)):
                raise SettingError(f"The goal for {name} is {value!r}. Give a finite number.")

    def __call__(
        self,
        observations: Float[np.ndarray, "*batch observation"],
        actions: Float[np.ndarray, "*batch action"],
    ) -> Float[np.ndarray, "*batch"]:
        """Return the cost of each step, from values in the user's units."""
        values = np.concatenate([observations, actions], axis=-1)
        columns = _Columns(zip(self._names, np.moveaxis(values, -1, 0), strict=True))
        total = np.zeros(values.shape[:-1])
        for name, value in self._goal.items():
            miss = columns[name] - value
            if name in self._angles:
                miss = shortest(miss, np.array(self._angles[name].period))
            total += (miss / self._spreads[name]) ** 2
        if self._cost is None:
            return total
        extra = np.asarray(self._cost(columns))
        if extra.shape != total.shape or extra.dtype.kind not in "biuf":
            raise SettingError(
                f"The cost got arrays of the shape {total.shape}, and gave {extra.dtype} of the "
                f"shape {extra.shape}. Return a number for each element, without summing."
            )
        return total + extra


def action_limits(
    names: Sequence[str], limits: Limits | None, usual: Limits
) -> Float[np.ndarray, "2 action"]:
    """Return each action's lowest and highest value: as given, or else the usual ones."""
    given = {**usual, **_named("limits", limits, names, "(LOWEST, HIGHEST)")}
    for name in names:
        try:
            lowest, highest = map(float, given[name])
        except (KeyError, TypeError, ValueError):
            lowest = highest = np.nan
        if not -np.inf < lowest <= highest < np.inf:
            raise SettingError(
                f"Say how far {name} can go, in finite numbers: "
                f"limits={{{name!r}: (LOWEST, HIGHEST)}}."
            )
    return np.array([[*given[name]] for name in names], float).T


def check_actions(fitted: Fitted, wish: str) -> None:
    """Refuse a model without actions, and tell the user of any whose effect is doubtful."""
    names = fitted.manifest.data.actions
    if not names:
        raise SettingError(
            f"This model has no actions, so it cannot {wish}. Name them with --actions, and fit "
            "again."
        )
    edges = fitted.world.prior.structure().edges
    if edges is not None:
        idle = ~(np.asarray(edges)[:, -len(names) :] > 0.5).any(axis=0)
        if idle.any():
            tell(f"The model's graph shows no effect of {listing(np.array(names)[idle])}.")
    if fitted.driven:
        tell(
            f"In the recordings, {listing(names[i] for i in fitted.driven)} followed the state. "
            "The model may be wrong about other actions than that controller's."
        )


def _named(what: str, given: Any, names: Sequence[str], form: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SettingError(f"Give the {what} by name, like {{{names[0]!r}: {form}}}.")
    for name in given or ():
        if name not in names:
            raise SettingError(f"The {what} cannot name {name!r}. Choose from: {listing(names)}.")
    return dict(given or {})
