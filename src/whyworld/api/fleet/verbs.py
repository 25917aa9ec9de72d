"""`Fleet`: fitting, diagnosing and backtesting many machines, each with a model of its own."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import whyworld
from whyworld import catalogue
from whyworld.api.arguments import DEFAULT_FALSE_ALARM, check_choice, check_false_alarm, check_seed
from whyworld.api.culprits import Culprits, _loaded
from whyworld.api.fleet.batch import Batch, model_path
from whyworld.api.fleet.jobs import Job, Outcome, Verb
from whyworld.api.fleet.machines import given, machines_in
from whyworld.api.fleet.ranking import Ranking
from whyworld.api.fleet.records import Records
from whyworld.api.recordings import Data, read_options
from whyworld.core.errors import ModelFileError, OutputError, SettingError
from whyworld.core.paths import PathLike, expanded
from whyworld.core.progress import showing
from whyworld.core.settings import Effort, Variables
from whyworld.core.storage.files import MODEL_SUFFIX
from whyworld.data.columns.names import natural_order
from whyworld.report.text import caution, listing

_Edges = str | Sequence[str | tuple[str, str]]


class Fleet:
    """A fleet is a folder with a model for each machine.

    `data` is a folder with a file or a folder per machine, or a mapping from machines to paths or
    DataFrames, or tables whose column `each` names the machines. `**options` are `read`'s.

    Machines are shared among so many local `workers`, by default one per core, or among those of
    the Dask `scheduler` at that address. One that fails does not stop the rest, and one whose data
    and settings are as before is skipped.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = True,
    ) -> None:
        if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
            raise SettingError(f"--workers must be a whole number from 1, not {workers!r}.")
        if scheduler is not None and workers is not None:
            raise SettingError("A cluster has workers of its own. Leave out --workers.")
        if scheduler is not None and find_spec("distributed") is None:
            raise SettingError("--scheduler needs Dask. Run pip install 'whyworld[dask]'.")
        self._folder = expanded(folder)
        if self._folder.suffix.lower() == MODEL_SUFFIX or self._folder.is_file():
            raise SettingError(f"A fleet has a model per machine. Name a folder, not {folder}.")
        self._workers, self._scheduler, self._progress = workers, scheduler, progress

    @property
    def machines(self) -> list[str]:
        """The names of the machines that have a model."""
        names = Records(self._folder, "fit").machines()
        return sorted(
            (n for n in names if model_path(self._folder, n).is_file()), key=natural_order
        )

    def model(self, machine: str) -> "whyworld.Model":
        """Return one machine's model."""
        if not (path := model_path(self._folder, str(machine))).is_file():
            raise ModelFileError(
                f"{self._folder} has no model of {machine!r}. It has: {listing(self.machines)}."
            )
        return whyworld.load(path)

    def fit(
        self,
        data: Data,
        *,
        each: str | int | None = None,
        method: str = catalogue.DEFAULT_METHOD,
        variables: Variables | None = None,
        effort: Effort = "normal",
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        require: _Edges = (),
        forbid: _Edges = (),
        **options: Any,
    ) -> Ranking:
        """Fit each machine as `whyworld.fit` does, and save its model in the folder."""
        check_choice("effort", effort, get_args(Effort))
        if variables is not None:
            check_choice("variables", variables, get_args(Variables))
        parsed = catalogue.method(method).recipe().settings.parse(settings or {})
        arguments = {"method": method, "variables": variables, "effort": effort}
        arguments |= {"seed": check_seed(seed), "require": require, "forbid": forbid}
        arguments |= {"settings": parsed.model_dump(exclude_unset=True)}
        return self._run("fit", [data], each, None, options, arguments, {})

    def diagnose(
        self,
        data: Data,
        *,
        each: str | int | None = None,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        output: PathLike | None = None,
        **options: Any,
    ) -> Ranking:
        """Diagnose each machine with its own model. `false_alarm` is the rate for each.

        The results go to the folder `output`, by default the fleet's.
        """
        arguments = {"against": against, "false_alarm": check_false_alarm(false_alarm)}
        return self._run("diagnose", [data], each, output, options, arguments, {})

    def backtest(
        self,
        healthy: Data,
        faulty: Data,
        *,
        each: str | int | None = None,
        culprits: Culprits | None = None,
        against: str | None = None,
        false_alarm: float = DEFAULT_FALSE_ALARM,
        output: PathLike | None = None,
        **options: Any,
    ) -> Ranking:
        """Backtest each machine that has both healthy and faulty recordings.

        `culprits` is a JSON file or a mapping, from each machine to the columns to blame, or to
        what `Model.backtest` takes.
        """
        known = _loaded(culprits) if isinstance(culprits, str | os.PathLike) else culprits or {}
        if not isinstance(known, Mapping):
            raise SettingError('The culprits must be by machine, as in {"pump3": ["flow"]}.')
        own = {str(machine): {"culprits": entry} for machine, entry in known.items()}
        arguments = {"against": against, "false_alarm": check_false_alarm(false_alarm)}
        return self._run("backtest", [healthy, faulty], each, output, options, arguments, own)

    def _run(
        self,
        verb: Verb,
        data: Sequence[Data],
        each: str | int | None,
        output: PathLike | None,
        options: Mapping[str, Any],
        arguments: Mapping[str, Any],
        own_arguments: Mapping[str, Mapping[str, Any]],
    ) -> Ranking:
        folder, parsed = self._folder if output is None else expanded(output), read_options(options)
        if verb != "fit" and not any(self._folder.glob(f"*{MODEL_SUFFIX}")):
            raise ModelFileError(f"{self._folder} holds no models. Fit the fleet there first.")
        _check_apart(folder, data)
        with showing(self._progress):
            sides = [machines_in(side, each, parsed) for side in data]
            if unused := [machine for machine in own_arguments if machine not in sides[-1]]:
                caution(f"The culprits also name what is no faulty machine: {listing(unused)}.")
            batch = Batch(
                verb, self._folder, folder, sides, {**arguments, **options}, own_arguments
            )
            return batch.run(self._outcomes)

    def _outcomes(self, machines: Sequence[str], job_of: Callable[[str], Job]) -> Iterator[Outcome]:
        if self._scheduler is None:
            from whyworld.api.fleet.processes import in_processes

            return in_processes(machines, job_of, self._workers)
        from whyworld.api.fleet.cluster import on_cluster

        return on_cluster(map(job_of, machines), self._scheduler)

    def __repr__(self) -> str:
        return f"Fleet({str(self._folder)!r})"


def _check_apart(output: Path, data: Sequence[Data]) -> None:
    """Refuse a folder whose tables would be read as recordings, or would replace one."""
    sides = ([*side.values()] if isinstance(side, Mapping) else side for side in data)
    tables = {output.resolve() / f"{verb}.csv" for verb in get_args(Verb)}
    for source in (one for one in given([*sides]) if isinstance(one, Path)):
        if any(table.is_relative_to(source.resolve()) for table in tables):
            raise OutputError(
                f"The results in {output} would lie among the recordings, in {source}. "
                "Choose another folder."
            )
