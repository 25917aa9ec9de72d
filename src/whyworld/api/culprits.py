"""What the user knows of each faulty recording."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    ValidationError,
    field_validator,
)

from whyworld.core.errors import SettingError
from whyworld.core.paths import expanded
from whyworld.core.storage.files import PathLike
from whyworld.data.columns.names import Columns
from whyworld.formats.names import in_full
from whyworld.report.text import listing

Culprits = PathLike | Mapping[Any, Any]
"""A JSON file or a mapping, from each faulty recording to its culprits or to a `Known`."""

_EXAMPLE = (
    'Write JSON like {"leak.csv": ["flow"]}, or with the first faulty row, '
    '{"leak.csv": {"culprits": ["flow"], "onset": 300}}.'
)


class Known(BaseModel):
    """This is what is known of one fault."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    culprits: tuple[str, ...] = ()
    """The columns that count as right in first place."""
    onset: NonNegativeInt | None = None
    """The first faulty row of the file."""

    @field_validator("culprits", mode="before")
    @classmethod
    def _as_several(cls, names: Any) -> Any:
        return () if names is None else (names,) if isinstance(names, str) else names


class Origin(NamedTuple):
    """An origin says where one recording came from."""

    file: str
    number: int | None
    """Its place among the file's recordings, if there are several."""
    environment: str
    """Its folder's name, or the label that it was given."""

    def __str__(self) -> str:
        return self.file if self.number is None else f"{self.file}:{self.number}"


def known_faults(
    culprits: Culprits | None, origins: Sequence[Origin], columns: Sequence[str]
) -> tuple[dict[Origin, Known], list[str]]:
    """Return what is known of these recordings, and the keys that name none of them."""
    if culprits is None:
        return {}, []
    known, keys, unused = {}, {}, []
    for key, entry in _parsed(culprits).items():
        if not (named := _named(key, origins)):
            unused.append(key)
        for origin in named:
            if keys.setdefault(origin, key) != key:
                raise SettingError(
                    f"The culprits name {origin} twice, as {keys[origin]} and as {key}. Keep one."
                )
            known[origin] = Known(culprits=_columns(key, entry, columns), onset=entry.onset)
    if not known:
        raise SettingError(
            f"The culprits name none of the faulty recordings: {listing(map(str, origins))}. "
            f"{_EXAMPLE}"
        )
    return known, unused


def _named(key: str, origins: Sequence[Origin]) -> list[Origin]:
    """Return the recordings of a file, the one of `FILE:NUMBER`, or else those of a label."""
    path, _, number = key.rpartition(":")
    named = [
        origin
        for origin in origins
        if _leads_to(key, origin.file)
        or (number == str(origin.number) and _leads_to(path, origin.file))
    ]
    if len(files := dict.fromkeys(origin.file for origin in named)) > 1:
        raise SettingError(
            f"The culprits name {key}, which could be any of {listing(files)}. "
            "Give enough of its path to tell them apart."
        )
    return named or [origin for origin in origins if origin.environment == key]


def _leads_to(path: str, file: str) -> bool:
    """Tell whether this is the file's path or a tail of it, with or without its suffix."""
    path, whole = path.strip().replace("\\", "/"), in_full(Path(file))
    tail = PurePosixPath(path).parts
    spellings = whole.parts, (*whole.parent.parts, whole.stem)
    return in_full(expanded(path)) == whole or any(
        spelling[-len(tail) :] == tail for spelling in spellings
    )


def _columns(key: str, entry: Known, columns: Sequence[str]) -> tuple[str, ...]:
    """Return the culprits as the model spells them. As in options, commas may part several."""
    find, found = Columns(tuple(columns), "The model").find, []
    for text in entry.culprits:
        for name in [text] if find(text) is not None else text.split(","):
            if (place := find(name)) is None:
                raise SettingError(
                    f"The culprits of {key} include {name.strip()!r}, which the model does not "
                    f"have. Choose from: {listing(columns)}."
                )
            found.append(columns[place])
    return tuple(found)


def _parsed(culprits: Culprits) -> dict[str, Known]:
    entries = _loaded(culprits) if isinstance(culprits, str | os.PathLike) else culprits
    if not isinstance(entries, Mapping):
        raise SettingError(f"The culprits must say which recording each is of. {_EXAMPLE}")
    parsed = {}
    for key, entry in entries.items():
        try:
            fields = entry if isinstance(entry, Mapping | Known) else {"culprits": entry}
            parsed[str(key)] = Known.model_validate(fields)
        except ValidationError:
            raise SettingError(f"The culprits of {key} cannot be read. {_EXAMPLE}") from None
    return parsed


def _loaded(path: PathLike) -> Any:
    try:
        # From bytes, it tells UTF-8 from the UTF-16 that PowerShell writes.
        return json.loads(expanded(path).read_bytes())
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SettingError(f"Cannot read {path} as text. Save it as JSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        raise SettingError(
            f"{path} is not JSON, from line {error.lineno}, column {error.colno}. {_EXAMPLE}"
        ) from None
