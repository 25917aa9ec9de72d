"""Many lines of text in one buffer, since a Python string for each costs more than parsing it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Int, UInt8

_BREAK = ord("\n")


class Lines(Sequence[str]):
    """Lines are UTF-8 bytes with a break after each. They become strings only when asked for."""

    def __init__(
        self, content: UInt8[np.ndarray, " byte"], edges: Int[np.ndarray, " edge"] | None = None
    ) -> None:
        self.content = content
        self.edges = np.append(0, np.flatnonzero(content == _BREAK) + 1) if edges is None else edges
        """Where each line starts, and where the last one ends."""

    @classmethod
    def of(cls, lines: Iterable[str]) -> Self:
        """Return these strings, which hold no line break, as lines."""
        return cls(np.frombuffer("\n".join([*lines, ""]).encode(errors="replace"), np.uint8))

    @classmethod
    def from_arrow(cls, texts: pa.LargeStringArray) -> Self:
        """Undo `to_arrow`."""
        _, offsets, content = texts.buffers()
        edges = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        return cls(np.frombuffer(content, np.uint8)[edges[0] : edges[-1]], edges - edges[0])

    def to_arrow(self) -> pa.LargeStringArray:
        """Return the lines with their breaks, copying nothing."""
        buffers = map(pa.py_buffer, (self.edges.astype(np.int64, copy=False), self.content))
        return pa.LargeStringArray.from_buffers(len(self), *buffers)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: Any) -> str | list[str]:
        places = range(len(self))[at]
        if isinstance(places, int):
            return str(self.content[self.edges[places] : self.edges[places + 1] - 1].data, "utf-8")
        if places and places.step == 1:
            return [*self.span(places.start, places.stop)]
        return [self[place] for place in places]

    def __iter__(self) -> Iterator[str]:
        return iter(str(self.content.data, "utf-8").split("\n")[:-1])

    def span(self, start: int, stop: int) -> Self:
        """Return consecutive lines, copying no text."""
        edges = self.edges[start : stop + 1]
        return type(self)(self.content[edges[0] : edges[-1]], edges - edges[0])

    def take(self, kept: Bool[np.ndarray, " line"]) -> Self:
        """Return the lines that are flagged."""
        start, count = int(kept.argmax()) if kept.any() else 0, np.count_nonzero(kept)
        if kept[start : start + count].all():
            return self.span(start, start + int(count))
        return self.from_arrow(self.to_arrow().filter(kept))

    @property
    def first_bytes(self) -> UInt8[np.ndarray, " line"]:
        return self.content[self.edges[:-1]]

    def counts(self, character: str) -> Int[np.ndarray, " line"]:
        """Return how often each line has an ASCII character."""
        return np.diff(np.searchsorted(np.flatnonzero(self.content == ord(character)), self.edges))

    def holds(self, character: str) -> bool:
        """Tell whether any line has an ASCII character."""
        return bool((self.content == ord(character)).any())
