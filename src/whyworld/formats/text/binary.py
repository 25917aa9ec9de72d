"""Saying what a file is, once it has turned out not to be text."""

import codecs

from whyworld.core.errors import DataError

START_BYTES = 512
"""So many bytes hold every signature."""
_NAME_IT = "Give it a name that ends in {}, by which it is recognised."
_UNPACK = "Unpack it first."
_EXPORT = "Export its signals as CSV."
# What each format starts with, what it is called, and what to do with it.
_SIGNATURES = (
    (b"PAR1", "a Parquet file", _NAME_IT.format(".parquet")),
    (b"\x89HDF\r\n", "an HDF5 file", _NAME_IT.format(".h5")),
    (b"\x93NUMPY", "a NumPy array", _NAME_IT.format(".npy")),
    (b"#ROSBAG", "a ROS bag", _NAME_IT.format(".bag")),
    (b"\x89MCAP", "an MCAP file", _NAME_IT.format(".mcap")),
    (b"MATLAB ", "a MATLAB file", _NAME_IT.format(".mat")),
    (b"TDSm", "a TDMS file", _NAME_IT.format(".tdms")),
    (b"TDSh", "the index of a TDMS file", "Give the .tdms file beside it."),
    (b"ULog\x01\x12\x35", "a PX4 ULog", _NAME_IT.format(".ulg")),
    (b"\xa3\x95\x80", "an ArduPilot log", _NAME_IT.format(".bin")),
    (b"MDF     ", "an MDF file", _NAME_IT.format(".mf4")),
    (b"UnFinMF ", "an MDF file", _NAME_IT.format(".mf4")),
    (b"\xd0\xcf\x11\xe0", "an Office file", "If it is a workbook, name it .xls."),
    (b"PK\x03\x04", "a ZIP archive", "Unpack it, or name it .xlsx or .npz if it is one of those."),
    (b"SQLite format 3", "an SQLite database", _EXPORT),
    (b"ARROW1", "an Arrow or Feather file", "Save it as Parquet."),
    (b"CDF\x01", "a NetCDF file", _EXPORT),
    (b"CDF\x02", "a NetCDF file", _EXPORT),
    (b"LOGG", "a Vector bus log", _EXPORT),
    (b'"TOB', "a Campbell binary table", "Convert it to TOA5 text."),
    (b"\x80\x04\x95", "a pickle, which is never opened", _EXPORT),
    (b"\x80\x05\x95", "a pickle, which is never opened", _EXPORT),
    (b"BZh", "compressed with bzip2", _UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", _UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (b"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (b"Rar!", "a RAR archive", _UNPACK),
    (b"%PDF", "a PDF document", _EXPORT),
    (b"\x89PNG", "a PNG picture", "Give the folder that holds an episode's .png frames."),
    (b"\xff\xd8\xff", "a JPEG picture", "Give the folder that holds an episode's .jpg frames."),
)
# No encoding of one byte a character writes these, and text has no other use for them.
_CONTROLS = frozenset(range(32)) - frozenset(b"\t\n\v\f\r\x1a\x1b")
# They are a tenth of random bytes, and more of numbers. Damaged text has the odd one.
_BINARY_SHARE = 0.03


def not_text(file: str, encoding: str | None, start: bytes, *, has_zeros: bool) -> DataError:
    """Return the refusal of a file that starts so, and is no text in this encoding."""
    for signature, kind, remedy in _SIGNATURES:
        if start.startswith(signature):
            return DataError(f"{file} is not text, but {kind}. {remedy}")
    refusal = f"{file} is not {encoding or 'UTF-8'} text."
    if (wide := _wide_encoding(start)) is not None:
        remedy = "It seems damaged: copy it again" if wide == encoding else f"Add --encoding {wide}"
        return DataError(f"{refusal} {remedy}.")
    written = start.rstrip(b"\0")
    if sum(byte in _CONTROLS for byte in written) >= _BINARY_SHARE * len(written):
        return DataError(f"{file} is a binary file of an unknown format. {_EXPORT}")
    if has_zeros:
        return DataError(f"{file} has zero bytes among its text. Remove them, or copy it again.")
    return DataError(
        f"{refusal} If it is a table, save it as CSV in UTF-8, or name its encoding, such as "
        "--encoding cp1252."
    )


def _wide_encoding(start: bytes) -> str | None:
    """Tell UTF-32 and UTF-16 by their mark, or else by the zero beside each digit."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for name, low, high in (("le", start[::2], start[1::2]), ("be", start[1::2], start[::2])):
        if 2 * high.count(0) > len(high) and not _CONTROLS & {*low}:
            return f"utf-16-{name}"
    return None
