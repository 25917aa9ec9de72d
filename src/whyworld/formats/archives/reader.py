"""Recognising an archive's files and folders, and reading them in the array format."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.recording import DEFAULT_ENVIRONMENT
from whyworld.data.spool import Spool
from whyworld.formats.archives import causal_world
from whyworld.formats.archives.ithor import ITHOR
from whyworld.formats.archives.layout import ArchiveLayout, Arrays, Split
from whyworld.formats.archives.voronoi import VORONOI

_LAYOUTS = (VORONOI, causal_world.CAUSAL_WORLD, ITHOR)
_SPLITS = ("train", "val", "test")
_ENTRIES_TRIED = 10


def layout_of(path: Path) -> ArchiveLayout | None:
    """Return the layout in which this file or folder is one recording."""
    return next((layout for layout in _LAYOUTS if layout.holds(path)), None)


def whole_recording(file: Path) -> Path:
    """Return the file or, if it is one of several that make up a recording, their folder."""
    shared = file.name in causal_world.FILES and causal_world.CAUSAL_WORLD.holds(file.parent)
    return file.parent if shared else file


def image_file(recording: Path) -> Path:
    """Return the file that holds a recording's frames."""
    return recording / causal_world.IMAGES if recording.is_dir() else recording


def split_to_read(folder: Path, notes: Notes) -> Path | None:
    """Return the training split, or the first that there is, of a data set's root."""
    named = (folder / f"{name}{suffix}" for name in _SPLITS for suffix in (".npz", ""))
    splits = [path for path in named if path.exists()]
    if not any(map(_is_archived, splits)):
        return None
    other = f", such as {splits[-1]}" if len(splits) > 1 else ""
    notes.add(f"Only the split {splits[0]} was read. For another, give its own path{other}")
    return splits[0]


def _is_archived(split: Path) -> bool:
    entries = sorted(split.glob("[!.]*"))[:_ENTRIES_TRIED] if split.is_dir() else []
    # A Voronoi file is a whole split, so a folder of those is not one.
    return bool(layout_of(split)) or any(
        layout_of(entry) not in (None, VORONOI) for entry in entries
    )


@dataclass(frozen=True)
class ArchiveReader:
    """An archive reader loads each split's ground truth once, for all its episodes."""

    notes: Notes
    spool: Spool
    _truths: dict[Split, Arrays] = field(default_factory=dict)

    def read(self, layout: ArchiveLayout, path: Path) -> tuple[Arrays, str] | None:
        """Return the arrays and their environment, which all splits of a data set share."""
        episodes = layout.episodes(Path(os.path.normpath(path.absolute())), self.spool, self.notes)
        if episodes is None:
            return None
        self.notes.add(f"Read in the layout of BISCUIT's {layout.name} data", str(path))
        arrays = episodes.arrays
        image, variables = arrays["observations"].shape[2:], arrays["true_variables"].shape[2]
        split = Split(episodes.split, image, variables)
        if split not in self._truths:
            self._truths[split] = self._truth(layout, split)
        return arrays | self._truths[split], split.path.parent.name or DEFAULT_ENVIRONMENT

    def _truth(self, layout: ArchiveLayout, split: Split) -> Arrays:
        truth: Arrays = {}
        for part in layout.truths:
            # Only scores need the truth, so a fault in it must not stand in the way of a fit.
            try:
                truth |= part(split, self.spool)
            except (DataError, OSError) as error:
                self.notes.add(f"Some ground truth was left out. {error}")
        return truth
