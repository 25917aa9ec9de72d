"""From a file, plain or gzipped, to its lines."""

import gzip
import io
import re
import zlib
from contextlib import suppress
from pathlib import Path

from whyworld.core.errors import DataError, SettingError
from whyworld.data import limits

GZIP_START = b"\x1f\x8b"
LINES_IN_A_CELL = 20


def lines_of(content: bytes, encoding: str | None, file: str) -> list[str]:
    every = _decode(content, encoding, file).split("\n")
    _join_quoted_lines(every)
    return every


def unpacked(path: Path) -> bytes:
    file, limit = str(path), limits.MAX_TEXT_BYTES
    limits.check_size(path.stat().st_size, limit, file)
    if path.is_file():
        _check_estimate(path)
    content = path.read_bytes()
    if not content.startswith(GZIP_START):
        return content
    limit = limits.most_unpacked(len(content))
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            # The size stated at the end may be junk, so it is confirmed, keeping nothing.
            if int.from_bytes(content[-4:], "little") > limit:
                limits.check_size(stream.seek(limit + 1), limit, file)
                stream.seek(0)
            content = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise damaged(file) from None
    limits.check_size(len(content), limit, file)
    return content


def _check_estimate(path: Path) -> None:
    """Judge a long gzip file by its start, since unpacking it up to the limit takes seconds."""
    start = limits.ALWAYS_UNPACKED_BYTES
    # Reading it says what else it is, or how it is damaged.
    with path.open("rb") as raw, suppress(gzip.BadGzipFile, EOFError, zlib.error):
        if gzip.GzipFile(fileobj=raw).seek(start) < start:
            return
        used, size = raw.tell(), raw.seek(-4, io.SEEK_END) + 4
        limit = limits.most_unpacked(size)
        # A start may shrink far more than the rest. The size stated at the end then tells, unless
        # it is that of the last of several parts.
        if not start <= int.from_bytes(raw.read(), "little") <= limit:
            limits.check_size(start * size // used, limit, str(path))


def damaged(file: str) -> DataError:
    return DataError(f"{file} is a damaged or incomplete gzip file. Copy or compress it again.")


def _decode(content: bytes, encoding: str | None, file: str) -> str:
    try:
        text = content.decode(encoding or "utf-8-sig")
    except UnicodeError:
        raise not_text(file, encoding) from None
    except (LookupError, ValueError):
        raise unknown_encoding(encoding) from None
    # A logger that loses power leaves zeros at the end of its file.
    text = text.removeprefix("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise not_text(file, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def unknown_encoding(encoding: str | None) -> SettingError:
    return SettingError(
        f"There is no text encoding {encoding!r}. Try --encoding cp1252 or --encoding utf-16."
    )


def not_text(file: str, encoding: str | None) -> DataError:
    return DataError(
        f"{file} is not {encoding or 'UTF-8'} text. If it is a table, save it as CSV in "
        "UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
    )


def opens_cell(line: str) -> bool:
    """A quotation mark inside a cell, as in 5" pipe, opens nothing."""
    return re.search(r'(^|[,;\t])"(?:[^"]|"")*$', line) is not None


def _join_quoted_lines(lines: list[str]) -> None:
    """Mend cells that hold a line break, leaving empty lines so that numbering is kept."""
    unclosed = [at for at, line in enumerate(lines) if '"' in line and line.count('"') % 2]
    for first, last in zip(unclosed[::2], unclosed[1::2], strict=False):
        if last - first <= LINES_IN_A_CELL and opens_cell(lines[first]):
            lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)
