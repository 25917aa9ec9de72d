"""What was read, what was guessed and what looks wrong; or what a saved model holds."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyworld.api.manifest import read_model_file
from whyworld.api.recordings import Data, read
from whyworld.core.errors import SettingError
from whyworld.core.paths import expanded
from whyworld.core.schema import describe_image
from whyworld.core.storage.files import MODEL_SUFFIX
from whyworld.data.inspection import inspect_data
from whyworld.report.text import counted, lines, listing, table

_COLUMN_KEYS = ("name", "role", "minimum", "maximum", "resolution", "missing")


@dataclass(frozen=True, repr=False)
class Inspection:
    """An inspection describes data or a model. Print it, or take `to_dict()`."""

    _facts: dict[str, Any]
    _text: str

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return dict(self._facts)

    def __repr__(self) -> str:
        return self._text


def inspect(source: Data, **options: Any) -> Inspection:
    """Describe a model or its file, or anything that `read` takes, with its `options`."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == MODEL_SUFFIX:
        manifest = read_model_file(expanded(source))[0]
        result = Inspection(manifest.summary(), str(manifest))
    elif hasattr(type(source), "diagnose"):  # A Model, whose class would import JAX.
        result = Inspection(source.to_dict(), str(source))  # pyright: ignore[reportAttributeAccessIssue]
    else:
        facts = {"kind": "data", **inspect_data(read(source, **options))}
        return Inspection(facts, _describe(facts))
    if options:
        raise SettingError(f"--{next(iter(options))} is for data, not a model. Leave it out.")
    return result


def _kind(column: dict[str, Any]) -> str:
    if "range" in column:
        return "angle: {:.3g} to {:.3g}".format(*column["range"])
    return column["kind"] + (f": {listing(column['labels'])}" if "labels" in column else "")


def _describe(facts: dict[str, Any]) -> str:
    shortest, longest = facts["shortest"], facts["longest"]
    lengths = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    source = f", from the column {facts['time']}" if facts["time"] else ""
    environments = [
        (
            entry["name"] + " (reference)" * (entry["name"] == facts["reference"]),
            entry["episodes"],
            entry["frames"],
        )
        for entry in facts["environments"]
    ]
    columns = [[*(entry[key] for key in _COLUMN_KEYS), _kind(entry)] for entry in facts["columns"]]
    text = [
        f"{counted(facts['episodes'], 'episode')} of {lengths} frames, "
        f"from {counted(facts['files'], 'source')}",
        *([f"Observations: {describe_image(facts['image'])}"] if facts["image"] else []),
        f"Clock: {facts['step']:g} s a frame{source}" if facts["step"] else "Clock: rows",
        *([f"Ground truth: {listing(facts['truth'])}"] if facts["truth"] else []),
        "",
        *table(("environment", "episodes", "frames"), environments),
        *(["", *table(("column", *_COLUMN_KEYS[1:], "kind"), columns)] if columns else []),
    ]
    remarks = [f"Note: {note}" for note in facts["notes"]]
    remarks += [f"Warning: {warning}" for warning in facts["warnings"]]
    return lines(*text, *([""] if remarks else []), *remarks)
