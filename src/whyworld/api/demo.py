"""The whole job once, on a simulated world whose truth is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyworld import catalogue
from whyworld.api.model import fit
from whyworld.api.recordings import simulate
from whyworld.api.reporting import Report
from whyworld.api.results.diagnosis import Diagnosis
from whyworld.api.results.graph import Graph
from whyworld.api.scoring.evaluation import Evaluation
from whyworld.core.progress import showing
from whyworld.core.storage.files import PathLike, check_output, make_folder
from whyworld.core.storage.npz import write_npz
from whyworld.data.trajectories import Trajectories
from whyworld.formats.arrays.format import to_arrays
from whyworld.report.text import counted, lines, listing, table, tell

_WORLD = {"observation": "state", "policy": "exploring"}
_UNSEEN_INTERVENTION = 9
_UNSEEN_CHANGE = "the spring between particles 1 and 2 is four times as stiff"
_EPISODES = {"training": 1000, "changed": 4, "changed-later": 100}
_FIT: dict[str, Any] = {"effort": "quick"}
_HORIZON = 20
_REPORT_FILE = "report.html"
_Result = Graph | Diagnosis | Evaluation | Report
_MODEL_FILES = ("model.safetensors", "adapted.safetensors")


@dataclass(frozen=True, repr=False)
class Demo:
    """A demo holds the result of each step of the job. The fields are the keys of `to_dict`."""

    graph: Graph
    recovery: dict[str, Any]
    diagnosis: Diagnosis
    truly_changed: list[str]
    before: Evaluation
    after: Evaluation
    report: Report
    folder: str | None

    def to_dict(self) -> dict[str, Any]:
        """Return every result as plain values that JSON can hold."""
        return {
            name: value.to_dict() if isinstance(value, _Result) else value
            for name, value in vars(self).items()
        }

    def __str__(self) -> str:
        edges, before, after = self.recovery["edges"], *self.before.forecasts, *self.after.forecasts
        episodes = counted(len(self.diagnosis.episodes), "episode")
        errors = [
            ("persistence", after["persistence"]),
            ("tuned ridge model", after["ridge"]),
            ("whyworld, before adapting", before["model"]),
            ("whyworld, after adapting", after["model"]),
        ]
        saved = lines(
            f"The recordings and both models are in {self.folder}. Try:",
            f"  whyworld diagnose {self.folder}/{_MODEL_FILES[0]} {self.folder}/changed.npz",
            f"To see it all, open {self.folder}/{_REPORT_FILE} in a browser.",
        )
        paragraphs = [
            "1. What drives what\n"
            "Four particles move in a box, tied by springs and fields, and an action pushes the\n"
            "last. From their positions and the actions alone, the model found this graph.",
            str(self.graph),
            f"Against the true graph among the variables: {edges['right']} edges right, "
            f"{edges['missed']} missed, {edges['false']} false.",
            f"2. What changed\nIn {episodes} that the model has never seen, {_UNSEEN_CHANGE}.\n"
            f"That alters the mechanisms of {listing(self.truly_changed)}. The model says:",
            str(self.diagnosis),
            f"3. What comes next\nThe model adapted on those {episodes}. These are the errors on "
            f"other ones, {_HORIZON} frames ahead.",
            lines(*table(("forecaster", "RMSE in standard deviations"), errors)),
        ]
        return "\n\n".join(paragraphs + ([saved] if self.folder else []))

    __repr__ = __str__


def demo(out: PathLike | None = None, *, seed: int = 0, progress: bool = True) -> Demo:
    """Simulate, fit, diagnose an unseen change, adapt and report. `out` is a folder for files."""
    folder = None if out is None else make_folder(out)
    names = (*_MODEL_FILES, _REPORT_FILE, *(f"{name}.npz" for name in _EPISODES))
    paths = [check_output(folder / name, [Path(name).suffix]) for name in names] if folder else []

    def record(name: str, seed: int, **settings: Any) -> Trajectories:
        settings |= {**_WORLD, "episodes": _EPISODES[name]}
        return simulate(catalogue.DEMO_WORLD, seed=seed, settings=settings)

    with showing(progress):
        tell("Simulating ...")
        training = record("training", seed)
        # One run per episode, so that the few that are adapted on differ from each other.
        changed = record("changed", seed + 1, interventions=_UNSEEN_INTERVENTION, run=50)
        later = record("changed-later", seed + 2, interventions=_UNSEEN_INTERVENTION)
        model = fit(training, seed=seed, **_FIT)
        adapted = model.adapt(changed, seed=seed)
        report = model.report(changed)
        tell("Comparing forecasts ...")
    results = model, adapted, report
    for result, path in zip(results, paths, strict=False):
        result.save(path)
    for data, path in zip((training, changed, later), paths[len(results) :], strict=False):
        write_npz(path, to_arrays(data))
    targets = zip(changed.truth["names"], changed.truth["targets"][0], strict=True)
    with showing(False):
        return Demo(
            graph=model.graph(),
            recovery=model.evaluate(training, horizon=_HORIZON).recovery or {},
            diagnosis=report.diagnosis,
            truly_changed=[str(name) for name, is_target in targets if is_target],
            before=model.evaluate(later, horizon=_HORIZON),
            after=adapted.evaluate(later, horizon=_HORIZON),
            report=report,
            folder=folder and str(folder),
        )
