"""The verb that runs until its input ends, or until it is stopped."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import whyworld
from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.cli.options import Against, ModelFile, with_data_options
from whyworld.core.silence import discard
from whyworld.report.text import tell

if TYPE_CHECKING:
    from whyworld.api.alarms import Alarms
    from whyworld.api.monitor import Monitor

_ONLY_FOR_FILES = ("rows", "command_timeout", "transpose", "long", "reference")


@partial(with_data_options, without=_ONLY_FOR_FILES)
def watch(
    model: ModelFile,
    file: Annotated[
        Path | None,
        Argument(
            metavar="FILE",
            help="A table, an MPEG-TS video or a folder of frames, which may grow. "
            "Default: standard input.",
        ),
    ] = None,
    against: Against = None,
    false_alarm: Annotated[
        float, Option(metavar="RATE", help="False alarms per 100,000 healthy rows.")
    ] = DEFAULT_FALSE_ALARM,
    no_follow: Annotated[
        bool, Option("--no-follow", help="Stop at the end of FILE, instead of waiting for more.")
    ] = False,
    **options: Any,
) -> None:
    """Print a line of JSON for each change, as rows or frames arrive."""
    path = None if file is None or str(file) == "-" else file
    try:
        with suppress(KeyboardInterrupt):
            monitor = whyworld.load(model).watch(
                against=against, false_alarm=false_alarm, **options
            )
            try:
                for alarms in _alarms(monitor, path, follow=not no_follow):
                    for alarm in alarms:
                        print(json.dumps(alarm, allow_nan=False), flush=True)
            except KeyboardInterrupt:
                pass
            except BrokenPipeError:
                discard(sys.stdout.fileno())
            tell(*monitor.summary().split("\n"))
    except (BrokenPipeError, SystemExit):
        # The notes went to the closed pipe too, which Rich answers by exiting.
        discard(sys.stderr.fileno())


def _alarms(monitor: "Monitor", path: Path | None, follow: bool) -> Iterator["Alarms"]:
    from whyworld.formats.names import needs_extra
    from whyworld.formats.text.arrivals import arrivals
    from whyworld.formats.video.arrivals import can_follow

    if monitor._video is not None:
        try:
            yield from (
                monitor._follow_video(path, follow) if can_follow(path) else monitor._replay(path)
            )
        except KeyboardInterrupt:
            yield monitor.abandon_text()
        return
    if path is not None and needs_extra(path):
        yield from monitor._replay(path)
        return
    name = "standard input" if path is None else str(path)
    monitor.start_text(name)
    source = arrivals(path, follow=follow)
    while True:
        try:
            content = next(source)
        except StopIteration:
            yield monitor.finish()
            return
        except KeyboardInterrupt:
            # Only here is the monitor between rows, and so fit to judge those that are pending.
            yield monitor.abandon_text()
            return
        if content is None:
            yield monitor.start_text(name)
            tell(f"{name} was truncated or replaced, and is read again from row 0.")
        else:
            yield monitor.update_text(content)
