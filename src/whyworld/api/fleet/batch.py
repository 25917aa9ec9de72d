"""One verb over all machines: what is done already, what is sent to workers, and what is kept."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from whyworld import catalogue
from whyworld.api.fleet.jobs import Job, Outcome, Verb
from whyworld.api.fleet.machines import Source, content_of, sent
from whyworld.api.fleet.names import file_stem
from whyworld.api.fleet.ranking import FAILED, NO_DATA, Ranking, Row, entry, lacking, ranked
from whyworld.api.fleet.records import Records
from whyworld.core.errors import DataError
from whyworld.core.progress import bar
from whyworld.core.storage import provenance
from whyworld.core.storage.digests import digest
from whyworld.core.storage.files import MODEL_SUFFIX, check_output, make_folder, replacing
from whyworld.report.text import counted, lines, tell

Workers = Callable[[Sequence[str], Callable[[str], Job]], Iterator[Outcome]]
"""They take machines and the way to make each one's job, and yield outcomes in any order."""
_DOING = {"fit": "Fitting", "diagnose": "Diagnosing", "backtest": "Backtesting"}


def model_path(folder: Path, machine: str) -> Path:
    """Return where a fleet's folder keeps a machine's model."""
    return folder / f"{file_stem(machine)}{MODEL_SUFFIX}"


@dataclass(frozen=True)
class Batch:
    """A batch is one verb for every machine. Only the process that runs it writes any result."""

    verb: Verb
    models: Path
    output: Path
    sides: Sequence[Mapping[str, list[Source]]]
    """The data by machine. A backtest has the healthy and then the faulty."""
    arguments: Mapping[str, Any]
    own_arguments: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By machine."""

    def run(self, workers: Workers) -> Ranking:
        """Do what is not done, and write and return the table. Some machine must succeed."""
        table = check_output(make_folder(self.output) / f"{self.verb}.csv", [".csv"])
        page = check_output(table.with_suffix(".html"), [".html"])
        records, rows, waiting = Records(self.output, self.verb), list[Row](), dict[str, str]()
        fitted = [] if self.verb == "fit" else Records(self.models, "fit").machines()
        reused = 0
        for machine in dict.fromkeys(name for names in (*self.sides, fitted) for name in names):
            if (obstacle := self._obstacle(machine)) is not None:
                rows.append(obstacle)
                continue
            content = self._content(machine)
            if (result := records.result(machine, self._key(machine, content))) is None:
                waiting[machine] = content
            else:
                rows.append(self._entry(machine, result))
                reused += 1
        if reused:
            tell(f"Done earlier, and unchanged since: {counted(reused, 'machine')}.")
        if waiting:
            with bar(
                f"{_DOING[self.verb]} {counted(len(waiting), 'machine')}", len(waiting)
            ) as step:
                for outcome in workers([*waiting], self._job):
                    rows.append(self._kept(outcome, waiting[outcome.machine], records))
                    step(1)
        ranking = ranked(self.verb, rows, reused)
        ranking.save(table)
        ranking.save(page)
        if all(row["verdict"] in (FAILED, NO_DATA) for row in rows):
            first = ranking.machines[0]
            cause = f"{first['machine']}: {first['error']}"
            raise DataError(lines(f"No machine has a result, and {table} says why. {cause}"))
        tell(f"Wrote {table} and {page}.")
        return ranking

    def _obstacle(self, machine: str) -> Row | None:
        """Return the entry of a machine that cannot even be tried."""
        if self.verb == "fit":
            return None
        if self._model(machine) is None:
            error = f"{self.models} has no model of it. Fit it, or name the machines with --each."
            return self._lacking(machine, FAILED, error)
        if all(machine in side for side in self.sides):
            return None
        needs = "healthy and faulty recordings" if self.verb == "backtest" else "a recording"
        return self._lacking(machine, NO_DATA, f"It needs {needs}.")

    @cached_property
    def _code(self) -> str:
        plug_in = provenance.contents(catalogue.outside_files(method=self.arguments.get("method")))
        return digest(provenance.sources(), provenance.versions(), plug_in)

    def _content(self, machine: str) -> str:
        data = [[*map(content_of, side[machine])] for side in self.sides]
        arguments = json.dumps(self._arguments(machine), default=_plain, sort_keys=True)
        return digest(self._code, data, arguments)

    def _key(self, machine: str, content: str) -> str:
        """With the model's bytes in it, a fit is also redone if its file is lost or damaged."""
        return digest(content, self._model(machine))

    def _arguments(self, machine: str) -> dict[str, Any]:
        return {**self.arguments, **self.own_arguments.get(machine, {})}

    def _model(self, machine: str) -> bytes | None:
        with suppress(OSError):
            return model_path(self.models, machine).read_bytes()
        return None

    def _job(self, machine: str) -> Job:
        data = [[*map(sent, side[machine])] for side in self.sides]
        model = None if self.verb == "fit" else self._model(machine)
        return Job(self.verb, machine, data, self._arguments(machine), model)

    def _kept(self, outcome: Outcome, content: str, records: Records) -> Row:
        machine, result, model, error = outcome
        if result is None:
            return self._lacking(machine, FAILED, error)
        if model is not None:
            with replacing(model_path(self.models, machine)) as file:
                file.write(model)
        records.keep(machine, self._key(machine, content), result)
        return self._entry(machine, result)

    def _entry(self, machine: str, result: Mapping[str, Any]) -> Row:
        return entry(self.verb, machine, model_path(self.models, machine).name, result)

    def _lacking(self, machine: str, verdict: str, error: str | None) -> Row:
        path = model_path(self.models, machine)
        return lacking(self.verb, machine, path.name if path.is_file() else None, verdict, error)


def _plain(value: Any) -> object:
    """The text of a long array leaves out its middle."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)
