"""What somebody else's model found, checked against the recordings that it is about."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from whyworld.analysis.truth import NotApplicableError
from whyworld.core.errors import DataError
from whyworld.core.paths import expanded
from whyworld.data.spool import Spool
from whyworld.data.trajectories import Trajectories
from whyworld.formats.arrays.files import load_arrays
from whyworld.report.text import counted, listing, tell

KEYS = ("variables", "independent_variables", "interactions", "edges", "targets")
_BESIDE = ("environments", "names", "length")
_MOST_VARIABLES = 1024


class Submission:
    """A submission is the arrays that another model found, checked against the data.

    An array that is absent makes a score not applicable. One that is wrong is refused.
    """

    def __init__(self, source: Any, data: Trajectories) -> None:
        self._arrays, self._data = _arrays(source), data
        if not self._arrays.keys() & set(KEYS):
            raise DataError(
                f"There is nothing to score among: {listing(map(str, self._arrays))}. "
                f"Name the arrays any of: {listing(KEYS)}."
            )
        if unused := [str(key) for key in self._arrays if key not in (*KEYS, *_BESIDE)]:
            tell(f"Arrays that were not used: {listing(unused)}.")
        # Now, since a score that does not apply would let a wrong array pass.
        self._checked: dict[str, Any] = {}
        for key in filter(self._arrays.__contains__, KEYS):
            self._checked[key] = getattr(self, f"_{key}")()

    def __getitem__(self, key: str) -> Any:
        if key not in self._checked:
            raise NotApplicableError(f"no `{key}` were given")
        return self._checked[key]

    @property
    def environments(self) -> list[str]:
        """The names of the rows of `targets`, with the reference first."""
        default = self._data.truth.get("environments", self._data.schema.environments)
        return [str(name) for name in np.ravel(self._arrays.get("environments", default))]

    def _variables(self) -> list[Float[np.ndarray, "time learned"]]:
        episodes = self._by_episode("variables", [len(episode) for episode in self._data.episodes])
        rows = np.concatenate(episodes)
        if np.isinf(rows).any() or np.isfinite(rows).all(axis=1).sum() < len(rows) / 2:
            raise DataError(
                "`variables` is infinite somewhere, or NaN in most frames. Give finite values, and "
                "NaN only for frames that are missing."
            )
        return episodes

    def _independent_variables(self) -> Float[np.ndarray, "row learned"]:
        values = _numbers(self._arrays["independent_variables"], "independent_variables")
        true = self._data.truth.get("independent_variables", values)
        rows = len(np.atleast_1d(true))
        if values.ndim != 2 or len(values) != rows or not 0 < values.shape[1] <= _MOST_VARIABLES:
            shape = f"({rows}, variables), a row for each of true_independent_observations"
            raise _misshapen("independent_variables", values, shape)
        if not np.isfinite(values).all():
            raise DataError("`independent_variables` is not finite everywhere. Encode every frame.")
        return values

    def _interactions(self) -> Bool[np.ndarray, "step learned"]:
        steps = self._by_episode(
            "interactions", [len(episode) - 1 for episode in self._data.episodes]
        )
        return _chances(np.concatenate(steps), "interactions") > 0.5

    def _edges(self) -> Float[np.ndarray, "learned source"]:
        edges = _numbers(self._arrays["edges"], "edges")
        count, actions = self._count(edges, 0), len(self._data.schema.actions)
        if edges.shape not in ((count, count), (count, count + actions)):
            wider = f", or ({count}, {count + actions}) with the actions" * bool(actions)
            raise _misshapen("edges", edges, f"({count}, {count}), indexed [effect, cause]{wider}")
        return _chances(edges, "edges")

    def _targets(self) -> Float[np.ndarray, "environment learned"]:
        targets, names = _numbers(self._arrays["targets"], "targets"), self.environments
        if targets.shape != (shape := (len(names), self._count(targets, -1))) or not names:
            raise _misshapen("targets", targets, f"{shape}, a row for each of {listing(names)}")
        return _chances(targets, "targets")

    def _count(self, values: np.ndarray, axis: int) -> int:
        known = self._checked.get("variables")
        return np.atleast_1d(values).shape[axis] if known is None else known[0].shape[1]

    def _by_episode(self, key: str, lengths: Sequence[int]) -> list[np.ndarray]:
        """Return an array per episode, from a padded block, one episode alone, or a list."""
        given = self._arrays[key]
        shape = f"({len(lengths)}, {max(lengths)}, variables), with 1 to {_MOST_VARIABLES} of those"
        if isinstance(given, list | tuple) and given and np.ndim(_numbers(given[0], key)) == 2:
            episodes = [_numbers(episode, key) for episode in given]
        else:
            block = _numbers(given, key)
            if block.ndim not in (2, 3) or (block.ndim == 2 and len(lengths) > 1):
                raise _misshapen(key, block, shape)
            episodes = list(block[None] if block.ndim == 2 else block)
        if len(episodes) != len(lengths):
            raise DataError(
                f"`{key}` has {counted(len(episodes), 'episode')}, and the data has "
                f"{len(lengths)}. Give it the shape {shape}."
            )
        width = episodes[0].shape[1]
        for episode, length in zip(episodes, lengths, strict=True):
            fits = episode.shape in ((length, width), (max(lengths), width))
            if not fits or not 0 < width <= _MOST_VARIABLES:
                raise DataError(
                    f"An episode of `{key}` has the shape {episode.shape}, where {length} rows are "
                    f"needed. Give `{key}` the shape {shape}."
                )
        return [episode[:length] for episode, length in zip(episodes, lengths, strict=True)]


def _arrays(source: Any) -> dict[str, Any]:
    if isinstance(source, str | os.PathLike):
        path = expanded(source)
        if not path.exists():
            raise DataError(f"There is no file {path}. Check its name.")
        if path.suffix.lower() != ".npz" or not path.is_file():
            raise DataError(f"{path} is no .npz file. Save what was found with numpy.savez.")
        try:
            return load_arrays(path, Spool())
        except PermissionError:
            raise DataError(f"Cannot read {path}. Check its permissions.") from None
    if not isinstance(source, Mapping):
        raise DataError(f"Give what was found as an .npz file, or a dict of: {listing(KEYS)}.")
    return {key: values for key, values in source.items() if values is not None}


def _numbers(values: Any, key: str) -> np.ndarray:
    if hasattr(values, "detach"):
        # PyTorch hands over no tensor that has a gradient or lies on a GPU.
        values = values.detach().cpu()
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return array.astype(float)
    except (TypeError, ValueError):
        pass
    raise DataError(f"`{key}` is not a block of real numbers. Convert it to one.")


def _chances(values: np.ndarray, key: str) -> np.ndarray:
    if not ((values >= 0) & (values <= 1)).all():
        raise DataError(
            f"`{key}` has values outside 0 to 1. Give 0 and 1 or probabilities, not logits or "
            "weights."
        )
    return values


def _misshapen(key: str, values: np.ndarray, expected: str) -> DataError:
    return DataError(f"`{key}` has the shape {values.shape}. Give it the shape {expected}.")
