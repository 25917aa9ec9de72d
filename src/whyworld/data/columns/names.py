"""Column names, and finding the columns that a user means."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from whyworld.core.errors import DataError, SettingError
from whyworld.data.notes import listed

Selector = str | int | Sequence[str | int]
"""Names, globs, 1-based positions and ranges, as a sequence or separated by commas."""

_POSITIONS = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?")
_INVISIBLE = re.compile("[\u200b\ufeff]")
# NFKC on all of a label would also make one of m² and m2.
_OTHER_WIDTHS = re.compile("[\xa0\u3000\uff00-\uffef]+")


def tidy(name: object) -> str:
    """Return a name without the spacing and invisible marks that nobody means."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", str(name)))
    return " ".join(text.split())


def plain_label(text: str) -> str:
    """Return a label in one Unicode form and width, so that two which look alike are equal."""
    if text.isascii():
        return text.strip()
    narrow = _OTHER_WIDTHS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", narrow)).strip()


def folded(text: str) -> str:
    """Return what labels or names have in common that differ only in case, form or width."""
    return plain_label(text).casefold()


def words_of(name: str) -> list[str]:
    """Return the words of a name in lower case, be it in snake case or camel case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def natural_order(name: object) -> list[str]:
    """Return a sorting key by which run2 comes before run10."""
    return [
        part.zfill(20) if part.isdecimal() else part.casefold()
        for part in re.split(r"(\d+)", str(name))
    ] + [str(name)]


def numbered(prefix: str, count: int) -> tuple[str, ...]:
    """Return names such as c1, c2 and c3."""
    return tuple(f"{prefix}{number + 1}" for number in range(count))


@dataclass(frozen=True)
class Columns:
    """The names of one source's columns. Every method answers with positions from 0."""

    names: tuple[str, ...]
    file: str

    def find(self, name: object) -> int | None:
        """Return the column of this name, in another letter case if need be."""
        name = tidy(name)
        if self.names.count(name) == 1:
            return self.names.index(name)
        alike = [at for at, written in enumerate(self.names) if folded(written) == folded(name)]
        if len(alike) > 1:
            raise self.repeated(alike)
        return alike[0] if alike else None

    def repeated(self, positions: Sequence[int]) -> DataError:
        """Return the refusal of a name that the columns at these positions share."""
        return DataError(
            f"{self.file} has more than one column named {self.names[positions[0]]!r} (columns "
            f"{listed(str(at + 1) for at in positions)}). Give each its own name in the file, "
            f"or by position, as in --rename {positions[1] + 1}=NEW."
        )

    def renamed(self, renames: Mapping[str, str]) -> "Columns":
        """Return the columns under their new names.

        An old name may be absent, since one mapping serves files with different headers.
        """
        names = list(self.names)
        for old, new in renames.items():
            at = self.find(old)
            if at is None and old.isdecimal() and 1 <= int(old) <= len(names):
                at = int(old) - 1
            if at is not None:
                names[at] = tidy(new)
        return Columns(tuple(names), self.file)

    def select(self, selector: Selector, option: str, taken: Collection[int] = ()) -> list[int]:
        """Return the columns in the order asked for. Globs pass over those that are `taken`."""
        chosen = [at for term in self.terms(selector) for at in self._match(term, option, taken)]
        for at in chosen:
            if at in taken:
                raise SettingError(
                    f"{option} includes {self.names[at]!r}, which already has another role. "
                    "Give each column to one option only."
                )
        return list(dict.fromkeys(chosen))

    def select_one(self, selector: Selector, option: str) -> int:
        """Return the one column that an option names, or refuse several."""
        chosen = self.select(selector, option)
        if len(chosen) != 1:
            raise SettingError(
                f"{option} takes one column, but {selector!r} gives {len(chosen)}. Name just one."
            )
        return chosen[0]

    def by_position(self, selector: Selector) -> bool:
        """Tell whether a selector gives positions only."""
        terms = self.terms(selector)
        return all(_POSITIONS.fullmatch(term) and self.find(term) is None for term in terms)

    def singles_out(self, selector: Selector, at: int) -> bool:
        """Tell whether the column is asked for by name or position, rather than by a glob."""
        return any(
            at in self._match(term, "a column option", ())
            for term in self.terms(selector)
            if self.find(term) is not None or self._is_span(term)
        )

    def _is_span(self, term: str) -> bool:
        span = _POSITIONS.fullmatch(term)
        return span is not None and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(self.names)

    def terms(self, selector: Selector) -> list[str]:
        """Return the names, globs and ranges that a selector lists."""
        whole = isinstance(selector, str) or not isinstance(selector, Iterable)
        terms = []
        for entry in map(tidy, [selector] if whole else selector):  # type: ignore[arg-type]
            terms += [entry] if self.find(entry) is not None else entry.split(",")
        return [term.strip() for term in terms if term.strip()]

    def _match(self, term: str, option: str, taken: Collection[int]) -> list[int]:
        if (at := self.find(term)) is not None:
            return [at]
        if span := _POSITIONS.fullmatch(term):
            first, last = int(span[1]), int(span[2] or span[1])
            if not 1 <= first <= last <= len(self.names):
                raise DataError(
                    f"{option} asks for {term}, but {self.file} has columns 1 to "
                    f"{len(self.names)}. Give positions in that range, the lower one first."
                )
            return list(range(first - 1, last))
        # A list or a struct has a column for each part, and its own name stands for them all.
        for pattern, fold in product((term, f"{term}.*"), (str, str.casefold)):
            matches = [
                at
                for at, name in enumerate(self.names)
                if at not in taken and fnmatch.fnmatchcase(fold(name), fold(pattern))
            ]
            if matches:
                return matches
        close = difflib.get_close_matches(term, self.names, n=1)
        raise DataError(
            f"{self.file} has no column {term!r} for {option}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its columns are: {listed(self.names)}."
        )
