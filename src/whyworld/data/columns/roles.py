"""Which columns are observations and which are actions."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import Columns
from whyworld.data.notes import listed
from whyworld.data.options import ReadOptions, Selector


class SignalColumns(NamedTuple):
    """The signals are the observed and the commanded columns, by position and in order of use."""

    observations: list[int]
    actions: list[int]
    by_position: bool
    disturbances: list[int]
    """The last of the actions, where --disturbances names any."""


def renames_for(options: ReadOptions, like: Schema | None) -> dict[str, str]:
    """Return the model's renames, and over them the user's."""
    return (like.renames if like else {}) | options.renames()


def action_selector(options: ReadOptions, file: str) -> Selector | None:
    """Return --actions as a choice of columns, or refuse an array of values."""
    if isinstance(options.actions, np.ndarray):
        if options.actions.dtype.kind in "UO" and options.actions.ndim == 1:
            return options.actions.tolist()
        raise SettingError(
            f"An array of actions goes with one array of observations, not with {file}. "
            "Name the action columns instead."
        )
    return options.actions


def choose_actions(
    columns: Columns,
    options: ReadOptions,
    like: Schema | None,
    taken: Collection[int],
    own: Callable[[Collection[int]], Iterable[int]],
) -> tuple[list[int], list[int]]:
    """Return the actions with the disturbances last, and those that --disturbances names.

    Options come first, then the model's columns, then the source's `own` among those not taken.
    """
    selector, named = action_selector(options, columns.file), []
    if options.disturbances is not None:
        named = columns.select(options.disturbances, "--disturbances", taken)
    taken = {*taken, *named}
    remembered = tuple(name for name in like.actions if name in like.disturbances) if like else ()
    if selector is not None:
        actions = columns.select(selector, "--actions", taken)
        if like is not None and not named and len(actions) < len(like.actions):
            actions += model_columns(columns, remembered, "disturbance")
    elif like is not None:
        names = tuple(name for name in like.actions if not (named and name in remembered))
        actions = model_columns(columns, names, "action")
    else:
        actions = list(own(taken))
    return [at for at in dict.fromkeys(actions) if at not in named] + named, named


def choose_signals(
    columns: Columns,
    options: ReadOptions,
    like: Schema | None,
    *,
    taken: Collection[int],
    usable: Callable[[list[int]], list[int]],
    own_actions: Collection[int] = (),
) -> SignalColumns:
    """Choose the observations and the actions among the columns that are not `taken`.

    Options come first, then the model's columns, then whichever others are `usable`.
    """
    selectors = [action_selector(options, columns.file), options.observations, options.disturbances]
    actions, disturbances = choose_actions(columns, options, like, taken, lambda _: own_actions)
    taken = {*taken, *actions}
    if selectors[1] is not None:
        observations = columns.select(selectors[1], "--observations", taken)
    elif like is not None:
        observations = model_columns(columns, like.observations, "observation")
    else:
        observations = usable([at for at in range(len(columns.names)) if at not in taken])
    # Beside a video, a table may hold actions alone.
    if not observations and not (like and like.image):
        raise DataError(
            f"{columns.file} has no column of numbers left to observe. Its columns are: "
            f"{listed(columns.names)}. Choose some with --observations."
        )
    chosen = observations + actions
    name, count = Counter(columns.names[at] for at in chosen).most_common(1)[0]
    if count > 1:
        if len(set(chosen)) < len(chosen):
            raise SettingError(
                f"{name!r} cannot be both an observation and an action. "
                "Give both --observations and --actions, with no column in common."
            )
        raise columns.repeated([at for at in sorted(chosen) if columns.names[at] == name])
    by_position = selectors[1] is not None and all(
        columns.by_position(selector) for selector in selectors if selector is not None
    )
    return SignalColumns(observations, actions, by_position, disturbances)


def model_columns(columns: Columns, names: tuple[str, ...], role: str) -> list[int]:
    """Return the position of each of a model's columns, or refuse a file that lacks one."""
    found = [columns.find(name) for name in names]
    lacking = [name for name, at in zip(names, found, strict=True) if at is None]
    if lacking:
        raise DataError(
            f"{columns.file} lacks the model's {role}{'s' * (len(lacking) > 1)} "
            f"{listed(lacking)}. Its columns are: {listed(columns.names)}. If the names differ, "
            f"map them with --rename OLD=NEW, or list {len(names)} in order with --{role}s."
        )
    return [at for at in found if at is not None]
