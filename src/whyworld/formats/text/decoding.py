"""From bytes to lines, for a file and a stream alike."""

import codecs
import re
from itertools import pairwise

import numpy as np

from whyworld.core.errors import DataError, SettingError
from whyworld.data import limits
from whyworld.formats.text.binary import START_BYTES, not_text
from whyworld.formats.text.lines import Lines

GZIP_START = b"\x1f\x8b"
UNDECODABLE = "\ufffd"
_LINES_IN_A_CELL = 20
# A quotation mark inside a cell, as in 5" pipe, opens nothing.
_OPENS_CELL = re.compile(r'(^|[,;\t])"(?:[^"]|"")*$')


class LineDecoder:
    """A line decoder takes bytes in pieces of any size, and returns the lines that they complete.

    A cell that holds line breaks is joined, and followed by empty lines so that numbering is kept.
    Unless it is `strict`, a bad byte spoils only the cell that it is in.
    """

    def __init__(self, encoding: str | None, file: str, *, strict: bool) -> None:
        try:
            # This refuses the codecs that are not for text, which have decoders too.
            "".encode(encoding or "utf-8")
            decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")
        except (LookupError, ValueError):
            raise SettingError(
                f"There is no text encoding {encoding!r}. Try --encoding cp1252 or --encoding "
                "utf-16."
            ) from None
        self._decoder = decoder("strict" if strict else "replace")
        self._encoding, self._file, self._strict = encoding, file, strict
        self._skipped = codecs.BOM_UTF8
        """What to leave out if it comes next: a byte order mark, or the end of a line break."""
        self._unfinished = self._start = b""
        self.limit: float = limits.MAX_LINE_LENGTH

    def feed(self, content: bytes, *, is_last: bool = False) -> Lines:
        """Return the next lines. The very last is what follows the last line break."""
        text = self._unfinished + self._as_utf8(content, is_last)
        # A logger that loses power leaves zeros at the end of its file.
        written = text.rstrip(b"\x1a\0")
        if b"\0" in written and self._strict:
            raise self.refusal(has_zeros=True)
        whole = written.replace(b"\0", UNDECODABLE.encode()) + b"\n" * is_last
        end = whole.rfind(b"\n") + 1
        lines, last = Lines(np.frombuffer(whole, np.uint8, end)), whole[end:]
        # A character has a byte or more.
        long = np.flatnonzero(np.diff(lines.edges) > self.limit).tolist()
        if max([len(last.decode()), *(len(lines[at]) for at in long)]) > self.limit:
            raise DataError(
                f"{self._file} has a line past the limit of {self.limit:,} characters. If each "
                "line is one signal, add --transpose; otherwise check that it is a table."
            )
        lines, count = _with_quoted_joined(lines, is_last) if b'"' in whole else (lines, len(lines))
        waiting = lines.span(count, len(lines)).content.tobytes()
        self._unfinished = waiting + last + text[len(written) :][:1]
        return lines.span(0, count)

    def refusal(self, *, has_zeros: bool = False) -> DataError:
        """Return the error that says what the bytes are, if not text."""
        return not_text(self._file, self._encoding, self._start, has_zeros=has_zeros)

    def _as_utf8(self, content: bytes, is_last: bool) -> bytes:
        self._start += content[: START_BYTES - len(self._start)]
        # ASCII is UTF-8 already, unless it follows half a character.
        is_plain = self._encoding is None and content.isascii() and not self._decoder.getstate()[0]
        try:
            text = (
                content
                if is_plain
                else self._decoder.decode(content, is_last).encode(errors="replace")
            )
        except UnicodeError:
            raise self.refusal() from None
        if text:
            text, self._skipped = text.removeprefix(self._skipped), b"\n" * text.endswith(b"\r")
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _with_quoted_joined(lines: Lines, is_last: bool) -> tuple[Lines, int]:
    """Return the joined lines, and how many of them precede a cell that may still be closed."""
    unclosed = [*np.flatnonzero(lines.counts('"') % 2).tolist(), None]
    if len(unclosed) == 1:
        return lines, len(lines)
    joined, done = [*lines], 0
    for first, last in pairwise(unclosed):
        if first is None or first < done or not _OPENS_CELL.search(joined[first]):
            continue
        if last is None and not is_last and len(joined) - first <= _LINES_IN_A_CELL:
            return Lines.of(joined), first
        if last is not None and last - first <= _LINES_IN_A_CELL:
            done = last + 1
            joined[first:done] = [" ".join(joined[first:done])] + [""] * (last - first)
    return Lines.of(joined), len(joined)
