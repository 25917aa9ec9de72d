"""The verbs that end in a browser."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import whyworld
from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.cli import options as shared
from whyworld.cli.options import with_data_options, with_fit_options
from whyworld.cli.verbs import save
from whyworld.core.storage.files import REPORT_SUFFIXES, check_output

_REPORT = Path("whyworld-report.html")


@with_data_options
def report(
    model: shared.ModelFile,
    data: shared.DataFiles,
    output: shared.ReportOutput = _REPORT,
    against: shared.Against = None,
    false_alarm: shared.FalseAlarm = DEFAULT_FALSE_ALARM,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Write what changed, and why to believe it, as one page to send."""
    check_output(output, REPORT_SUFFIXES, [model, *data])
    options |= {"against": against, "false_alarm": false_alarm}
    save(whyworld.load(model).report(data, **options), output, as_json)


@with_data_options
@with_fit_options
def compare(
    before: Annotated[Path, Argument(metavar="BEFORE", help="A file or folder to fit on.")],
    after: Annotated[
        list[Path] | None, Argument(metavar="AFTER", help="Files or folders to diagnose.")
    ] = None,
    split: Annotated[
        int | None, Option(metavar="ROW", help="Instead of AFTER: BEFORE's rows from this one on.")
    ] = None,
    output: shared.ReportOutput = _REPORT,
    save_model: Annotated[
        Path | None, Option(metavar="MODEL", help="Keep the model in this .safetensors file.")
    ] = None,
    false_alarm: shared.FalseAlarm = DEFAULT_FALSE_ALARM,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Fit on BEFORE, diagnose AFTER and write the report, in one go."""
    check_output(output, REPORT_SUFFIXES, [before, *(after or ())])
    options |= {"split": split, "false_alarm": false_alarm, "save_model": save_model}
    save(whyworld.compare(before, after or None, **options), output, as_json)


@with_data_options
def explore(
    model: shared.ModelFile,
    data: shared.DataFiles,
    port: Annotated[int, Option(metavar="N", help="Of this machine. 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    **options: Any,
) -> None:
    """Play with a model in a local page: click, drag and scrub."""
    whyworld.load(model).explore(data, port=port, browser=browser, **options)
