"""What a worker does for one machine. It writes only in a temporary folder of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import whyworld
from whyworld.api.fleet.excerpts import LAYOUT, Excerpt
from whyworld.api.fleet.machines import Sent
from whyworld.core.errors import WhyworldError
from whyworld.core.progress import showing
from whyworld.core.storage.files import MODEL_SUFFIX

Verb = Literal["fit", "diagnose", "backtest"]


class Job(NamedTuple):
    """A job is one verb for one machine."""

    verb: Verb
    machine: str
    data: list[list[Sent]]
    """A backtest has the healthy recordings and then the faulty. Other verbs have one list."""
    arguments: Mapping[str, Any]
    model: bytes | None


class Outcome(NamedTuple):
    """An outcome is the result of a job, or the reason why there is none."""

    machine: str
    result: dict[str, Any] | None = None
    """What the verb prints with --json."""
    model: bytes | None = None
    error: str | None = None


def perform(job: Job) -> Outcome:
    """Do a job. Whatever goes wrong is part of its outcome, so that the other jobs go on."""
    shown: dict[str, str] = {}
    try:
        with TemporaryDirectory(prefix="whyworld-") as name, showing(False):
            result, model = _answer(job, Path(name), shown)
        text = json.dumps(result, allow_nan=False)
        quoted = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in shown.items()}
        return Outcome(job.machine, json.loads(_respelt(text, quoted)), model)
    except Exception as error:
        kind = "" if isinstance(error, WhyworldError) else f"{type(error).__name__}: "
        return Outcome(job.machine, error=_respelt(f"{kind}{error}", shown))


def _answer(job: Job, folder: Path, shown: dict[str, str]) -> tuple[dict[str, Any], bytes | None]:
    """`shown` is filled with what the user should read in place of each temporary path."""
    saved, arguments = folder / f"model{MODEL_SUFFIX}", dict(job.arguments)
    shown[str(saved)] = f"the model of {job.machine}"

    def readable(source: Sent) -> object:
        if not isinstance(source, Excerpt):
            return source
        path = source.write(folder / "rows")
        shown[str(path)] = f"{source.path}[{job.machine}]"
        arguments.update(LAYOUT)
        return path

    data = [[*map(readable, side)] for side in job.data]
    if job.model is None:
        model = whyworld.fit(data[0], **arguments)
        model.save(saved)
        return model.to_dict(), saved.read_bytes()
    saved.write_bytes(job.model)
    if job.verb == "diagnose":
        return whyworld.load(saved).diagnose(data[0], **arguments).to_dict(), None
    healthy, faulty = data
    if _is_one_fault(known := arguments.get("culprits")):
        faulty, arguments["culprits"] = {"faulty": faulty}, {"faulty": known}
    return whyworld.load(saved).backtest(healthy, faulty, **arguments).to_dict(), None


def _is_one_fault(known: object) -> bool:
    """Tell the culprits of all a machine's faulty recordings from a mapping by file."""
    return known is not None and (
        not isinstance(known, Mapping) or {*known} <= {"culprits", "onset"}
    )


def _respelt(text: str, spellings: Mapping[str, str]) -> str:
    for old in sorted(spellings, key=len, reverse=True):
        text = text.replace(old, spellings[old])
    return text
