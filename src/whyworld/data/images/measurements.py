"""The columns that were measured beside a video."""

from dataclasses import replace

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import Columns
from whyworld.data.columns.roles import model_columns, renames_for
from whyworld.data.notes import listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording


def measured_columns(
    columns: Columns, options: ReadOptions, like: Schema | None, taken: set[int]
) -> list[int]:
    """Return those that --observations names, or else the model's. By default there are none."""
    if options.observations is not None:
        return columns.select(options.observations, "--observations", taken)
    return [] if like is None else model_columns(columns, like.measurements, "observation")


def with_chosen_measurements(
    recording: Recording, options: ReadOptions, like: Schema | None
) -> Recording:
    """Return a recording of arrays with the measurements that are asked for, by default all."""
    names, file = recording.measurements, recording.file
    if not names and like is not None and like.measurements:
        raise DataError(
            f"The model takes the measurements {listed(like.measurements)} beside its frames, but "
            f"{file} has none. Add them, as the array `measurements`."
        )
    if not names or (like is None and options.observations is None):
        return recording
    known = like is not None and set(like.measurements) <= set(names)
    columns = Columns(names, file).renamed(renames_for(options, None if known else like))
    return arranged(recording, columns.names, measured_columns(columns, options, like, set()))


def arranged(recording: Recording, names: tuple[str, ...], order: list[int]) -> Recording:
    """Return the recording with these of its measurements, which go by `names`."""
    episodes = [
        replace(episode, measurements=episode.measurements[:, order] if order else None)
        for episode in recording.episodes
        if episode.measurements is not None
    ]
    return replace(recording, episodes=episodes, measurements=tuple(names[at] for at in order))
