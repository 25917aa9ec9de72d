"""What was read, and what looks wrong with it."""

import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.images.frames import spread
from whyworld.data.long.columns import each_column
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.trajectories import Trajectories

FEW_FRAMES = 100
_FEW_CODES = 6


def inspect_data(data: Trajectories) -> dict[str, Any]:
    """Return a summary of the data that can be written as JSON."""
    schema = data.schema
    observed = schema.observations + schema.measurements
    roles = ["observation"] * len(observed) + ["action"] * len(schema.actions)
    names = observed + schema.actions
    within = np.ones(data.frames - 1, bool)
    within[np.cumsum([len(episode) for episode in data.episodes])[:-1] - 1] = False
    columns, problems = [], dict[str, list[str]]()
    for name, role, values in zip(names, roles, _all_values(data), strict=True):
        # Blanks sort last.
        known = np.sort(values)[: len(values) - np.count_nonzero(np.isnan(values))]
        columns.append(_describe(name, role, known, len(values)) | _kind(schema, name))
        if problem := _problem(columns[-1], values.astype(float, copy=False), known, within):
            problems.setdefault(problem, []).append(name)
    episodes, frames = Counter[str](), Counter[str]()
    for episode in data.episodes:
        episodes[episode.environment] += 1
        frames[episode.environment] += len(episode)
    lengths = [len(episode) for episode in data.episodes]
    return {
        "layout": schema.layout,
        "image": None if schema.image is None else list(schema.image),
        "files": len({episode.file for episode in data.episodes}),
        "episodes": len(data),
        "frames": data.frames,
        "shortest": min(lengths),
        "longest": max(lengths),
        "step": schema.step,
        "stride": schema.stride,
        "time": schema.time_column,
        "reference": schema.reference,
        "environments": [
            {"name": name, "episodes": episodes[name], "frames": frames[name]}
            for name in schema.environments
        ],
        "columns": columns,
        "truth": sorted({*data.truth, *data.episodes[0].truth}),
        "notes": list(data.notes),
        "warnings": _warnings(data, problems),
    }


def note_odd_columns(data: Trajectories, notes: Notes, *, allow_empty: bool) -> None:
    """Note missing values, constant columns and exact copies."""
    observed = data.schema.observations + data.schema.measurements
    names, frames = observed + data.schema.actions, data.frames
    missing, constant, alike = np.zeros(len(names), int), [], dict[tuple, list[str]]()
    for at, column in enumerate(_all_values(data)):
        missing[at] = np.count_nonzero(np.isnan(column))
        ends = np.fmin.reduce(column), np.fmax.reduce(column)
        if ends[0] == ends[1]:
            constant.append(names[at])
        elif missing[at] < frames:
            # Adding zero turns -0.0 into 0.0, so that equal columns have equal bytes.
            alike.setdefault((*ends, zlib.crc32((column + 0).data)), []).append(names[at])
    # Actions are missing only where an episode has none at all, which has a note of its own.
    missing[len(observed) :] = 0
    empty = [name for name, count in zip(names, missing, strict=True) if count == frames]
    if empty and (not allow_empty or len(empty) == len(data.schema.observations)):
        raise DataError(
            f"There is no value at all for {listed(empty)}. Fill in some rows, or choose other "
            "columns with --observations."
        )
    if missing.any():
        holed = listed((name for name, count in zip(names, missing, strict=True) if count), 6)
        notes.add(Caution(f"Missing values in {holed}: {missing.sum():,}"))
    if frames < 2:
        return
    if constant:
        notes.add(Caution(f"Columns that never change: {listed(constant)}"))
    for copies in alike.values():
        if len(copies) > 1:
            notes.add(Caution(f"Columns that are exact copies of each other: {listed(copies)}"))


def _all_values(data: Trajectories) -> Iterator[Float[np.ndarray, " frame"]]:
    """Of each observation, and then of each action."""
    roles = [[episode.actions for episode in data.episodes]]
    if data.schema.image is None:
        roles.insert(0, [episode.observations for episode in data.episodes])
    elif data.schema.measurements:
        roles.insert(0, [e.measurements for e in data.episodes if e.measurements is not None])
    dtype = np.result_type(*{part.dtype for parts in roles for part in parts})
    return (column.astype(dtype, copy=False) for parts in roles for column in each_column(parts))


def _describe(
    name: str, role: str, known: Float[np.ndarray, " known"], frames: int
) -> dict[str, Any]:
    """Describe a column by its values in order, without the blanks."""
    levels = np.append(known[:1], known[1:][known[1:] != known[:-1]]).astype(float)
    return {
        "name": name,
        "role": role,
        "minimum": float(levels[0]) if len(levels) else None,
        "maximum": float(levels[-1]) if len(levels) else None,
        "missing": frames - len(known),
        "resolution": float(f"{np.diff(levels).min():.6g}") if len(levels) > 1 else None,
    }


def _kind(schema: Schema, name: str) -> dict[str, Any]:
    if (labels := schema.labels.get(name)) is not None:
        return {"kind": labels.kind, "labels": list(labels.names)}
    if (angle := schema.angles.get(name)) is not None:
        return {"kind": "angle", "range": [angle.low, angle.low + angle.period]}
    return {"kind": "number"}


def _warnings(data: Trajectories, problems: dict[str, list[str]]) -> list[str]:
    warnings = []
    if data.frames < FEW_FRAMES:
        warnings.append(f"There are few frames to learn from: {data.frames}.")
    if single := sum(len(episode) == 1 for episode in data.episodes):
        warnings.append(f"Episodes of a single frame, which show no change over time: {single}.")
    if data.schema.image is not None:
        warnings += _image_warnings(data)
    return warnings + [f"{listed(names)}: {problem}." for problem, names in problems.items()]


def _image_warnings(data: Trajectories) -> list[str]:
    episodes = [data.episodes[at].observations for at in spread(len(data))]
    sample = [frames[at] for frames in episodes for at in spread(len(frames))]
    if len(sample) > 1 and all(np.array_equal(frame, sample[0]) for frame in sample):
        return ["In a sample of the frames, all are the same picture."]
    if all(frame.max() <= 1 for frame in sample):
        return ["In a sample of the frames, all are black: whole-number pixels run from 0 to 255."]
    return []


def _problem(
    column: dict[str, Any],
    series: Float[np.ndarray, " frame"],
    known: Float[np.ndarray, " known"],
    within: np.ndarray,
) -> str | None:
    if column["missing"] > len(series) / 5:
        return "over a fifth of the values are missing"
    if column["resolution"] is None:
        return "the value never changes, so nothing can be learned about it"
    changes = np.diff(series)
    if not (is_step := within & ~np.isnan(changes)).all():
        changes = changes[is_step]
    if len(changes) < 20 or column["kind"] != "number":
        return None
    if column["resolution"] == 1 and 2 <= column["maximum"] - column["minimum"] < _FEW_CODES:
        return "there are only a few whole values; if they are codes, add --kinds COLUMN=category"
    if column["role"] == "action":
        return None
    if changes[0] != 0 and np.allclose([changes.min(), changes.max()], changes[0], 1e-3, 0):
        return "this moves like a clock or a counter; name it with --time, or leave it out"
    low, high = known[len(known) // 50], known[-1 - len(known) // 50]
    if high > low and max(low - column["minimum"], column["maximum"] - high) > 50 * (high - low):
        return "some values lie far from the rest; if they are error codes, empty those cells"
    if (changes == 0).mean() > 0.8:
        return "most rows repeat the one before, as with a coarse or slow sensor or a setting"
    return None
