"""File names for machines, whose own names are users' text."""

import re

from whyworld.core.storage.digests import digest

# With a digest and a suffix, this is well within the 255 bytes that a file name may have.
_LONGEST = 64
# Among a million names that look alike, two share 16 hexadecimal digits with a chance of 3e-8.
_DIGITS = 16
# Capitals are not plain, since some file systems take Pump and pump for one name.
_PLAIN = re.compile(rf"[a-z0-9][a-z0-9_-]{{0,{_LONGEST - 1}}}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


def file_stem(machine: str) -> str:
    """Return a name that is safe on any file system, and that no other machine has.

    It depends on this machine alone, so it stays the same as the fleet grows.
    """
    if _PLAIN.fullmatch(machine) and not _WINDOWS_DEVICE.fullmatch(machine):
        return machine
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", machine))[:_LONGEST] or "machine"
    return f"{readable}+{digest(machine)[:_DIGITS]}"
