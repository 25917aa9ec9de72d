"""Sizes far above real use, past which reading is refused before it exhausts the machine."""

from whyworld.core.errors import DataError

MAX_COLUMNS = 10_000
MAX_ROWS = 200_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_TEXT_BYTES = 2**30
MAX_ARRAY_BYTES = 8 * 2**30
MAX_SHEET_CELLS = 50_000_000
MAX_FRAME_SIDE = 4096
MAX_CHANNELS = 16
MAX_SOURCE_SIDE = 8192
MAX_CLIP_FRAMES = 1_000_000
# Logs shrink about tenfold when gzipped, and constant ones a few hundredfold.
MAX_GZIP_RATIO = 500
ALWAYS_UNPACKED_BYTES = 64 * 2**20


def most_unpacked(packed: int, whole: bool = True) -> int:
    """Return the bytes of text that so many packed ones may come to, read `whole` or in batches."""
    if packed == 0:
        # A pipe states no size.
        return MAX_TEXT_BYTES
    most = max(MAX_GZIP_RATIO * packed, ALWAYS_UNPACKED_BYTES)
    return min(most, MAX_TEXT_BYTES) if whole else most


def check_cells(rows: int, columns: int, file: str) -> None:
    """Refuse a sheet with too many cells."""
    if rows * columns > MAX_SHEET_CELLS:
        raise DataError(
            f"{file} has a sheet of {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete whatever lies beyond the table, or save it as CSV."
        )


def check_width(columns: int, file: str) -> None:
    """Refuse a table with too many columns."""
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{file} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. If each row is "
            "one signal, add --transpose; otherwise save only the columns that you need."
        )


def check_rows(rows: int, file: str) -> None:
    """Refuse a file with too many rows."""
    if rows > MAX_ROWS:
        raise DataError(
            f"{file} has about {rows / 1e6:,.0f} million rows, and the limit is {MAX_ROWS:,}. "
            "Split it into smaller files, or save fewer rows."
        )


def check_frame(sides: tuple[int, ...], file: str) -> None:
    """Refuse frames that are too large to be kept."""
    if max(sides) > MAX_FRAME_SIDE:
        raise DataError(
            f"{file} has images with a side of {max(sides):,} pixels, and the limit is "
            f"{MAX_FRAME_SIDE:,}. Scale them down, and check that their axes are "
            "(episodes, time, height, width, channels)."
        )


def check_channels(channels: int, file: str) -> None:
    """Refuse frames with too many channels."""
    if channels > MAX_CHANNELS:
        raise DataError(
            f"{file} has images with {channels:,} channels, and the limit is {MAX_CHANNELS}. Keep "
            "fewer, and check that their axes are (episodes, time, height, width, channels)."
        )


def check_source_frame(sides: tuple[int, int], file: str) -> None:
    """Refuse pictures that are too large to be decoded."""
    if max(sides) > MAX_SOURCE_SIDE:
        raise DataError(
            f"{file} has a side of {max(sides):,} pixels, and the limit is {MAX_SOURCE_SIDE:,}. "
            "Save it at a lower resolution."
        )


def check_frame_count(frames: int, file: str) -> None:
    """Refuse a clip with too many frames."""
    if frames > MAX_CLIP_FRAMES:
        raise DataError(
            f"{file} lasts more than {MAX_CLIP_FRAMES:,} frames, which is the limit. "
            "Split it into shorter recordings."
        )


def check_size(size: int, limit: int, file: str) -> None:
    """Refuse a file that unpacks to more bytes than the limit."""
    if size > limit:
        raise DataError(
            f"{file} holds more than {limit // 2**20:,} MiB once unpacked, which is the limit "
            "for such a file. Split it into smaller files."
        )
