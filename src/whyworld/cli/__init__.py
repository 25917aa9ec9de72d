"""Parse and print."""

import io
import sys
from collections.abc import Sequence

from whyworld.api.text import lines
from whyworld.cli.pages import compare, explore, report
from whyworld.cli.verbs import app
from whyworld.cli.watch import watch
from whyworld.spec.errors import WhyworldError

_USER_MISTAKE = 2

for verb in (watch, report, compare, explore):
    app.command()(verb)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot encode is no reason to lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="whyworld")
    except WhyworldError as error:
        print(lines(f"Error: {error}"), file=sys.stderr)
        sys.exit(_USER_MISTAKE)
