"""Notes for a reading that may never end."""

from collections.abc import Callable

from whyworld.data.notes import Notes


class LiveNotes(Notes):
    """Says each note when it first applies. Repeats are only counted."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say
        self.row = 0
        """The row that is being read."""

    def add(self, text: str, file: str | None = None, *, count: int | None = None) -> None:
        is_new = text not in self._files and count != 0
        super().add(text, count=count)
        if is_new:
            self._say(f"{text} (first at row {self.row:,})." if count else self._sentence(text))

    def totals(self) -> list[str]:
        return [self._sentence(text) for text, count in self._counts.items() if count]
