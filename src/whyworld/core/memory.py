"""How much memory a request may take."""

import os
import re
from contextlib import suppress
from pathlib import Path

# A small laptop's, for a system that does not tell.
_ASSUMED_BYTES = 8 * 2**30
# A container's limit, under either version of control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
