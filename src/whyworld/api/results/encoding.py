"""The model's variables, frame by frame."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt8

from whyworld.api.environments import environments_of
from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import as_seen
from whyworld.api.results.contacts import contacts_of
from whyworld.api.results.tables import check_result, row_table, save_result, spelt
from whyworld.core.kinds import Labels
from whyworld.core.progress import bar, showing
from whyworld.core.storage.files import RESULT_SUFFIXES, PathLike
from whyworld.data.kinds.parts import joined
from whyworld.data.long.columns import LONG_FRAMES
from whyworld.data.long.padding import Padded
from whyworld.data.long.stretches import Piece, Stretch, frames_in, sections_of, taken
from whyworld.data.trajectories import Trajectories
from whyworld.formats.arrays.format import padded
from whyworld.models import inference
from whyworld.models.priors.contact import contact_chances
from whyworld.report.text import counted, lines, listing

_FRAMES_AT_ONCE = 2**16
_STEPS_AROUND = 16
_BY_FRAME = {"variables": (0, np.nan), "interactions": (1, 0), "contacts": (1, np.nan)}
"""How many rows each has fewer than the frames, and what pads it."""


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """An encoding holds a model's variables, interactions and contacts in every frame."""

    variables: Float[np.ndarray, "episode time variable"]
    """In the user's units where they are columns. NaN where missing, and past an episode's end."""
    names: list[str]
    length: Int[np.ndarray, " episode"]
    files: list[str]
    interactions: UInt8[np.ndarray, "episode time-1 variable"] | None
    """1 where the action from a frame to the next touches a variable, if the model learns that."""
    _data: Trajectories
    contacts: Float[np.ndarray, "episode time-1 contact"] | None = None
    """The chance that each of the graph's contacts is active from a frame to the next."""
    contact_names: list[str] = field(default_factory=list)
    _labels: dict[str, Labels] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return a summary, without the values."""
        return {"names": self.names, "files": self.files, "length": self.length.tolist()}

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a line for each row of the data."""
        return pd.concat(self._tables(), ignore_index=True)

    def _tables(self) -> Iterator[pd.DataFrame]:
        for section in sections_of(self._data, LONG_FRAMES):
            columns = _rows(self.variables, section, np.nan)
            named = [
                (name, spelt(column, self._labels.get(name)))
                for name, column in zip(self.names, columns, strict=True)
            ]
            if self.interactions is not None:
                names = (f"{name}_touched" for name in self.names)
                named += zip(names, _rows(self.interactions, section, 0), strict=True)
            if self.contacts is not None:
                chances = _rows(self.contacts, section, np.nan)
                named += zip(self.contact_names, chances, strict=True)
            yield row_table(taken(self._data, section).episodes, {}, named, section[0].episode)

    def save(self, path: PathLike) -> None:
        """Write an .npz or a .csv file."""
        arrays = {"variables": self.variables, "names": np.array(self.names), "length": self.length}
        if self.interactions is not None:
            arrays["interactions"] = self.interactions
        if self.contacts is not None:
            arrays |= {"contacts": self.contacts, "contact_names": np.array(self.contact_names)}
        save_result(check_result(path, RESULT_SUFFIXES, self.files), arrays, self._tables)

    def __str__(self) -> str:
        return lines(
            f"Encoded {counted(len(self.length), 'episode')} with "
            f"{counted(int(self.length.sum()), 'frame')} as {listing(self.names)}."
        )

    __repr__ = __str__


def _rows(values: np.ndarray, section: Stretch, blank: float) -> Float[np.ndarray, "column row"]:
    """Return a section's columns. What belongs to a step is blank in the very last frame."""
    parts = [values[at, start:stop] for at, start, stop in section]
    last = np.full((1, values.shape[2]), blank, values.dtype)
    parts = [
        part if len(part) == piece.frames else np.vstack([part, last])
        for part, piece in zip(parts, section, strict=True)
    ]
    return np.concatenate(parts).T


def encode(fitted: Fitted, data: Trajectories) -> Encoding:
    """Return the model's variables in every frame, a section at a time for a long input."""
    if data.frames <= LONG_FRAMES:
        return _at_once(fitted, as_seen(fitted, data))
    return _in_sections(fitted, data)


def _in_sections(fitted: Fitted, data: Trajectories) -> Encoding:
    """Encode into arrays that are mapped from temporary files."""
    lengths = np.array([len(episode) for episode in data.episodes])
    # Contacts and touches are read from the frames on either side.
    margin, arrays, part = _STEPS_AROUND * fitted.world.clock, {}, None
    with bar("Encoding", data.frames) as advance:
        for section in sections_of(data, _FRAMES_AT_ONCE):
            wider = [
                Piece(at, max(start - margin, 0), min(stop + margin, lengths[at]))
                for at, start, stop in section
            ]
            with showing(False):
                part = _at_once(fitted, as_seen(fitted, taken(data, wider)))
            for name, (fewer, blank) in _BY_FRAME.items():
                if (values := getattr(part, name)) is None:
                    continue
                if name not in arrays:
                    shape = len(data), int(lengths.max()) - fewer, values.shape[2]
                    arrays[name] = Padded(shape, values.dtype, blank)
                for (at, start, stop), wide, rows in zip(section, wider, values, strict=True):
                    stop = min(stop, lengths[at] - fewer)
                    arrays[name].append(at, rows[start - wide.start : stop - wide.start])
            advance(frames_in(section))
    assert part is not None
    whole = {name: array.finished() for name, array in arrays.items()}
    files = [episode.file for episode in data.episodes]
    return replace(part, **whole, length=lengths, files=files, _data=data)


def _at_once(fitted: Fitted, data: Trajectories) -> Encoding:
    codes = inference.encode(fitted.world, fitted.series(data))
    variables, interactions = padded([episode.values for episode in codes]), None
    lengths = np.array([len(episode) for episode in data.episodes])
    if fitted.has_interactions:
        chances = inference.touch_chances(
            fitted.world, variables, padded([c.actions for c in codes])
        )
        inside = np.arange(1, lengths.max()) < lengths[:, None]
        interactions = ((chances[:, :-1] > 0.5) & inside[..., None]).astype(np.uint8)
    contacts = None
    if (structure := fitted.world.prior.structure()).contacts is not None:
        indices = map(fitted.manifest.data.environment_index, environments_of(fitted, data, None))
        codes = [one._replace(environment=at) for one, at in zip(codes, indices, strict=True)]
        contacts = padded(contact_chances(structure, codes, fitted.world.clock))
    manifest, variables = fitted.manifest, fitted.units.restore(variables)
    if interactions is not None and manifest.data.labels:
        places = manifest.data.places(manifest.names).values()
        interactions = np.stack(
            [interactions[..., parts].max(axis=-1) for parts in places], axis=-1
        )
    return Encoding(
        joined(manifest.data.wrapped(variables), manifest.names, manifest.data),
        manifest.columns,
        lengths,
        [episode.file for episode in data.episodes],
        interactions,
        data,
        contacts,
        [contact["name"] for contact in contacts_of(fitted)],
        manifest.data.labels,
    )
