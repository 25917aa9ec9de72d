"""Giving every recording the same columns, in the same order."""

from dataclasses import replace

from whyworld.core.errors import DataError
from whyworld.core.schema import ImageShape, Schema, describe_image
from whyworld.data.columns.names import Columns
from whyworld.data.images.measurements import arranged
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording


def match_columns(
    recordings: list[Recording], options: ReadOptions, like: Schema | None, notes: Notes
) -> list[Recording]:
    """Return the recordings with the model's columns, or else with those that all share."""
    first = recordings[0]
    for other in recordings:
        if other.image != first.image:
            sizable = first.image and other.image and first.image[2] == other.image[2]
            remedy = ", or give them one size with --size HEIGHTxWIDTH" if sizable else ""
            raise DataError(
                f"{first.file} holds {_kind(first.image)}, but {other.file} holds "
                f"{_kind(other.image)}. Give recordings of one kind and size together{remedy}."
            )
        if like is None and other.region != first.region:
            raise DataError(
                f"The frames of {first.file} and {other.file} differ in size or in their region, "
                "so one --region cannot serve both. Give recordings of one size together."
            )
    recordings = [_with_measurements(other, like or first, notes) for other in recordings]
    for role in ("actions",) if first.image else ("observations", "actions"):
        if like is not None:
            names = getattr(like, role)
            for recording in recordings:
                check_count(Columns(getattr(recording, role), recording.file), names, role)
            recordings = [_arranged(recording, role, names, notes) for recording in recordings]
            continue
        first = recordings[0]
        names = getattr(first, role)
        if role == "observations" and options.observations is None:
            names = _shared_observations(recordings, notes)
        else:
            for other in recordings:
                _check_alike(first, other, role)
        recordings = [_arranged(recording, role, names, notes) for recording in recordings]
    return recordings


def _with_measurements(recording: Recording, like: Schema | Recording, notes: Notes) -> Recording:
    given, names = Columns(recording.measurements, recording.file), like.measurements
    if given.names == names:
        return recording
    if len(given.names) != len(names):
        raise DataError(
            f"Beside its frames, {given.file} has the measurements {listed(given.names) or 'none'}"
            f", where {listed(names) or 'none'} are needed. Choose as many with --observations."
        )
    order = column_order(given, names, "observations", notes)
    return replace(arranged(recording, given.names, order), measurements=names)


def check_model_takes(image: ImageShape | None, like: Schema | None, file: str) -> None:
    """Refuse images for a model of columns, or the reverse, or frames of another shape."""
    if like is not None and image != like.image:
        remedy = "Give data of that kind"
        if image and like.image and image[2] == like.image[2]:
            remedy = (
                "Their aspect ratios differ: crop the frames, stretch them with "
                f"--size {like.image[0]}x{like.image[1]}"
            )
        raise DataError(
            f"The model takes {_kind(like.image)}, but {file} holds {_kind(image)}. "
            f"{remedy}, or fit a new model on this data."
        )


def _kind(image: ImageShape | None) -> str:
    return "columns of measurements" if image is None else describe_image(image)


def _find_all(recording: Recording, role: str, names: tuple[str, ...]) -> list[int | None]:
    columns = Columns(getattr(recording, role), recording.file)
    return [columns.find(name) for name in names]


def _shared_observations(recordings: list[Recording], notes: Notes) -> tuple[str, ...]:
    """Files may have a few columns of their own, but mostly different ones are a mistake."""
    first = recordings[0]
    shared = first.observations
    for other in recordings[1:]:
        found = _find_all(other, "observations", shared)
        shared = tuple(name for name, at in zip(shared, found, strict=True) if at is not None)
        widest = max(len(first.observations), len(other.observations))
        # Names that only number the columns do not say that two columns are the same signal.
        numbered = first.observations[-1][1:].isdecimal() and first.observations[-1][0] in "co"
        if len(shared) <= widest / 2 or (numbered and len(shared) < widest):
            raise _mismatch(first, other, "observations")
    kept = {name.casefold() for name in shared}
    extra = [
        name
        for recording in recordings
        for name in recording.observations
        if name.casefold() not in kept
    ]
    if extra:
        notes.add(
            Caution(
                f"Columns that not every file has were left out: {listed(dict.fromkeys(extra))}"
            )
        )
    return shared


def _check_alike(first: Recording, other: Recording, role: str) -> None:
    names, other_names = getattr(first, role), getattr(other, role)
    found = _find_all(other, role, names)
    # Under other names a position still means the same, unless a known column has moved.
    in_place = other.by_position and all(at in (None, place) for place, at in enumerate(found))
    if len(other_names) != len(names) or (None in found and not in_place):
        raise _mismatch(first, other, role)


def _mismatch(first: Recording, other: Recording, role: str) -> DataError:
    return DataError(
        f"The {role} differ between {first.file} ({listed(getattr(first, role)) or 'none'}) and "
        f"{other.file} ({listed(getattr(other, role)) or 'none'}). Choose the same columns with "
        f"--{role}, by name or position, or map their names with --rename OLD=NEW."
    )


def check_count(given: Columns, names: tuple[str, ...], role: str) -> None:
    """Refuse a choice of more or fewer columns than the model takes in this role."""
    if len(given.names) != len(names):
        raise DataError(
            f"The model takes {len(names)} {role} ({listed(names) or 'none'}), but --{role} "
            f"gives {len(given.names)} in {given.file}. Choose as many, or leave the option out."
        )


def column_order(given: Columns, names: tuple[str, ...], role: str, notes: Notes) -> list[int]:
    """Return where each name is: by name where all are there, else in the order given."""
    found = [at for at in map(given.find, names) if at is not None]
    if len(found) == len(names):
        return found
    notes.add(Caution(f"{listed(given.names)} were read as {listed(names)}"), given.file)
    return list(range(len(names)))


def _arranged(recording: Recording, role: str, names: tuple[str, ...], notes: Notes) -> Recording:
    given, episodes = getattr(recording, role), recording.episodes
    if given == names:
        return recording
    order = column_order(Columns(given, recording.file), names, role, notes)
    if order != list(range(len(given))):
        episodes = [
            replace(episode, **{role: getattr(episode, role)[:, order]}) for episode in episodes
        ]
    recording = recording.with_kinds_renamed([given[at] for at in order], names)
    return replace(recording, episodes=episodes, **{role: names})
