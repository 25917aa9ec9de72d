"""Parse and print."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from whyworld.cli.pages import compare, explore, report
from whyworld.cli.verbs import app
from whyworld.cli.watch import watch
from whyworld.core.errors import WhyworldError
from whyworld.core.memory import reuse_freed_memory
from whyworld.core.silence import STDOUT, discard
from whyworld.core.storage.files import NO_ROOM
from whyworld.report.text import lines

_USER_MISTAKE = 2
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# OpenBLAS takes the power of two. A million cycles bridge the calls of one computation.
_SPINNING_CYCLES = "20"

for verb in (watch, report, compare, explore):
    app.command()(verb)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. A user's mistake is one message on stderr, and the status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot encode is no reason to lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    # JAX keeps millions of objects for good, which the collector would walk again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Nor need it walk them on the way out, which would take a tenth of a short command.
    atexit.register(gc.freeze)
    # By default, each idle thread of BLAS spins for a tenth of a second after every call.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _SPINNING_CYCLES)
    reuse_freed_memory()
    try:
        try:
            app(arguments, prog_name="whyworld")
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except WhyworldError as error:
        _fail(str(error))
    except MemoryError:
        _fail("That does not fit in memory. Give fewer --rows or files, or ask for less.")
    except BrokenPipeError:
        discard(STDOUT)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        discard(STDOUT)
        _fail(f"Cannot write the result: {error.strerror}. Free some room, or write elsewhere.")


def _fail(message: str) -> NoReturn:
    print(lines(f"Error: {message}"), file=sys.stderr)
    sys.exit(_USER_MISTAKE)
