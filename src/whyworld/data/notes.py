"""What was guessed or mended, said once however many files it concerns."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

Entry = tuple[str, bool, str | None, int]
"""A note's text, whether it is a caution, its file and its count."""


class Caution(str):
    """A caution is a note that values are missing, were changed or were left out."""

    brief = ""
    """The same without any path, for what is saved or sent to others."""


def cautions(notes: Iterable[str]) -> list[str]:
    """Return the cautions among these notes, without any path."""
    return [note.brief or str(note) for note in notes if isinstance(note, Caution)]


class Notes:
    """Notes collect what reading has to say.

    Equal ones are said once, with their counts added up.
    """

    def __init__(self) -> None:
        self._files: dict[str, dict[str, None]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, text: str, file: str | None = None, *, count: int | None = None) -> None:
        """Add a note on a file. One with a count of 0 is left out."""
        if count == 0:
            return
        files = self._files.setdefault(text, {})
        if file is not None:
            files[file] = None
        self._counts[text] += count or 0

    def add_rows(
        self, text: str, rows: Sequence[int] | np.ndarray, file: str | None = None
    ) -> None:
        """Count a note once for each of these rows."""
        self.add(text, file, count=len(rows))

    def entries(self) -> tuple[Entry, ...]:
        """Return the notes on one file as plain values."""
        return tuple(
            (str(text), isinstance(text, Caution), next(iter(files), None), self._counts[text])
            for text, files in self._files.items()
        )

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Add what `entries` returned."""
        for text, is_caution, file, count in entries:
            self.add(Caution(text) if is_caution else text, file, count=count or None)

    def sentences(self) -> tuple[str, ...]:
        """Return each note as a sentence, with its count and its files."""
        # Data that is read a second time brings its notes along, and earns some of them again.
        return tuple(dict.fromkeys(self._sentence(text) for text in self._files))

    def _sentence(self, text: str) -> str:
        files, count = list(self._files[text]), self._counts[text]
        sentence = text.removesuffix(".") + (f": {count:,}" if count else "")
        place = f"{files[0]} and {len(files) - 1} other files" if files[2:] else " and ".join(files)
        whole = f"{sentence} (in {place})." if files else f"{sentence}."
        if not isinstance(text, Caution):
            return whole
        caution = Caution(whole)
        caution.brief = text.brief or f"{sentence}."
        return caution


class LiveNotes(Notes):
    """Live notes are said when they first apply and then counted, as a stream may never end."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def add(self, text: str, file: str | None = None, *, count: int | None = None) -> None:
        """Count a note, and say it if it is new."""
        is_new = text not in self._files and count != 0
        super().add(text, count=count)
        if is_new:
            self._say(self._sentence(text))

    def add_rows(
        self, text: str, rows: Sequence[int] | np.ndarray, file: str | None = None
    ) -> None:
        """Count a note once for each row, and say it with the first if it is new."""
        if len(rows) and text not in self._files:
            self._say(f"{text} (first at row {rows[0]:,}).")
        super().add(text, count=len(rows))

    def totals(self) -> list[str]:
        """Return the notes that have a count."""
        return [self._sentence(text) for text, count in self._counts.items() if count]


def listed(names: Iterable[str], most: int = 25) -> str:
    """Return names for a message, cut short where there are many."""
    names = [name if len(name) <= 60 else f"{name[:57]}..." for name in names]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
