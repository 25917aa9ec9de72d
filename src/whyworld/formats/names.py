"""What a file's name says about its content and its place among others."""

import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from whyworld.data.recording import DEFAULT_ENVIRONMENT
from whyworld.formats.registry import TEXT, log_format, table_format

HDF5_SUFFIXES = (".h5", ".hdf5")
BAG_SUFFIXES = (".bag", ".mcap", ".db3")
ARRAY_SUFFIXES = (".npz", ".npy")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".gif")
VIDEO_SUFFIXES += (".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".ts", ".mts", ".m2ts")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
MINARI_FILE = "main_data.hdf5"
HIDDEN_PREFIXES = (".", "~$")
_PROSE = re.compile(r"(readme|licen[cs]e|notes?|about|changelog|requirements)\.txt", re.IGNORECASE)


def is_table(path: Path) -> bool:
    """Tell whether a name is that of a table, in any format."""
    return is_text(path) or table_format(path) is not TEXT


def is_text(path: Path) -> bool:
    """Tell whether a name is that of delimited text, plain or gzipped."""
    text = path.name.lower().removesuffix(".gz").endswith(TEXT.suffixes)
    return text and not _PROSE.fullmatch(path.name)


def needs_extra(path: Path) -> bool:
    """Tell whether it is a recording of measurements that is neither text nor NumPy's."""
    return is_data_set(path) or (is_table(path) and not is_text(path))


def is_data_set(path: Path) -> bool:
    """Tell whether a file or folder is a data set, a bag or a log."""
    if path.is_dir():
        return bool(minari_folder(path)) or is_lerobot(path) or is_bag_folder(path)
    is_named_so = path.suffix.lower() in HDF5_SUFFIXES or path.suffix in BAG_SUFFIXES
    return is_named_so or log_format(path) is not None


def minari_folder(path: Path) -> Path | None:
    """Return the folder with Minari's metadata, from itself, its parent or its HDF5 file."""
    for folder in [path.parent] if path.name == MINARI_FILE else [path / "data", path]:
        stores = (MINARI_FILE, "0/part-0.arrow", "0/part-0.parquet")
        if (folder / "metadata.json").is_file() and any(
            (folder / store).is_file() for store in stores
        ):
            return folder
    return None


def is_lerobot(path: Path) -> bool:
    """Tell whether a folder is a LeRobot data set."""
    parts = chain(path.glob("meta/episodes*"), path.glob("data/*/*.parquet"))
    return (path / "meta/info.json").is_file() and any(parts)


def is_bag_folder(path: Path) -> bool:
    """Tell whether a folder is a ROS 2 bag."""
    parts = chain(path.glob("*.db3*"), path.glob("*.mcap*"))
    return (path / "metadata.yaml").is_file() and any(parts)


def is_arrays(path: Path) -> bool:
    """Tell whether a name is that of a NumPy file."""
    return path.suffix.lower() in ARRAY_SUFFIXES


def is_video(path: Path) -> bool:
    """Tell whether a name is that of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_picture(path: Path) -> bool:
    """Tell whether a name is that of a PNG or JPEG."""
    return path.suffix.lower() in PICTURE_SUFFIXES


def count_pictures(names: Iterable[str]) -> int:
    """Count pictures without making a path of each, which takes twenty times as long."""
    return sum(name.lower().endswith(PICTURE_SUFFIXES) for name in names)


def bare_name(path: Path) -> str:
    """Return what one recording is called in every format."""
    return Path(path.name.casefold().removesuffix(".gz")).stem


def in_full(path: Path) -> Path:
    """Return an absolute path without `.` and `..`, but with links as they are."""
    return Path(os.path.normpath(path.absolute()))


def environment_of(path: Path) -> str:
    """Return the environment of a file, which is the name of its folder."""
    return in_full(path).parent.name or DEFAULT_ENVIRONMENT
