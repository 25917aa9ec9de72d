"""How the user wants their data read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.data.columns.names import Selector
from whyworld.data.limits import MAX_FRAME_SIDE
from whyworld.data.timing.units import SPELLINGS, TIME_UNITS

KINDS = ("number", "category", "angle", "radians", "degrees")
WHITESPACE = " "
_SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "space": WHITESPACE,
    "whitespace": WHITESPACE,
}


@dataclass(frozen=True)
class ReadOptions:
    """The data options of every command. Whatever is left out is worked out from the data."""

    observations: Selector | None = None
    actions: Selector | np.ndarray | None = None
    """Columns or, beside an array of observations, the actions themselves."""
    time: str | int | None = None
    """The clock's column, or "none" to count rows instead."""
    episode: str | int | None = None
    environment: str | int | None = None
    reference: str | None = None
    rename: Mapping[str, str] | str | Sequence[str] | None = None
    rows: str | tuple[int | None, int | None] | None = None
    where: str | Sequence[str] | None = None
    stride: int | None = None
    size: int | str | tuple[int, int] | None = None
    """Of frames: the longest side, or the height and the width, as a pair or as in "48x64"."""
    transpose: bool = False
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dayfirst: bool = False
    kinds: Mapping[str, str] | str | Sequence[str] | None = None
    """From columns to one of `KINDS`, in place of the guess."""
    command_timeout: float | None = None
    """In bags and logs, the seconds of silence after which an action falls to zero."""
    disturbances: Selector | None = None
    """Measured inputs that nothing drives and nobody commands. They are read as further actions."""
    long: Selector | None = None
    """In a table with a row per reading, the tag's columns and then the value's, or "none"."""
    time_unit: str | None = None
    """What the clock's numbers count, in place of the guess."""
    region: str | Sequence[int] | None = None
    """Of frames: the left and top edges, the width and the height of the part to keep."""

    def __post_init__(self) -> None:
        if self.stride is not None and not (
            isinstance(self.stride, Integral) and 1 <= self.stride < 2**31
        ):
            raise SettingError(f"--stride must be a whole number from 1, not {self.stride!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if not (
            (timeout := self.command_timeout) is None or (isinstance(timeout, Real) and timeout > 0)
        ):
            raise SettingError(
                f"--command-timeout must be seconds above 0, or inf, not {timeout!r}."
            )
        if self.time_unit is not None and str(self.time_unit).casefold() not in SPELLINGS:
            raise SettingError(
                f"--time-unit takes one of {', '.join(TIME_UNITS)}, not {self.time_unit!r}."
            )
        self.renames()
        self.column_kinds()
        self.row_range()
        self.frame_size()
        self.frame_region()
        self.separator_character()

    @property
    def chooses_signals(self) -> bool:
        """Whether any observation, action or disturbance is named."""
        named = (self.observations, self.actions, self.disturbances)
        return any(selector is not None for selector in named)

    def renames(self) -> dict[str, str]:
        """Return --rename as a mapping from old names to new."""
        if isinstance(self.rename, Mapping):
            return {str(old).strip(): str(new).strip() for old, new in self.rename.items()}
        entries = [self.rename] if isinstance(self.rename, str) else self.rename or ()
        renames = {}
        for entry in map(str, entries):
            for pair in entry.split(",") if entry.count("=") > 1 else [entry]:
                old, _, new = (part.strip() for part in pair.rpartition("="))
                if not (old and new):
                    raise SettingError(f"--rename takes OLD=NEW, such as TC1=T1, not {pair!r}.")
                renames[old] = new
        return renames

    def column_kinds(self) -> dict[str, str]:
        """Return --kinds as a mapping from names or globs to kinds."""
        if isinstance(self.kinds, Mapping):
            entries = [f"{name}={kind}" for name, kind in self.kinds.items()]
        else:
            entries = [self.kinds] if isinstance(self.kinds, str) else self.kinds or ()
        kinds = {}
        for entry in map(str, entries):
            for pair in entry.split(",") if entry.count("=") > 1 else [entry]:
                name, _, kind = (part.strip() for part in pair.rpartition("="))
                if not name or kind not in KINDS:
                    raise SettingError(
                        f"--kinds takes COLUMN=KIND, such as gear=category, not {pair!r}. "
                        f"The kinds are: {', '.join(KINDS)}."
                    )
                kinds[name] = kind
        return kinds

    def row_range(self) -> tuple[int, int | None]:
        """Return the first row to keep, and the row after the last."""
        if self.rows is None:
            return 0, None
        text = self.rows
        if isinstance(text, tuple | list):
            text = ":".join("" if end is None else str(end) for end in text)
        match = re.fullmatch(r"\s*(\d{0,15})\s*:\s*(\d{0,15})\s*", str(text))
        if match is None or (match[2] and int(match[2]) <= int(match[1] or 0)):
            raise SettingError(
                f"--rows takes A:B with A below B, such as 0:160 or 160:, not {self.rows!r}. "
                "Rows count from 0, and B is left out."
            )
        return int(match[1] or 0), int(match[2]) if match[2] else None

    def frame_size(self) -> int | tuple[int, int] | None:
        """Return the longest side, or the height and the width."""
        if self.size is None:
            return None
        text = "x".join(map(str, self.size)) if isinstance(self.size, tuple | list) else self.size
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX\u00d7]\s*(\d{1,9})\s*)?", str(text))
        sides = [int(side) for side in match.groups() if side] if match else []
        if not sides or min(sides) < 1 or max(sides) > MAX_FRAME_SIDE:
            raise SettingError(
                "--size takes the longest side or HEIGHTxWIDTH, such as 64 or 48x64, from 1 to "
                f"{MAX_FRAME_SIDE} pixels, not {self.size!r}."
            )
        return sides[0] if len(sides) == 1 else (sides[0], sides[1])

    def frame_region(self) -> tuple[int, int, int, int] | None:
        """Return the left and top edges, the width and the height of --region."""
        if self.region is None:
            return None
        is_listed = isinstance(self.region, tuple | list | np.ndarray)
        text = ",".join(map(str, self.region)) if is_listed else str(self.region)
        match = re.fullmatch(",".join([r"\s*(\d{1,9})\s*"] * 4), text)
        x, y, width, height = map(int, match.groups()) if match else (0, 0, 0, 0)
        if not (width and height):
            raise SettingError(
                "--region takes X,Y,W,H in whole pixels: the left and top edges from 0, and a "
                f"width and a height from 1, such as 40,0,320,240, not {self.region!r}."
            )
        return x, y, width, height

    def separator_character(self) -> str | None:
        """Return the character that --separator stands for, if it is given."""
        if self.separator is None:
            return None
        character = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise SettingError(
                f"--separator takes one character, 'tab' or 'space', not {self.separator!r}."
            )
        return character
