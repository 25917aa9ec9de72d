"""Labels for recordings that have none: `fit` with `environment="auto"`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from whyworld import catalogue
from whyworld.api.fitted import Fitted, standardised
from whyworld.api.fitting.checks import check_columns, check_rows
from whyworld.api.fitting.targets import scaling_of_actions
from whyworld.api.recordings import Data, read, read_with_notes
from whyworld.api.regimes import Regime, Stretch
from whyworld.api.results.graph import graph_of
from whyworld.core.errors import SettingError
from whyworld.core.settings import Variables
from whyworld.data.columns.unlabelled import UnlabelledError
from whyworld.data.long.columns import scaling_of
from whyworld.data.long.sample import to_learn_from
from whyworld.data.recording import DEFAULT_ENVIRONMENT
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.methods.auto.regimes.clustering import MOST_REGIMES
from whyworld.methods.auto.regimes.long_inputs import long_regimes
from whyworld.methods.auto.regimes.search import Span, find_regimes
from whyworld.report.text import caution, counted, tell


def read_labelled(
    source: Data, options: Mapping[str, Any], method: str, variables: Variables | None, seed: int
) -> tuple[Trajectories, list[Regime]]:
    """Return the recordings, and their regimes where those had to be found."""
    source = list(source) if isinstance(source, Iterator) else source
    try:
        return read_with_notes(source, options), []
    except UnlabelledError:
        pass
    if catalogue.method(method).recipe().timeless:
        raise SettingError(
            f"Regimes are found from steps in time, and the method {method} takes samples without "
            "it. Label the environments, or use the default method."
        )
    data = read_with_notes(source, {**options, "environment": None, "reference": None})
    return labelled(data, variables, seed, options.get("reference"))


def labelled(
    data: Trajectories, variables: Variables | None, seed: int, reference: str | None = None
) -> tuple[Trajectories, list[Regime]]:
    """Return the recordings cut where their regime changes, and the regimes, reference first."""
    spans = _spans(data, variables, seed)
    frames = Counter[int]()
    for start, stop, regime in (span for episode_spans in spans for span in episode_spans):
        frames[regime] += stop - start
    ranked = [regime for regime, _ in frames.most_common()] or [0]
    names = {regime: f"regime-{rank}" for rank, regime in enumerate(ranked, 1)}
    tell(f"Found {counted(len(names), 'regime')}.")
    if len(names) == MOST_REGIMES:
        caution("No more are looked for. The recordings may drift, or each be unlike the others.")
    if short := spans.count([]):
        caution(f"Too short to tell, and so counted as regime-1: {counted(short, 'episode')}.")

    parts: list[tuple[Episode, Stretch]] = []
    earlier = Counter[str]()
    for episode, episode_spans in zip(data.episodes, spans, strict=True):
        for start, stop, regime in episode_spans or [Span(0, len(episode), ranked[0])]:
            part = replace(episode.cut(start, stop), environment=names[regime])
            rows = part.row_map.rows if len(part.row_map.rows) else part.rows
            place = Stretch(part.file, earlier[part.file], int(rows[0]), int(rows[-1]) + 1)
            parts.append((part, place))
        earlier[episode.file] += 1
    schema = data.schema.model_copy(
        update={"environments": tuple(names.values()), "environment_column": None}
    )
    data = Trajectories(tuple(part for part, _ in parts), schema)
    data = data if reference is None else read(data, reference=reference)
    return data, [
        Regime(
            name=name,
            frames=sum(len(part) for part, _ in parts if part.environment == name),
            stretches=tuple(place for part, place in parts if part.environment == name),
        )
        for name in data.schema.environments
    ]


def with_regimes(fitted: Fitted, regimes: Sequence[Regime]) -> Fitted:
    """Return a model that records where each regime was, and what differs there."""
    if not regimes:
        return fitted
    if fitted.effects is not None:
        graph = graph_of(fitted)
        regimes = [
            regime.model_copy(update={"differs": tuple(graph.changes.get(regime.name, ()))})
            for regime in regimes
        ]
    return replace(fitted, manifest=fitted.manifest.model_copy(update={"regimes": tuple(regimes)}))


def _spans(data: Trajectories, variables: Variables | None, seed: int) -> list[list[Span]]:
    if data.schema.image:
        raise SettingError(
            "--environment auto takes columns of measurements, not images. Leave it out, and put "
            "each environment's recordings in a folder of its own."
        )
    episodes = (replace(episode, environment=DEFAULT_ENVIRONMENT) for episode in data.episodes)
    schema = data.schema.model_copy(update={"environments": (DEFAULT_ENVIRONMENT,)})
    data = Trajectories(tuple(episodes), schema).without_truth()
    variables = variables or ("columns" if schema.layout == "table" else "latent")
    sample = to_learn_from(data, seed)
    check_columns(data if sample is None else sample.data, variables)
    check_rows(data)
    tell("Looking for regimes ...")
    scaling = scaling_of([episode.observations for episode in data.episodes], schema.periods)
    actions = scaling_of_actions(data)

    def as_series(some: Trajectories) -> list[Series]:
        return [standardised(episode, scaling, actions, 0, schema) for episode in some.episodes]

    if sample is not None:
        return long_regimes(data, as_series, scaling, variables != "columns", seed)
    return find_regimes(as_series(data), scaling if variables == "columns" else None, seed)
