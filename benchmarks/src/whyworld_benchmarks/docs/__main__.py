"""`python -m whyworld_benchmarks.docs [FOLDER]` rewrites the marked blocks of the pages."""

import sys
from pathlib import Path

from whyworld.core.errors import WhyworldError
from whyworld_benchmarks.docs import refresh

try:
    for path in refresh(Path(sys.argv[1] if len(sys.argv) > 1 else "docs")):
        print(f"Wrote {path}.")
except WhyworldError as error:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(2)
