"""CausalWorld: a folder of files, for one episode or, with a leading axis, for several."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.spool import Spool
from whyworld.formats.archives.layout import (
    ArchiveFile,
    ArchiveLayout,
    Arrays,
    Episodes,
    Split,
    not_episodes,
)
from whyworld.formats.arrays.files import array_keys

IMAGES = "optimized_images.npz"
FILES = {
    IMAGES: "imgs",
    "observations.npz": "obs",
    "diff_frames.npz": "diff",
    "step_infos.npz": "joint_positions",
    "interventions.npz": "object_pos",
}
"""Each file of an episode, and a key that it is known by."""

_COLOURS = ("robot0_color", "robot1_color", "robot2_color", "floor_color", "stage_color")
_COLOURS += ("object_color",)
_CUBE = ("object_position_dist", "object_position_angle", "object_orientation_angle")
_CUBE += ("object_velocity",)
NAMES = _COLOURS + _CUBE
KINDS = ("continuous",) * 7 + ("angle", "angle", "continuous")
GROUPS = (0, 1, 2, 3, 4, 5, 6, 6, 6, 6)
_TARGETS = _COLOURS + ("object_pos",) * len(_CUBE)
# A triplet's mask runs: robot pose, wall, floor, three fingertips, cube surface, cube state.
_MASK_COLUMNS = [3, 4, 5, 2, 1, 6, 7, 7, 7, 7]
# Per colour: its key in the simulator's record, and the channel that shows offset + gain * value.
_SHOWN_BY = (
    ("robot_finger_60_link_3/color", 1, 0.0, 1.0),
    ("robot_finger_120_link_3/color", 2, 0.0, 1.0),
    ("robot_finger_300_link_3/color", 0, 0.0, 1.0),
    ("floor_color", 2, 0.1, 0.9),
    ("stage_color", 0, 0.5, 0.5),
    ("tool_block/color", 1, 0.0, 1.0),
)
_POSITION, _ORIENTATION = "tool_block/cylindrical_position", "tool_block/orientation"
_VELOCITY = "tool_block/linear_velocity"
_RECORD = (*(key for key, *_ in _SHOWN_BY), _POSITION, _ORIENTATION, _VELOCITY)
FARTHEST, FASTEST = 0.21, 1.0
_JOINTS, _CAMERAS = 9, 3


def _holds(path: Path) -> bool:
    return any(key in array_keys(path / name) for name, key in FILES.items())


def _episodes(folder: Path, spool: Spool, notes: Notes) -> Episodes:
    if (folder / "causal_vars.npz").exists() or (folder / "triplet_masks.npz").exists():
        raise not_episodes(folder)
    record = ArchiveFile.load(folder / "step_infos.npz", spool, ("joint_positions", *_RECORD))
    several = record.arrays["joint_positions"].ndim == 3
    joints = record.numbers("joint_positions", *[None] * (1 + several), _JOINTS)
    axes = joints.shape[:-1]
    arrays = {
        "observations": _images(folder, axes, spool),
        # The regime of a step is the pose after it, followed by the pose before it.
        "actions": np.concatenate([joints[..., 1:, :], joints[..., :-1, :]], axis=-1),
        "true_variables": _variables(record, axes),
    }
    if (path := folder / "interventions.npz").exists():
        file = ArchiveFile.load(path, spool, list(dict.fromkeys(_TARGETS)))
        touched = np.stack([file.numbers(key, *axes) for key in _TARGETS], axis=-1)
        arrays["true_interactions"] = touched[..., 1:, :]
    arrays = {key: values if several else values[None] for key, values in arrays.items()}
    about = {"true_names": NAMES, "true_kinds": KINDS, "true_groups": GROUPS}
    arrays |= {key: np.array(values) for key, values in about.items()}
    return Episodes(arrays, folder if several else folder.parent)


def _images(
    folder: Path, axes: tuple[int, ...], spool: Spool, image: tuple[int, ...] | None = None
) -> UInt8[np.ndarray, "*axes height width channel"]:
    """Red, green, blue and motion, for each camera in turn."""
    if (folder / IMAGES).exists() or not (folder / "observations.npz").exists():
        file = ArchiveFile.load(folder / IMAGES, spool, ["imgs"])
        images = np.moveaxis(file.pixels("imgs", *axes, 4 * _CAMERAS, None, None), -3, -1)
    else:
        images = _from_renderings(folder, axes, spool)
    if image is not None and images.shape[-3:] != image:
        raise DataError(
            f"The images in {folder} have the shape {images.shape[-3:]}, but the episodes' have "
            f"{image}. Unpack the whole archive again."
        )
    return images


def _from_renderings(
    folder: Path, axes: tuple[int, ...], spool: Spool
) -> UInt8[np.ndarray, "*axes height width channel"]:
    """The same channels at the same size, from the renderings of twice that size."""
    scratch = Spool()
    file = ArchiveFile.load(folder / "observations.npz", scratch, ["obs"])
    colour = file.pixels("obs", *axes, _CAMERAS, None, None, 3)
    height, width = (max(side // 2, 1) for side in colour.shape[-3:-1])
    sizes = (*axes, _CAMERAS, 2 * height, 2 * width)
    colour = file.pixels("obs", *sizes, 3)
    file = ArchiveFile.load(folder / "diff_frames.npz", scratch, ["diff"])
    motion = file.numbers("diff", *sizes, 1)

    def frames() -> Iterator[UInt8[np.ndarray, "height width camera channel"]]:
        for at in np.ndindex(axes):
            change = (motion[at].clip(-255, 255).astype(np.float32) + 255) // 2
            views = np.concatenate([colour[at], change], axis=-1)
            # Halving bilinearly is the mean of each two by two block.
            halved = views.reshape(_CAMERAS, height, 2, width, 2, 4).mean(axis=(2, 4))
            yield np.moveaxis(np.rint(halved), 0, 2).astype(np.uint8)

    return spool.append(frames(), (*axes, height, width, 4 * _CAMERAS), str(folder))


def _variables(file: ArchiveFile, axes: tuple[int, ...]) -> Float[np.ndarray, "*axes variable"]:
    """The scored variables, as stored or else from the simulator's record."""
    if all(name in file for name in NAMES):
        *colours, distance, bearing, turn, speed = (file.numbers(name, *axes) for name in NAMES)
    else:
        colours = [
            (file.numbers(key, *axes, 3)[..., channel] - offset) / gain
            for key, channel, offset, gain in _SHOWN_BY
        ]
        distance, bearing, _ = np.moveaxis(file.numbers(_POSITION, *axes, 3), -1, 0)
        x, y, z, w = np.moveaxis(file.numbers(_ORIENTATION, *axes, 4), -1, 0)
        # A cube looks the same after each quarter turn.
        turn = 4 * np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        speed = np.linalg.norm(file.numbers(_VELOCITY, *axes, 3), axis=-1)
    cube = [np.minimum(distance, FARTHEST), bearing, turn, np.minimum(speed, FASTEST)]
    return np.stack([*colours, *cube], axis=-1).astype(np.float32)


def _independent(split: Split, spool: Spool) -> Arrays:
    if not (folder := split.sibling("_indep")).exists():
        return {}
    file = ArchiveFile.load(folder / "causal_vars.npz", spool, NAMES)
    axes = file.numbers(NAMES[0], None).shape
    return {
        "true_independent_variables": _variables(file, axes),
        "true_independent_observations": _images(folder, axes, spool, split.image),
    }


def _triplets(split: Split, spool: Spool) -> Arrays:
    if not (folder := split.sibling("_triplets")).exists():
        return {}
    mask = ArchiveFile.load(folder / "triplet_masks.npz", spool, ["mask"]).numbers("mask", None, 8)
    path, axes = folder / "infos.npz", (len(mask), 3)
    file = ArchiveFile.load(path, spool, NAMES if set(NAMES) <= array_keys(path) else _RECORD)
    return {
        "true_triplet_mask": mask[:, _MASK_COLUMNS],
        "true_triplet_variables": _variables(file, axes),
        "true_triplet_observations": _images(folder, axes, spool, split.image),
    }


CAUSAL_WORLD = ArchiveLayout("CausalWorld", _holds, _episodes, (_independent, _triplets))
