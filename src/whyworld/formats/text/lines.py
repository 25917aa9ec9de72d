"""From bytes to whole lines that hold something."""

import codecs

from whyworld.core.errors import DataError
from whyworld.data.limits import MAX_LINE_LENGTH
from whyworld.formats.text.decoding import (
    GZIP_START,
    LINES_IN_A_CELL,
    not_text,
    opens_cell,
    unknown_encoding,
)
from whyworld.formats.text.parsing import FILLED


class Lines:
    """A half-written line waits for its end. A bad byte spoils only the cell that it is in."""

    def __init__(self, encoding: str | None, file: str) -> None:
        try:
            # This refuses the codecs that are not for text, which have decoders too.
            "".encode(encoding or "utf-8")
            self._decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")("replace")
        except (LookupError, ValueError):
            raise unknown_encoding(encoding) from None
        self._encoding, self._file = encoding, file
        self._is_first = True
        self._unfinished = ""
        self._quoted: list[str] = []
        """The lines since a quotation mark opened a cell."""

    def feed(self, content: bytes) -> list[str]:
        if self._is_first and content.startswith(GZIP_START):
            raise DataError(f"{self._file} is gzipped. Unpack it, or pipe it in through zcat.")
        try:
            text = self._decoder.decode(content)
        except UnicodeError:
            raise not_text(self._file, self._encoding) from None
        if self._is_first and text:
            text, self._is_first = text.removeprefix("\ufeff"), False
        # Empty lines are dropped, so it does no harm that \r\n makes one.
        lines = (self._unfinished + text.replace("\r", "\n")).split("\n")
        if max(map(len, lines)) > MAX_LINE_LENGTH:
            raise DataError(
                f"{self._file} has a line past the limit of {MAX_LINE_LENGTH:,} characters. "
                "Check that it is a table, with a line break after each row."
            )
        self._unfinished = lines.pop()
        return [whole for line in lines if FILLED.search(line) for whole in self._joined(line)]

    def finish(self) -> list[str]:
        """The last line, which needs no line break."""
        last, self._unfinished = self._unfinished.rstrip("\x1a\0"), ""
        lines = self._joined(last) if FILLED.search(last) else []
        quoted, self._quoted = self._quoted, []
        return lines + quoted

    def _joined(self, line: str) -> list[str]:
        is_unclosed = line.count('"') % 2 == 1
        if not self._quoted and not (is_unclosed and opens_cell(line)):
            return [line]
        self._quoted.append(line)
        is_closed = is_unclosed and len(self._quoted) > 1
        if not is_closed and len(self._quoted) <= LINES_IN_A_CELL:
            return []
        quoted, self._quoted = self._quoted, []
        return [" ".join(quoted)] if is_closed else quoted
