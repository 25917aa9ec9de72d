"""What the user knows of each faulty recording."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, TypeAdapter, ValidationError

from whyworld.api.text import listing
from whyworld.spec.errors import SettingError
from whyworld.spec.paths import expanded
from whyworld.storage.files import PathLike

Culprits = PathLike | Mapping[str, Any]
"""A JSON file or a mapping, from each faulty file to its culprits or to a `Known`."""


class Known(BaseModel):
    """What is known of one fault."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    culprits: tuple[str, ...] = ()
    """The columns that count as right in first place."""
    onset: NonNegativeInt = 0
    """The first faulty row."""


_FORMAT = TypeAdapter(dict[str, str | list[str] | Known])


def known_faults(
    culprits: Culprits | None, files: Sequence[str], columns: Sequence[str]
) -> dict[str, Known]:
    """Return what is known of each of these files. A key is a path, or any tail of one."""
    known = {}
    for key, entry in _parsed(culprits).items():
        if not isinstance(entry, Known):
            entry = Known(culprits=(entry,) if isinstance(entry, str) else tuple(entry))
        if strangers := [name for name in entry.culprits if name not in columns]:
            raise SettingError(
                f"The culprits of {key} include {listing(strangers)}, which the model does not "
                f"have. Choose from: {listing(columns)}."
            )
        tail = PurePath(key).parts
        matches = [file for file in files if PurePath(file).parts[-len(tail) :] == tail]
        if len(matches) > 1:
            raise SettingError(
                f"The culprits name {key}, which could be any of {listing(matches)}. "
                "Give enough of its path to tell them apart."
            )
        known |= dict.fromkeys(matches, entry)
    if culprits is not None and not known:
        raise SettingError(f"The culprits name none of the faulty recordings: {listing(files)}.")
    return known


def _parsed(culprits: Culprits | None) -> dict[str, str | list[str] | Known]:
    try:
        if isinstance(culprits, str | os.PathLike):
            return _FORMAT.validate_json(expanded(culprits).read_text("utf-8-sig"))
        return _FORMAT.validate_python(culprits or {})
    except OSError as error:
        raise SettingError(f"Cannot read {culprits}: {error.strerror}. Check the path.") from None
    except (ValidationError, UnicodeDecodeError):
        raise SettingError(
            'The culprits must be JSON like {"leak.csv": ["flow"]}, or with the first faulty row, '
            '{"leak.csv": {"culprits": ["flow"], "onset": 300}}.'
        ) from None
