"""The commonest job in one step: fit on what came before, and report on what came after."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from whyworld.api.arguments import DEFAULT_FALSE_ALARM, check_false_alarm
from whyworld.api.model import fit
from whyworld.api.recordings import Data, read_options
from whyworld.core.errors import DataError, SettingError
from whyworld.core.progress import showing
from whyworld.core.storage.files import MODEL_SUFFIX, PathLike, check_output
from whyworld.data.trajectories import Trajectories
from whyworld.formats import reading

if TYPE_CHECKING:
    from whyworld.api.reporting import Report

_OF_FIT = ("method", "variables", "effort", "seed", "settings", "require", "forbid")


def compare(
    before: Data,
    after: Data = None,
    *,
    split: int | None = None,
    false_alarm: float = DEFAULT_FALSE_ALARM,
    save_model: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> "Report":
    """Fit on `before`, and report on `after`. With `split`, both are `before`'s: the rows below
    that one, and the rest. The options are those of `fit` and `read`."""
    check_false_alarm(false_alarm)
    path = None if save_model is None else check_output(save_model, [MODEL_SUFFIX])
    fitting = {name: options.pop(name) for name in _OF_FIT if name in options}
    if (after is None) == (split is None):
        raise SettingError("Give either the recordings from after, or the row to --split at.")
    if split is None and isinstance(options.get("actions"), np.ndarray):
        raise SettingError(
            "One array of actions cannot belong to both sides. "
            'Give each as {"observations": ..., "actions": ...}.'
        )
    earlier, later = (options, options) if split is None else _halves(options, split)
    # The reference is one of the earlier environments.
    later = {name: value for name, value in later.items() if name != "reference"}
    with showing(progress):
        # Both are read first, so that a mistake in either does not cost a fit.
        # Each side keeps its notes, which the fit and the report print.
        old = _named(reading.read(before, read_options(earlier), like=None), "before")
        try:
            new = reading.read(
                before if after is None else after,
                read_options(later),
                like=old.schema,
                judging=True,
            )
        except DataError as error:
            raise (
                error
                if split is None
                else DataError(f"--split {split} reads the later side as --rows {split}:. {error}")
            ) from None
        model = fit(old, **fitting)
        if path is not None:
            model.save(path)
        return model.report(_named(new, "after"), false_alarm=false_alarm)


def _halves(options: dict[str, Any], split: int) -> tuple[dict[str, Any], dict[str, Any]]:
    first, stop = read_options(options).row_range()
    if not isinstance(split, Integral) or split <= first or (stop is not None and split >= stop):
        below = "" if stop is None else f" and below {stop}"
        raise SettingError(f"--split takes a whole number above {first}{below}, not {split!r}.")
    return options | {"rows": (first, int(split))}, options | {"rows": (int(split), stop)}


def _named(data: Trajectories, name: str) -> Trajectories:
    """Name the only environment, since the folder that the files lie in says nothing here."""
    if len(data.schema.environments) > 1:
        return data
    episodes = tuple(replace(episode, environment=name) for episode in data.episodes)
    schema = data.schema.model_copy(update={"environments": (name,)})
    return replace(data, episodes=episodes, schema=schema)
