"""PNG and JPEG, through Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from PIL import Image

from whyworld.core.errors import DataError
from whyworld.data import limits


@contextmanager
def opened_picture(source: Path | IO[bytes], name: str) -> Iterator[Image.Image]:
    """Open a PNG or JPEG. No other format is tried, as Pillow hands some to programs."""
    try:
        # Pillow warns only of sizes that are past our own limit.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(source, formats=("PNG", "JPEG"))
        with picture:
            limits.check_source_frame(picture.size, name)
            yield picture
    except Image.DecompressionBombError:
        raise DataError(
            f"{name} is past the limit of {limits.MAX_SOURCE_SIDE:,} pixels a side. "
            "Save it at a lower resolution."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or of another kind"
        raise DataError(
            f"{name} cannot be read as a PNG or JPEG frame: {reason}. Copy it again."
        ) from None
