"""What was guessed or mended, said once however many files it concerns."""

from collections import Counter
from collections.abc import Iterable


class Caution(str):
    """A caution is a note that values are missing, were changed or were left out."""

    brief = ""
    """The same without any path, for what is saved or sent to others."""


def cautions(notes: Iterable[str]) -> list[str]:
    return [note.brief or str(note) for note in notes if isinstance(note, Caution)]


class Notes:
    """Collects notes. The counts of equal ones are added up and shown after the text."""

    def __init__(self) -> None:
        self._files: dict[str, dict[str, None]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, text: str, file: str | None = None, *, count: int | None = None) -> None:
        if count == 0:
            return
        files = self._files.setdefault(text, {})
        if file is not None:
            files[file] = None
        self._counts[text] += count or 0

    def entries(self) -> list[tuple[str, bool, int]]:
        """Of one file: each text, whether it names the file, and its count."""
        return [(text, bool(files), self._counts[text]) for text, files in self._files.items()]

    def add_entries(self, entries: Iterable[tuple[str, bool, int]], file: str) -> None:
        for text, is_named, count in entries:
            self.add(text, file if is_named else None, count=count or None)

    def without(self, other: "Notes") -> "Notes":
        """Less what the other has counted."""
        rest = Notes()
        for text, files in self._files.items():
            left = max(self._counts[text] - other._counts[text], 0) if self._counts[text] else None
            rest.add(text, next(iter(files), None), count=left)
        return rest

    def sentences(self) -> tuple[str, ...]:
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


def listed(names: Iterable[str], most: int = 25) -> str:
    """Names for a message, cut short where there are many."""
    names = [name if len(name) <= 60 else f"{name[:57]}..." for name in names]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
