"""From a clip to a recording whose frames are decoded later."""

from dataclasses import replace

from whyworld.core.errors import DataError, SettingError
from whyworld.core.extras import check_extra
from whyworld.core.schema import ImageShape, Schema
from whyworld.data.columns.matching import check_model_takes
from whyworld.data.columns.selection import select
from whyworld.data.images.footage import Footage
from whyworld.data.images.regions import Framing, framing
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.tables.table import Table
from whyworld.formats.images.frame_folder import open_frames
from whyworld.formats.names import environment_of
from whyworld.formats.video.action_table import read_actions
from whyworld.formats.video.clips import Clip
from whyworld.formats.video.timeline import timeline

LONGEST_SIDE = 128
_NAMING_COLUMNS = ("observations", "actions", "disturbances", "time", "where")


def clip_recording(
    clip: Clip, table: Table | None, options: ReadOptions, like: Schema | None, notes: Notes
) -> Recording:
    """Return a clip as a recording of one episode, whose frames are not yet decoded."""
    _check_options(clip, options)
    footage = _open(clip)
    file, framed = footage.file, frame_shape(footage.shape, footage.file, options, like, notes)
    if table is None and like is not None:
        check_needs_no_table(clip, like)
    if options.row_range()[0] >= footage.count:
        raise DataError(
            f"--rows starts at {options.row_range()[0]}, but {file} has only {footage.count} "
            "frames. Start earlier; frames count from 0."
        )
    log = None if table is None else read_actions(table, options, like, notes)
    episode, step = timeline(footage, log, environment_of(clip.path), options, notes)
    actions = () if log is None else log.names
    whole = Recording(file, "array", (), actions, [episode], step=step, footage=footage)
    whole = replace(whole, **framed._asdict(), measurements=() if log is None else log.measured)
    kept = select(whole, ReadOptions(rows=options.rows, where=options.where), None)
    if log is None:
        return kept
    kept = replace(kept, disturbances=log.disturbances)
    return replace(kept, by_position=log.by_position, time_column=log.time_column)


def check_needs_no_table(clip: Clip, like: Schema) -> None:
    """Refuse a clip that has no table, if the model takes any column."""
    for role, names in (("actions", like.actions), ("measurements", like.measurements)):
        if names:
            raise DataError(f"The model takes the {role} {listed(names)}, {_no_table(clip)}.")


def frame_shape(
    native: ImageShape, file: str, options: ReadOptions, like: Schema | None, notes: Notes
) -> Framing:
    """Return how decoded pictures are to be cut and resized, or refuse them for the model."""
    if like is not None and like.image is not None and like.image[2] in (1, 3):
        if native[2] > like.image[2]:
            notes.add("Frames were made grey, as the model's are", file)
        native = (native[0], native[1], like.image[2])
    framed = framing(native, options, like, file, notes, longest=LONGEST_SIDE)
    check_model_takes(framed.image, like, file)
    return framed


def _open(clip: Clip) -> Footage:
    if clip.frames:
        return open_frames(clip.path, clip.frames)
    check_extra("video", f"Reading {clip.path}", DataError)
    from whyworld.formats.video.video_file import open_video

    return open_video(clip.path)


def _check_options(clip: Clip, options: ReadOptions) -> None:
    for option in ("episode", "environment"):
        if getattr(options, option) is not None:
            raise SettingError(
                f"--{option} is for tables of measurements, but {clip.path} is one episode of "
                "images, whose environment is the folder that it is in. Leave the option out."
            )
    for option in _NAMING_COLUMNS if clip.table is None else ():
        asked = getattr(options, option)
        if asked is not None and not (option == "time" and asked == "none"):
            raise SettingError(f"--{option} names columns, {_no_table(clip)}, or leave it out.")


def _no_table(clip: Clip) -> str:
    name = clip.path.name if clip.path.is_dir() else clip.path.stem
    return f"but {clip.path} has no table of actions. Put {name}.csv beside it"
