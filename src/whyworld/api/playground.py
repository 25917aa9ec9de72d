"""Forecasts from any moment of the recordings, with variables, actions or mechanisms changed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.analysis.forecasts import forecast
from whyworld.analysis.interactions import touching_box
from whyworld.api.environments import forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import matched, redrawn
from whyworld.api.frames.images import encode_images
from whyworld.api.results.graph import graph_of
from whyworld.core.errors import SettingError
from whyworld.core.scaling import Scaling
from whyworld.core.text import printable
from whyworld.data.trajectories import Trajectories
from whyworld.models import inference
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.scenario import Scenario
from whyworld.report.explore.columns import ByColumn
from whyworld.report.explore.payloads import (
    FURTHEST,
    evenly_spaced,
    json_columns,
    png_url,
    slider_ranges,
)
from whyworld.report.explore.protocol import Question, check_index
from whyworld.report.text import number

_MOST_POINTS = 80
_FRAMES_AHEAD = 7


class Playground:
    """A playground answers the explorer's questions about one model and its recordings."""

    def __init__(self, fitted: Fitted, data: Trajectories) -> None:
        self._fitted, self._data = fitted, data
        seen = encode_images(fitted.image_codec, data)
        environments = forecast_environments(fitted, seen, None)
        series = fitted.series(seen, environments)
        self._series = inference.encode(fitted.world, series)
        self._context = inference.context_needed(fitted.world)
        self._horizon = max(fitted.ridge.horizon, _FRAMES_AHEAD)
        self._switches = fitted.has_interactions
        self._swappable = fitted.world.prior.structure().changes is not None
        self._unedited = lru_cache(64)(lambda e, f: self._forecast(Question(episode=e, frame=f)))
        # Compiles everything, so that the first click is as quick as the rest.
        self.answer(Question(episode=0, frame=0, values={0: fitted.units.centre[0]}))

    def overview(self) -> dict[str, Any]:
        """Return what the page needs to lay itself out: variables, actions and episodes."""
        fitted, schema = self._fitted, self._fitted.manifest.data
        graph = None if fitted.effects is None else graph_of(fitted)
        values = fitted.units.restore(np.concatenate([episode.values for episode in self._series]))
        actions = np.concatenate([episode.actions for episode in self._data.episodes])
        variables = slider_ranges(
            fitted.manifest.names, values, fitted.units.centre, fitted.units.spread
        )
        for name, card in zip(fitted.manifest.names, variables, strict=True):
            edges, changes = (graph.edges, graph.changes) if graph else ((), {})
            card["causes"] = [printable(edge["from"]) for edge in edges if edge["to"] == name]
            card["differs_in"] = [
                schema.environment_index(where) for where, names in changes.items() if name in names
            ]
        scaling = fitted.manifest.action_scaling
        ranges = slider_ranges(schema.actions, actions, scaling.centre, scaling.spread)
        for card, span in zip(ranges, self._touching_spans(), strict=False):
            card["span"] = span
        episodes = zip(self._data.episodes, self._series, strict=True)
        return {
            "variables": variables,
            "actions": ranges,
            "environments": [printable(name) for name in schema.environments],
            "episodes": [
                {
                    "name": printable(PurePath(episode.file).name),
                    "frames": len(episode),
                    "environment": series.environment,
                }
                for episode, series in episodes
            ],
            "context": self._context,
            "horizon": self._horizon,
            "step": schema.step,
            "image": schema.image,
            "objects": fitted.image_codec is not None
            and fitted.image_codec.tracks_positions
            and fitted.manifest.variables == "columns",
            "switches": self._switches,
            "swappable": self._swappable,
        }

    def answer(self, question: Question) -> dict[str, Any]:
        """Return the forecast from the question's moment, with and without its edits."""
        self._check(question)
        fitted, series, now = self._fitted, self._series[question.episode], question.frame
        episode, units = self._data.episodes[question.episode], fitted.units
        edited = bool(question.values or question.actions or question.follows)
        plain = self._unedited(question.episode, now)
        path = self._forecast(question) if edited else plain
        ahead = evenly_spaced(0, self._horizon, _MOST_POINTS)
        around = np.concatenate(
            [evenly_spaced(-(self._horizon // 2), -1, _MOST_POINTS // 2), ahead]
        )
        recorded = series.values.take(now + around, 0, mode="clip").astype(float)
        recorded[(now + around < 0) | (now + around >= len(episode))] = np.nan
        widths = None
        # They were measured on forecasts from a known present.
        if fitted.manifest.variables == "columns" and np.isfinite(path[0]).all():
            used = {series.environment, *question.follows.values()}
            widths = np.max([fitted.intervals.half_widths(e, self._horizon) for e in used], axis=0)
            widths = json_columns(np.pad(widths, ((1, 0), (0, 0)))[ahead] * units.spread)
        actions = self._actions(question)[self._context - 1]
        found = {
            "row": int(episode.rows[now]),
            "around": around.tolist(),
            "ahead": ahead.tolist(),
            "recorded": json_columns(units.restore(recorded)),
            "forecast": json_columns(units.restore(path[ahead])),
            "unedited": json_columns(units.restore(plain[ahead])) if edited else None,
            "half_widths": widths,
            "next": [*map(number, units.restore(path[1]))],
            "actions": [*map(number, fitted.manifest.action_scaling.restore(actions))],
            "touched": None,
            "frames": None,
        }
        if self._switches:
            chances = inference.touch_chances(fitted.world, path[0], actions)
            found["touched"] = (chances > 0.5).tolist()
        if fitted.image_codec is not None:
            shown = [0, *evenly_spaced(1, self._horizon, _FRAMES_AHEAD).tolist()]
            frames = redrawn(fitted, episode.observations[now], plain[0], path[shown])
            frames[0] = frames[0] if question.values else episode.observations[now]
            found["frames"] = [
                {"ahead": time, "source": png_url(frame)}
                for time, frame in zip(shown, frames, strict=True)
            ]
        return found

    def _touching_spans(self) -> list[list[float]]:
        """Return the box of the actions that touch something, which is taken to be the frame."""
        interactions = self._fitted.world.prior.structure().interactions
        codec, values = self._fitted.image_codec, self._series[0].values
        # Things stand apart in the frame, so the box around them says nothing of its edges.
        if interactions is None or (codec is not None and codec.groups is not None):
            return []
        actions = np.asarray(interactions.repertoire)
        chances = inference.touch_chances(self._fitted.world, *matched(values[0], actions))
        box = touching_box(actions, chances)
        return [] if box is None else self._fitted.manifest.action_scaling.restore(box).T.tolist()

    def _check(self, question: Question) -> None:
        manifest = self._fitted.manifest
        check_index("episode", question.episode, len(self._series))
        check_index("frame", question.frame, len(self._series[question.episode].values))
        for kind, given, scaling in (
            ("variable", question.values, self._fitted.units),
            ("action", question.actions, manifest.action_scaling),
        ):
            for index, value in given.items():
                check_index(kind, index, len(scaling.centre))
                if abs(value - scaling.centre[index]) > FURTHEST * scaling.spread[index]:
                    raise SettingError(f"{value:g} is too far from all that the model has seen.")
        for variable, environment in question.follows.items():
            check_index("variable", variable, len(manifest.names))
            check_index("environment", environment, len(manifest.data.environments))
        if not self._swappable and len(set(self._follows(question))) > 1:
            raise SettingError(f"The method {manifest.method} cannot swap single mechanisms.")

    def _follows(self, question: Question) -> list[int]:
        usual = self._series[question.episode].environment
        return [
            question.follows.get(variable, usual)
            for variable in range(len(self._fitted.manifest.names))
        ]

    def _actions(self, question: Question) -> Float[np.ndarray, "context+horizon action"]:
        """Return the actions of a forecast. A changed one is held, unless it is a touch."""
        frames = question.frame + np.arange(1 - self._context, self._horizon + 1)
        actions = self._series[question.episode].actions.take(frames, 0, mode="clip")
        lasting = slice(self._context - 1, self._context if self._switches else None)
        for index, value in _standard(question.actions, self._fitted.manifest.action_scaling):
            actions[lasting, index] = value
        return actions

    def _forecast(self, question: Question) -> Float[np.ndarray, "1+horizon variable"]:
        """Return the path from the present on.

        A variable moves with its past, to keep its speed.
        """
        world, values = self._fitted.world, self._series[question.episode].values
        past = values.take(question.frame + np.arange(1 - self._context, 1), 0, mode="clip")
        for index, value in _standard(question.values, self._fitted.units):
            shift = value - past[-1, index]
            past[:, index] = past[:, index] + shift if np.isfinite(shift) else value
        model = replace(world, codec=IdentityCodec(), policy=None)
        scenario = Scenario(np.array(self._follows(question), np.int32))
        frames = forecast(model, scenario, past[None], self._actions(question)[None]).frames
        return np.concatenate([past[-1:], frames[0]])


def _standard(values: Mapping[int, float], scaling: Scaling) -> list[tuple[int, float]]:
    return [(i, (value - scaling.centre[i]) / scaling.spread[i]) for i, value in values.items()]


def playground_by_column(fitted: Fitted, data: Trajectories) -> ByColumn:
    """Return the playground as the page sees it, with one number for each category."""
    return ByColumn(Playground(fitted, data), fitted.manifest.names, fitted.manifest.data)
