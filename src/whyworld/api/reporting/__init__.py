"""Everything that a model says of some recordings, as one page."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from matplotlib.figure import Figure

from whyworld.analysis.responses import MechanismSummary
from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import as_seen
from whyworld.api.reporting.gallery import frame_plots
from whyworld.api.reporting.study import Study
from whyworld.api.results.categories import diagnosis_by_column, graph_by_column
from whyworld.api.results.diagnosis import Diagnosis, diagnose
from whyworld.api.results.graph import Graph, graph_of
from whyworld.core.errors import SettingError
from whyworld.core.progress import showing
from whyworld.core.storage.files import PathLike
from whyworld.core.threads import small_matrices
from whyworld.data.trajectories import Trajectories
from whyworld.report import opening, wording
from whyworld.report.canvas import Drawing, shown
from whyworld.report.curves import draw_responses, with_response_key
from whyworld.report.html import Fact, save_page
from whyworld.report.page import Card, Plot, notebook_frame, report_page
from whyworld.report.text import lines, listing, number, tell

# Two rows of cards are in view, and so many of their causes fill four and two rows of panels.
_FEATURED = 4
_CAUSES, _CAUSES_OF_OTHERS = 8, 4
# Drawing is most of a report's time, so past these a card is drawn only if its mechanism changed.
_MOST_CARDS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A report is all that a model says of some recordings.

    The public fields are the keys of `to_dict`.
    """

    finding: str
    """In one sentence."""
    diagnosis: Diagnosis
    graph: Graph | None
    equations: list[dict[str, Any]]
    detectable: dict[str, float | None]
    trust: list[dict[str, Any]]
    _study: Study
    _plots: dict[str, Plot]

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        return [*self._plots, *(["response"] if self._study.laws else [])]

    def plot(
        self, name: str, variable: str | None = None, *, figure: Figure | None = None
    ) -> Figure:
        """Return one of `plots`. A `response` is of `variable`, by default the most suspect."""
        if name not in self.plots:
            raise SettingError(f"There is no plot {name!r}. Choose from: {listing(self.plots)}.")
        if name != "response":
            if variable is not None:
                raise SettingError(f"Only a response is of one variable. Leave out {variable!r}.")
            return shown(self._plots[name].drawing, figure)
        laws = {law.variable: law for law in self._study.laws}
        variable = next(iter(laws)) if variable is None else variable
        if variable not in laws:
            raise SettingError(
                f"There is no response of {variable!r}. Choose from: {listing(laws)}."
            )
        return shown(partial(with_response_key, self._responses(laws[variable], _CAUSES)), figure)

    def to_dict(self) -> dict[str, Any]:
        """Return the findings, without the plots, as plain values that JSON can hold."""
        return {
            "finding": self.finding,
            "diagnosis": self.diagnosis.to_dict(),
            "graph": self.graph and self.graph.to_dict(),
            "equations": self.equations,
            "detectable": self.detectable,
            "trust": self.trust,
        }

    def to_html(self) -> str:
        """Return the page that `save` writes."""
        return self._page

    def save(self, path: PathLike) -> None:
        """Write one .html file, which needs nothing beside it."""
        save_page(path, self._page)

    def _responses(self, law: MechanismSummary, most: int) -> Drawing:
        study, changed = self._study, law.variable in self.diagnosis.changed
        angles = study.fitted.manifest.data.angles
        return partial(draw_responses, law, changed, study.fitted.sources, angles, most)

    @cached_property
    def _facts(self) -> list[Fact]:
        return opening.facts(self.diagnosis, [one["text"] for one in self.trust if one["doubt"]])

    @cached_property
    def _page(self) -> str:
        study, diagnosis = self._study, self.diagnosis
        verdicts = {entry["variable"]: entry["verdict"] for entry in diagnosis.mechanisms}
        laws = study.laws[: max(_MOST_CARDS, len(diagnosis.changed))]
        cards = [
            Card(
                law.variable,
                verdicts[law.variable],
                wording.equations_of(law),
                self._responses(law, _CAUSES if rank < _FEATURED else _CAUSES_OF_OTHERS),
            )
            for rank, law in enumerate(laws)
        ]
        (listed, folded), step = wording.mechanism_lines(diagnosis), study.fitted.manifest.data.step
        return report_page(
            self._plots,
            headline=self.finding,
            tone=diagnosis.verdict,
            tag=diagnosis.verdict,
            source=wording.source(diagnosis),
            facts=self._facts,
            signals=wording.signals(diagnosis),
            listed=listed,
            folded=folded,
            # A grid of one row would repeat the table.
            has_places=len(study.grid.places) > 1,
            causes=study.drawn_graph and wording.causes(study.drawn_graph),
            cards=cards,
            featured=_FEATURED,
            lawless=wording.lawless(diagnosis, laws) if study.graph else "",
            step=wording.span(study.fitted.world.clock, step),
            forecasting=wording.forecasting(
                study.outlook, step, study.environments, study.is_outdated
            ),
            trust=self.trust,
        )

    def _repr_html_(self) -> str:
        return notebook_frame(self._page)

    def __str__(self) -> str:
        facts = (f"{title}: {text}" for title, sentences, _ in self._facts for text in sentences)
        return lines(self.finding, "", *facts)

    __repr__ = __str__


@small_matrices()
def report(fitted: Fitted, data: Trajectories, against: str | None, false_alarm: float) -> Report:
    """Diagnose the data, study its mechanisms and forecasts, and return it all as a report."""
    seen = as_seen(fitted, data)
    diagnosis = diagnosis_by_column(diagnose(fitted, data, seen, against, false_alarm), data.schema)
    tell("Studying the mechanisms and the forecasts ...")
    with showing(False):
        graph = None if fitted.effects is None else graph_by_column(graph_of(fitted), data.schema)
        study = Study.of(fitted, data, seen, diagnosis, graph)
        plots = study.plots() | frame_plots(study)
        trust = [*study.checks()]
    equations = [
        {"variable": law.variable, "before": None, "after": None}
        | {
            when: {"text": " ".join(parts) or None, "r2": number(share)}
            for when, parts, share in wording.equations_of(law)
        }
        for law in study.laws
    ]
    finding = opening.finding(diagnosis)
    detectable, checked = fitted.manifest.detectable_offsets(), [check._asdict() for check in trust]
    return Report(finding, diagnosis, graph, equations, detectable, checked, study, plots)
