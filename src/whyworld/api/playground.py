"""The explorer's questions about a model and its recordings, answered in the user's units."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.analysis.interactions import touching_box
from whyworld.api.environments import forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.forecasting import bounds, intervals_of
from whyworld.api.frames.conversion import matched, redrawn
from whyworld.api.frames.images import as_seen
from whyworld.api.moments import Moments, Outlook
from whyworld.api.results.graph import graph_of
from whyworld.core.errors import SettingError
from whyworld.core.kinds import shortest
from whyworld.core.mapped_memory import release
from whyworld.core.scaling import Scaling
from whyworld.core.text import printable
from whyworld.data.long.stretches import PIECE_FRAMES, sections_of, taken
from whyworld.data.trajectories import Trajectories
from whyworld.models import inference
from whyworld.report.explore.columns import ByColumn
from whyworld.report.explore.payloads import (
    FURTHEST,
    episode_names,
    evenly_spaced,
    json_columns,
    png_url,
    slider_ranges,
)
from whyworld.report.explore.protocol import Question, Step, check_index
from whyworld.report.text import number

_MOST_POINTS = 80
_FRAMES_AHEAD = 7


class Playground:
    """A playground answers the explorer's questions about one model and its recordings."""

    def __init__(self, fitted: Fitted, data: Trajectories) -> None:
        self._fitted, self._data = fitted, data
        seen = as_seen(fitted, data)
        names = forecast_environments(fitted, seen, None)
        self._environments = [*map(fitted.manifest.data.environment_index, names)]
        self._horizon = max(fitted.ridge.horizon, _FRAMES_AHEAD)
        self._moments = Moments(fitted, seen, self._environments, self._horizon)
        self._extremes = np.concatenate([*self._extremes_by_section(seen)])
        self._swappable = fitted.world.prior.structure().changes is not None
        self._unedited = lru_cache(64)(self._left_alone)
        # Compiles everything, so that the first click is as quick as the rest.
        frame, moved = min(fitted.context, len(data.episodes[0])) - 1, {0: fitted.units.centre[0]}
        self.answer(Question(episode=0, frame=frame, values=moved))

    def overview(self) -> dict[str, Any]:
        """Return what the page needs to lay itself out: variables, actions and episodes."""
        fitted, schema = self._fitted, self._fitted.manifest.data
        graph = None if fitted.effects is None else graph_of(fitted)
        values, actions = np.split(self._extremes, [len(fitted.manifest.names)], axis=1)
        centres = self._shown(np.zeros((1, values.shape[1])))[0].tolist()
        variables = slider_ranges(fitted.manifest.names, values, centres, fitted.units.spread)
        for name, card in zip(fitted.manifest.names, variables, strict=True):
            edges, changes = (graph.edges, graph.changes) if graph else ((), {})
            card["causes"] = [printable(edge["from"]) for edge in edges if edge["to"] == name]
            if angle := schema.angles.get(name):
                card["turn"] = turn = angle.low, angle.low + angle.period
                card |= {end: float(np.clip(card[end], *turn)) for end in ("lowest", "highest")}
            card["differs_in"] = [
                schema.environment_index(where) for where, names in changes.items() if name in names
            ]
        scaling = fitted.manifest.action_scaling
        ranges = slider_ranges(schema.actions, actions, scaling.centre, scaling.spread)
        for card, span in zip(ranges, self._touching_spans(), strict=False):
            card["span"] = span
        names = episode_names(self._data.episodes)
        episodes = zip(self._data.episodes, names, self._environments, strict=True)
        return {
            "variables": variables,
            "actions": ranges,
            "environments": [printable(name) for name in schema.environments],
            "episodes": [
                {"name": name, "frames": len(episode), "environment": environment}
                for episode, name, environment in episodes
            ],
            "driven": fitted.driven,
            "context": fitted.context,
            "steppable": inference.context_needed(fitted.world) == 1,
            "horizon": self._horizon,
            "step": schema.step,
            "image": schema.image,
            "objects": fitted.image_codec is not None
            and fitted.image_codec.tracks_positions
            and fitted.manifest.variables == "columns",
            "switches": fitted.has_interactions,
            "swappable": self._swappable,
        }

    def answer(self, question: Question) -> dict[str, Any]:
        """Return the forecast from the question's moment, with and without its edits."""
        self._check(question)
        fitted, episode = self._fitted, self._data.episodes[question.episode]
        steps, edited = len(question.earlier), question.is_edited
        plain = self._unedited(question.episode, question.frame, steps)
        outlook = self._moments.outlook(question) if edited else plain
        ahead, back = evenly_spaced(0, self._horizon, _MOST_POINTS), self._horizon // 2
        around = np.concatenate([evenly_spaced(-back, -1, _MOST_POINTS // 2), ahead])
        now = question.frame + steps
        recorded = self._moments.recorded(question.episode, now - back, now + self._horizon + 1)
        lower, upper = (json_columns(end[ahead]) for end in self._bounds(question, outlook))
        found = {
            "row": int(episode.rows[question.frame]),
            "around": around.tolist(),
            "ahead": ahead.tolist(),
            "recorded": json_columns(self._shown(recorded[back + around])),
            "forecast": json_columns(self._shown(outlook.path[ahead])),
            "unedited": json_columns(self._shown(plain.path[ahead])) if edited else None,
            "lower": lower,
            "upper": upper,
            "actions": [*map(number, fitted.manifest.action_scaling.restore(outlook.action))],
            "replayed": outlook.replayed,
            "touched": None,
            "frames": None if fitted.image_codec is None else self._frames(question, outlook),
        }
        if fitted.has_interactions:
            chances = inference.touch_chances(fitted.world, outlook.path[0], outlook.action)
            found["touched"] = (chances > 0.5).tolist()
        return found

    def _left_alone(self, episode: int, frame: int, steps: int) -> Outlook:
        question = Question(episode=episode, frame=frame, earlier=[Step()] * steps)
        return self._moments.outlook(question)

    def _shown(
        self, values: Float[np.ndarray, "time variable"]
    ) -> Float[np.ndarray, "time variable"]:
        """Return standard values in the user's units, with each angle in its range."""
        manifest, values = self._fitted.manifest, self._fitted.units.restore(values)
        return manifest.data.wrapped(values) if manifest.variables == "columns" else values

    def _bounds(
        self, question: Question, outlook: Outlook
    ) -> Float[np.ndarray, "2 1+horizon variable"]:
        """Return the ends of the intervals, or NaN where none were measured."""
        fitted, path, steps = self._fitted, outlook.path, len(question.earlier)
        # They were measured on columns, and on forecasts from a known present.
        if fitted.manifest.variables != "columns" or not np.isfinite(path[0]).all():
            return np.full((2, *path.shape), np.nan)
        intervals = intervals_of(fitted, closed_loop=outlook.closed_loop)
        ahead, factors = steps + self._horizon, self._moments.widening(question)
        widths = [intervals.half_widths(e, ahead, factors) for e in outlook.environments]
        widest = np.pad(np.max(widths, axis=0), ((1, 0), (0, 0)))[steps:]
        asked = self._shown(path), widest * fitted.units.spread
        ends = np.array([bounds(fitted, *asked, np.array(one)) for one in outlook.environments])
        return np.stack([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])

    def _frames(self, question: Question, outlook: Outlook) -> list[dict[str, Any]]:
        """Return pictures of the present and of a few later frames."""
        picture = self._data.episodes[question.episode].observations[question.frame]
        before = self._moments.recorded(question.episode, question.frame, question.frame + 1)[0]
        shown = [0, *evenly_spaced(1, self._horizon, _FRAMES_AHEAD).tolist()]
        frames = redrawn(self._fitted, picture, before, outlook.path[shown])
        frames[0] = frames[0] if question.values or question.earlier else picture
        return [
            {"ahead": time, "source": png_url(frame)}
            for time, frame in zip(shown, frames, strict=True)
        ]

    def _extremes_by_section(self, seen: Trajectories) -> Iterator[Float[np.ndarray, "2 source"]]:
        """Yield the lowest and highest of each variable and action, a few thousand rows at once."""
        for stretch in sections_of(seen, PIECE_FRAMES):
            section = taken(seen, stretch)
            series = inference.encode(self._fitted.world, self._fitted.series(section))
            values = self._shown(np.concatenate([episode.values for episode in series]))
            rows = np.hstack([values, np.concatenate([e.actions for e in section.episodes])])
            yield np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
            release(section.episodes[0].observations)

    def _touching_spans(self) -> list[list[float]]:
        """Return the box of the actions that touch something, which is taken to be the frame."""
        interactions = self._fitted.world.prior.structure().interactions
        codec = self._fitted.image_codec
        # Things stand apart in the frame, so the box around them says nothing of its edges.
        if interactions is None or (codec is not None and codec.groups is not None):
            return []
        actions = np.asarray(interactions.repertoire)
        first = self._moments.recorded(0, 0, 1)[0]
        chances = inference.touch_chances(self._fitted.world, *matched(first, actions))
        box = touching_box(actions, chances)
        return [] if box is None else self._fitted.manifest.action_scaling.restore(box).T.tolist()

    def _check(self, question: Question) -> None:
        manifest = self._fitted.manifest
        check_index("episode", question.episode, len(self._data))
        check_index("frame", question.frame, len(self._data.episodes[question.episode]))
        for step in question.steps:
            _check_values("variable", step.values, self._fitted.units, self._moments.periods)
            _check_values("action", step.actions, manifest.action_scaling)
        for variable, environment in question.follows.items():
            check_index("variable", variable, len(manifest.names))
            check_index("environment", environment, len(manifest.data.environments))
        if not self._swappable and len(set(self._moments.followed(question))) > 1:
            raise SettingError(f"The method {manifest.method} cannot swap single mechanisms.")


def _check_values(
    kind: str,
    values: Mapping[int, float],
    scaling: Scaling,
    periods: Float[np.ndarray, " column"] | None = None,
) -> None:
    for index, value in values.items():
        check_index(kind, index, len(scaling.centre))
        distance = np.array((value - scaling.centre[index]) / scaling.spread[index])
        if (
            not abs(shortest(distance, None if periods is None else periods[index, ...]))
            <= FURTHEST
        ):
            raise SettingError(f"{value:g} is too far from all that the model has seen.")


def playground_by_column(fitted: Fitted, data: Trajectories) -> ByColumn:
    """Return the playground as the page sees it, with one number for each category."""
    return ByColumn(Playground(fitted, data), fitted.manifest.names, fitted.manifest.data)
