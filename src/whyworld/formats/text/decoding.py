"""From bytes to lines, for a file and a stream alike."""

import codecs
import re
from itertools import compress, count, repeat

from whyworld.core.errors import DataError, SettingError
from whyworld.data import limits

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
        self._skipped = "\ufeff"
        """What to leave out if it comes next: a byte order mark, or the end of a line break."""
        self._unfinished = ""
        self.limit: float = limits.MAX_LINE_LENGTH

    def feed(self, content: bytes, *, is_last: bool = False) -> list[str]:
        """Return the next lines. The very last is what follows the last line break."""
        text = self._unfinished + self._decoded(content, is_last)
        # A logger that loses power leaves zeros at the end of its file.
        written = text.rstrip("\x1a\0")
        if "\0" in written and self._strict:
            raise not_text(self._file, self._encoding)
        lines = written.replace("\0", UNDECODABLE).split("\n")
        if len(written) > self.limit and max(map(len, lines)) > self.limit:
            raise DataError(
                f"{self._file} has a line past the limit of {self.limit:,} characters. If each "
                "line is one signal, add --transpose; otherwise check that it is a table."
            )
        last = "" if is_last else lines.pop() + text[len(written) :][:1]
        whole = _join_quoted_lines(lines, is_last) if '"' in written else len(lines)
        self._unfinished = "\n".join([*lines[whole:], last])
        del lines[whole:]
        return lines

    def _decoded(self, content: bytes, is_last: bool) -> str:
        try:
            text = self._decoder.decode(content, is_last)
        except UnicodeError:
            raise not_text(self._file, self._encoding) from None
        if text:
            text, self._skipped = text.removeprefix(self._skipped), "\n" * text.endswith("\r")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def not_text(file: str, encoding: str | None) -> DataError:
    """Return the refusal of bytes that are not text in this encoding."""
    return DataError(
        f"{file} is not {encoding or 'UTF-8'} text. If it is a table, save it as CSV in "
        "UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def _join_quoted_lines(lines: list[str], is_last: bool) -> int:
    """Join in place, and return how many lines precede a cell that may still be closed."""
    is_odd = (marks % 2 for marks in map(str.count, lines, repeat('"')))
    unclosed, done = [*compress(count(), is_odd), None], 0
    for first, last in zip(unclosed, unclosed[1:], strict=False):  # noqa: RUF007
        if first is None or first < done or not _OPENS_CELL.search(lines[first]):
            continue
        if last is None and not is_last and len(lines) - first <= _LINES_IN_A_CELL:
            return first
        if last is not None and last - first <= _LINES_IN_A_CELL:
            done = last + 1
            lines[first:done] = [" ".join(lines[first:done])] + [""] * (last - first)
    return len(lines)
