"""One kind for each column over all recordings: the model's, the user's, or else a guess."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError, SettingError
from whyworld.core.kinds import Angle, Labels
from whyworld.core.schema import Schema
from whyworld.data.columns.names import Columns, folded
from whyworld.data.kinds.angles import angle_for, guess_angle
from whyworld.data.kinds.counters import unwrapped_count, wrap_period
from whyworld.data.kinds.labels import (
    MOST_GUESSED_LABELS,
    MOST_LABELS,
    as_label,
    is_named_like_a_code,
    labels_of,
    too_many,
    unseen,
    value_of,
)
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording

_FIRST_ROWS = 10_000
_ZERO_AND_ONE = Labels(names=("0", "1"), switch=True)


def asked_kinds(columns: Columns, options: ReadOptions) -> dict[str, str]:
    """Return what --kinds says, by column. Where entries overlap, the last holds."""
    return {
        columns.names[at]: kind
        for pattern, kind in options.column_kinds().items()
        for at in columns.select(pattern, "--kinds")
    }


def with_kinds(
    recordings: list[Recording], options: ReadOptions, like: Schema | None, notes: Notes
) -> list[Recording]:
    """Return recordings in which a column has one kind, and a number means one label."""
    if like is not None:
        if options.kinds:
            notes.add("The model keeps the kinds of columns that it was fitted with")
        kinds = (_as_kinds(recording, like.labels, like.angles) for recording in recordings)
        return [_unwrapped(recording, like.counters) for recording in kinds]
    first = recordings[0]
    names = first.observations + first.actions
    asked = asked_kinds(Columns(names, first.file), options)
    labels, angles = {}, {}
    counters = _counters(recordings, asked, notes)
    for name in (name for name in names if name not in counters):
        kind = _kind(name, recordings, asked.get(name), notes)
        if isinstance(kind, Labels):
            labels[name] = kind
        elif kind is not None:
            angles[name] = kind
    return [_unwrapped(_as_kinds(recording, labels, angles), counters) for recording in recordings]


def _counters(
    recordings: list[Recording], asked: Mapping[str, str], notes: Notes
) -> dict[str, float]:
    """Return the period of each observation that is a counter which wraps."""
    first = recordings[0]
    counters = {name: at for name, at in first.counters.items() if name in first.observations}
    if all(recording.is_written for recording in recordings):
        for name in (name for name in first.observations if name not in asked):
            if period := wrap_period([v for other in recordings for v in _column(other, name)]):
                counters[name] = period
                notes.add(
                    f"{name!r} was taken for a counter that wraps after {period:,.0f}, and was "
                    f'unwrapped; --kinds "{name}=number" takes it as it is'
                )
    return counters


def _unwrapped(recording: Recording, counters: Mapping[str, float]) -> Recording:
    if not counters:
        return recording
    episodes = []
    for episode in recording.episodes:
        values = episode.observations.astype(float)
        for at, name in enumerate(recording.observations):
            if name in counters:
                values[:, at] = unwrapped_count(values[:, at], counters[name])
        episodes.append(replace(episode, observations=values))
    return replace(recording, episodes=episodes, counters=counters)


def _column(recording: Recording, name: str) -> list[Float[np.ndarray, " _time"]]:
    role = "observations" if name in recording.observations else "actions"
    at = getattr(recording, role).index(name)
    return [getattr(episode, role)[:, at] for episode in recording.episodes]


def _distinct(episodes: Sequence[Float[np.ndarray, " _time"]]) -> Float[np.ndarray, " value"]:
    values = np.unique(np.concatenate(episodes))
    return values[np.isfinite(values)]


def _kind(
    name: str, recordings: list[Recording], asked: str | None, notes: Notes
) -> Labels | Angle | None:
    is_observed = name in recordings[0].observations
    written = [recording.labels[name] for recording in recordings if name in recording.labels]
    if asked not in (None, "category") and any(not (kind.switch or kind.codes) for kind in written):
        raise SettingError(
            f"--kinds takes {name!r} for numbers, but it holds {listed(written[0].names)}. "
            "To leave it out, choose the others with --observations."
        )
    if asked == "number":
        return None
    if asked not in (None, "category"):
        if not is_observed:
            raise SettingError(
                f"Only an observation can be an angle, and {name!r} is an action. Leave it out of "
                "--kinds, or give its sine and cosine as two actions."
            )
        return angle_for(np.concatenate([v for r in recordings for v in _column(r, name)]), asked)
    if written and all(kind.switch for kind in written):
        return written[0]
    if written or asked:
        return _all_labels(name, recordings)
    known = [recording.angles[name] for recording in recordings if name in recording.angles]
    if known or not all(recording.is_written for recording in recordings):
        return known[0] if known and is_observed else None
    return _guess(
        name, [v for recording in recordings for v in _column(recording, name)], is_observed, notes
    )


def _guess(
    name: str, episodes: list[Float[np.ndarray, " _time"]], is_observed: bool, notes: Notes
) -> Labels | Angle | None:
    otherwise = f'--kinds "{name}=number" takes it as it is'
    # The first rows mostly show that there are too many values, and sorting all is slow.
    if len(values := _distinct([episodes[0][:_FIRST_ROWS]])) <= MOST_GUESSED_LABELS:
        values = _distinct(episodes)
    if values.tolist() == [0, 1]:
        return _ZERO_AND_ONE
    if 2 <= len(values) <= MOST_GUESSED_LABELS and not (values % 1).any():
        if not is_named_like_a_code(name):
            return None
        notes.add(f"{name!r} was taken for codes of categories; {otherwise}")
        return labels_of(map(as_label, values))
    if is_observed and (angle := guess_angle(episodes)):
        notes.add(f"{name!r} was taken for an angle in {angle}; {otherwise}")
        return angle
    return None


def _all_labels(name: str, recordings: list[Recording]) -> Labels:
    every: list[str] = []
    for recording in recordings:
        labels = recording.labels.get(name)
        every += labels.names if labels else map(as_label, _distinct(_column(recording, name)))
    if not 0 < (count := len({folded(label) for label in every})) <= MOST_LABELS:
        raise too_many(name, count)
    return labels_of(every)


def _as_kinds(
    recording: Recording, labels: Mapping[str, Labels], angles: Mapping[str, Angle]
) -> Recording:
    names = recording.observations + recording.actions
    for name in names:
        found, wanted = recording.labels.get(name), labels.get(name)
        if wanted is None and found and not (found.switch or found.codes):
            raise DataError(
                f"In {recording.file}, column {name!r} holds {listed(found.names)}, but the model "
                "takes numbers there. Give it those, or fit a new model."
            )
        if wanted is not None and found != wanted and (found or not wanted.switch):
            recording = _recoded(recording, name, wanted)
    return replace(
        recording,
        labels={name: labels[name] for name in names if name in labels},
        angles={name: angles[name] for name in names if name in angles},
    )


def _recoded(recording: Recording, name: str, labels: Labels) -> Recording:
    role = "observations" if name in recording.observations else "actions"
    at, episodes = getattr(recording, role).index(name), []
    # Arrays have no words, so their numbers stand for the labels already.
    found = recording.labels.get(name) or (None if recording.is_written else labels)
    spelt = {} if found is None else dict(zip(found.values.tolist(), found.names, strict=True))
    for episode in recording.episodes:
        old = getattr(episode, role)
        new = old.astype(float)
        for number in _distinct([old[:, at]]).tolist():
            label, rows = spelt.get(number, as_label(number)), old[:, at] == number
            if (value := value_of(label, labels)) is None:
                row = episode.rows[rows.argmax()]
                raise unseen(f"In {recording.file}, row {row}", name, label, labels)
            new[rows, at] = value
        episodes.append(replace(episode, **{role: new}))
    return replace(recording, episodes=episodes)
