"""How much memory a request may take, and how the command holds on to it."""

import ctypes
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

# A small laptop's, for a system that does not tell.
_ASSUMED_BYTES = 8 * 2**30
# A container's limit, under either version of control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The parameters of glibc's `mallopt`. The largest block is the most that it allows on the heap.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_SPARE_BYTES, _LARGEST_BLOCK = 2**28, 2**25


def reuse_freed_memory() -> None:
    """Have glibc keep some freed memory for the next array.

    It would hand each large temporary back to the system, which clears every page anew. That is
    about a seventh of a fit's time.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, _LARGEST_BLOCK)
        set_option(_TRIM_THRESHOLD, _SPARE_BYTES)


def usable_bytes() -> int:
    """Return the memory that the machine has free, within the limits set on this process."""
    limits = [_free_bytes()]
    for file in _LIMIT_FILES:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    with suppress(ImportError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits)


def _free_bytes() -> int:
    with suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text()):
            return 1024 * int(found[1])
    with suppress(AttributeError, OSError, ValueError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return _ASSUMED_BYTES
