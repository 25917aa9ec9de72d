"""From recordings in any format to `Trajectories`: the same columns, on one clock."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data.actions import longest_holds, with_blank_columns, with_held_actions
from whyworld.data.columns.matching import match_columns
from whyworld.data.columns.names import folded, natural_order, plain_label
from whyworld.data.columns.roles import renames_for
from whyworld.data.images.frames import is_images, look_alike
from whyworld.data.images.loading import with_frames, with_resized_truth
from whyworld.data.inspection import note_odd_columns
from whyworld.data.kinds.parts import episode_in_parts, in_columns
from whyworld.data.kinds.quaternions import with_unit_quaternions
from whyworld.data.kinds.settling import with_kinds
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.sentinels import without_sentinels
from whyworld.data.spool import Spool, is_mapped
from whyworld.data.timing.jitter import shows_jitter
from whyworld.data.timing.resampling import evenly_spaced, strided
from whyworld.data.timing.spacing import find_pace, same_step, typical_step
from whyworld.data.trajectories import Episode, Trajectories

REFERENCE_NAMES = ("normal", "nominal", "baseline", "undisturbed")


@dataclass(frozen=True)
class Assembler:
    """An assembler brings the recordings of one reading into line with each other, or a model.

    It replaces the entries of the list that it is given, so that the old ones can be freed.
    """

    options: ReadOptions
    like: Schema | None
    notes: Notes
    images: Spool
    numbers: Spool | None
    """For measurements, where there are too many to hold."""

    def on_disk(self, recording: Recording) -> Recording:
        """Return the recording with whatever had to be mended in memory put away again."""
        if self.numbers is None or recording.image is not None:
            return recording
        episodes = [
            episode
            if is_mapped(episode.observations)
            else replace(
                episode, observations=self.numbers.kept(episode.observations, episode.file)
            )
            for episode in recording.episodes
        ]
        return replace(recording, episodes=episodes)

    def align(self, recordings: list[Recording], *, actions_optional: bool, judging: bool) -> None:
        """Give all the same columns and kinds, with error codes blanked and actions held."""
        options, like, notes = self.options, self.like, self.notes

        def put(mended: Iterable[Recording]) -> None:
            recordings[:] = [*map(self.on_disk, mended)]

        if like is not None and actions_optional:
            put(with_blank_columns(old, "actions", like.actions, None) for old in recordings)
        for role in ("observations", "actions") if like and judging else ():
            put(with_blank_columns(old, role, getattr(like, role), notes) for old in recordings)
        put(match_columns(recordings, options, like, notes))
        put(without_sentinels(old, recordings, notes, keep_lasting=judging) for old in recordings)
        put(with_kinds(recordings, options, like, notes))
        put(
            with_held_actions(old, notes, optional=judging or (actions_optional and _is_bare(old)))
            for old in recordings
        )

    def trajectories(self, recordings: list[Recording]) -> Trajectories:
        """Return aligned recordings on one even clock, with their frames decoded."""
        options, like, notes, spool = self.options, self.like, self.notes, self.images
        first = recordings[0]
        step, stride = _clock(recordings, options, like)
        jitter = _jitter(recordings, like)
        for at, recording in enumerate(recordings):
            parted = self.on_disk(_in_parts(recording))
            spaced = _on_clock(parted, step, stride, bool(jitter), options, like, notes, spool)
            recordings[at] = self.on_disk(replace(recording, episodes=spaced))
            del spaced
        episodes = [episode for recording in recordings for episode in recording.episodes]
        schema = Schema(
            layout=first.layout if like is None else like.layout,
            observations=first.observations,
            image=first.image,
            camera=first.camera,
            region=first.region,
            measurements=first.measurements,
            actions=first.actions,
            disturbances=tuple(
                name for name in first.actions if name in (like or first).disturbances
            ),
            environments=_environments(episodes, options, like, first.reference),
            step=step,
            stride=stride,
            time_column=first.time_column,
            time_unit=first.time_unit,
            counters=dict(first.counters),
            episode_column=first.episode_column,
            environment_column=first.environment_column,
            renames={**first.renames, **renames_for(options, like)},
            labels=dict(first.labels),
            angles=dict(first.angles),
            jitter=jitter,
            holds=longest_holds(episodes),
        ).in_parts()
        truth = _shared_truth(recordings)
        if schema.image is not None:
            episodes = with_frames(recordings, schema.image, spool)
            truth = with_resized_truth(truth, first.crop, schema.image, spool)
        elif options.size is not None or options.region is not None:
            raise SettingError(
                f"--{'region' if options.size is None else 'size'} is for images, but "
                f"{first.file} holds columns of measurements. Leave it out."
            )
        data = Trajectories(tuple(episodes), schema, truth=truth)
        note_odd_columns(in_columns(data), notes, allow_empty=like is not None)
        return replace(data, notes=notes.sentences())


def _is_bare(recording: Recording) -> bool:
    """Whether each episode has either no action at all, or a value for every one."""
    empty = (np.isnan(episode.actions).all(axis=0) for episode in recording.episodes)
    return all(columns.all() or not columns.any() for columns in empty)


def _in_parts(recording: Recording) -> Recording:
    """Before the clock is set, since the mean of two labels is not a third."""
    if not recording.labels:
        return recording
    names, labels = (recording.observations, recording.actions), recording.labels
    episodes = [episode_in_parts(episode, *names, labels) for episode in recording.episodes]
    parts = (labels[name].parts(name) if name in labels else (name,) for name in names[0])
    return replace(recording, episodes=episodes, observations=tuple(chain(*parts)))


def _clock(
    recordings: list[Recording], options: ReadOptions, like: Schema | None
) -> tuple[float | None, int]:
    """The seconds and the original rows between frames."""
    if like is not None and like.step is not None:
        return like.step, like.stride
    already = max(recording.stride for recording in recordings)
    stride = already * int(options.stride or 1) if like is None else like.stride
    steps, sizes = [], []
    for recording in recordings:
        if (frame_step := recording.step or typical_step(recording.episodes)) is not None:
            steps.append(
                frame_step * stride / recording.stride if stride != recording.stride else frame_step
            )
            sizes.append(sum(map(len, recording.episodes)))
    if not steps:
        return None, stride
    step = np.quantile(steps, 0.5, weights=sizes, method="inverted_cdf")
    return float(f"{step:.12g}"), stride


def _jitter(recordings: list[Recording], like: Schema | None) -> bool | None:
    """A model goes on as it was fitted, unless it has since been shown otherwise."""
    if like is not None and like.jitter is not False:
        return like.jitter
    return any(recording.jitter for recording in recordings) or shows_jitter(recordings)


def _on_clock(
    recording: Recording,
    step: float | None,
    stride: int,
    jitter: bool,
    options: ReadOptions,
    like: Schema | None,
    notes: Notes,
    spool: Spool,
) -> list[Episode]:
    episodes, file = recording.episodes, recording.file
    row_step = recording.step or typical_step(episodes)
    if step is None or row_step is None:
        if step is not None and episodes[0].times is None:
            notes.add(f"With no times given, frames were taken to be {step:.4g} s apart", file)
        if like is not None and options.stride is not None:
            return [strided(episode, int(options.stride)) for episode in episodes]
        if stride % recording.stride:
            raise DataError(
                f"{file} was read with a stride of {recording.stride}, which does not lead to "
                f"the stride of {stride} that is needed. Read it again without one."
            )
        return [strided(episode, stride // recording.stride) for episode in episodes]
    if like is not None and options.stride not in (None, stride):
        notes.add("--stride was not used, since the model sets the clock")
    if recording.step is not None and same_step(row_step, step):
        return episodes
    spaced, angles = [], [recording.angles.get(name) for name in recording.observations]
    for episode in episodes:
        if episode.times is None:
            episode = replace(episode, times=row_step * np.arange(len(episode)))
        # Runs in one file may differ in step, but a few rows are too few to tell.
        separate = recording.step is None and len(episodes) > 1 and len(episode) > 10
        run_step = (typical_step([episode]) if separate else None) or row_step
        assert episode.times is not None
        pace = find_pace(episode.times, run_step, step, stride, episode.file, notes, jitter)
        spaced += evenly_spaced(episode, pace, step, notes, spool, angles)
    if step > row_step * stride and max(map(len, spaced)) == 1:
        raise DataError(
            f"{file} lasts less than one step of {step:.4g} s. Give a longer recording, or "
            "name the unit of its clock with --time-unit."
        )
    return [with_unit_quaternions(episode, recording) for episode in spaced]


def _environments(
    episodes: list[Episode], options: ReadOptions, like: Schema | None, earlier: str | None
) -> tuple[str, ...]:
    """The data's own names, with the reference first."""
    names = sorted({episode.environment for episode in episodes}, key=natural_order)
    if options.reference is not None:
        asked = plain_label(str(options.reference))
        alike = [name for name in names if folded(name) == folded(asked)]
        if asked not in names and len(alike) != 1:
            raise SettingError(
                f"--reference names {asked!r}, but the environments are {listed(names)}. "
                "Choose one of those."
            )
        reference = asked if asked in names else alike[0]
    else:
        usual = [name for word in REFERENCE_NAMES for name in names if name.casefold() == word]
        liked = [None if like is None else like.reference, earlier, *usual, names[0]]
        reference = next(name for name in liked if name in names)
    return tuple(sorted(names, key=lambda name: name != reference))


def _shared_truth(recordings: list[Recording]) -> Mapping[str, np.ndarray]:
    """The ground truth on which all the sources agree."""
    return {
        name: values
        for name, values in recordings[0].truth.items()
        if all(name in other.truth and _same(other.truth[name], values) for other in recordings[1:])
    }


def _same(first: np.ndarray, other: np.ndarray) -> bool:
    if first is other:
        return True
    return (
        look_alike(first, other) if is_images(np.asarray(first)) else np.array_equal(first, other)
    )
