"""A model that was fitted on a sample, held against every frame of the input."""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import shortest
from whyworld.core.progress import bar, showing
from whyworld.data.long.sample import Sample
from whyworld.data.long.stretches import Stretch, frames_in, taken
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.oddity import oddness, signature
from whyworld.models.inference import encode, one_step, variable_periods
from whyworld.models.world_model import WorldModel
from whyworld.report.text import listing

_STRETCHES_AT_ONCE = 8
# More than this is no exception, but part of what is normal.
_MOST_SET_ASIDE = 0.1
_PLACES_NAMED = 3


class Review(NamedTuple):
    """A review holds what was found by checking a model against all of a long input."""

    odd: Collection[int]
    """Episodes of the sample that must not pass for normal, or they would hide their own fault."""
    warnings: Sequence[str]

    def usual(self, series: Sequence[Series], part: Sequence[Series]) -> list[Series]:
        """Return `part` of the sample's `series` without outliers, where others are left."""
        odd = {_origin(series[at]) for at in self.odd}
        spared = {episode.environment for episode in part if _origin(episode) not in odd}
        return [
            episode
            for episode in part
            if _origin(episode) not in odd or episode.environment not in spared
        ]


def _origin(series: Series) -> int:
    """Return a key that an episode shares with the ends that are cut from it for holding out."""
    return id(series.actions if series.actions.base is None else series.actions.base)


def review(
    world: WorldModel,
    names: Sequence[str],
    whole: Trajectories,
    sample: Sample,
    as_series: Callable[[Trajectories], list[Series]],
) -> Review:
    """Find the stretches of a long input whose one-step errors are outliers."""

    def environment_of(at: int) -> str:
        return whole.episodes[sample.stretches[at][0].episode].environment

    set_aside, warnings = set(), []
    with bar("Checking the model against every frame", whole.frames) as advance:
        for environment, group in groupby(range(len(sample.stretches)), environment_of):
            numbers, signatures = np.array(list(group)), []
            stretches = [sample.stretches[at] for at in numbers]
            for first in range(0, len(stretches), _STRETCHES_AT_ONCE):
                few = stretches[first : first + _STRETCHES_AT_ONCE]
                with showing(False):
                    series = as_series(
                        taken(whole, (piece for stretch in few for piece in stretch))
                    )
                signatures += _signatures(world, series, few)
                advance(sum(map(frames_in, few)))
            odd = oddness(np.array(signatures), np.array([*map(frames_in, stretches)])) > 1
            if places := np.flatnonzero(odd.any(axis=1)).tolist():
                where = _where(whole, [stretches[at] for at in places])
                which = listing(names[at] for at in np.flatnonzero(odd.any(axis=0)).tolist())
                warnings.append(
                    f"In {where}, the model errs otherwise than in the rest of {environment}, "
                    f"for {which}. If something changed there, `diagnose` tells what and when."
                )
            if len(places) <= _MOST_SET_ASIDE * len(stretches):
                set_aside.update(numbers[places].tolist())
    return Review({at for at, origin in enumerate(sample.origins) if origin in set_aside}, warnings)


def _signatures(
    world: WorldModel, series: Sequence[Series], stretches: Sequence[Stretch]
) -> list[Float[np.ndarray, "latent feature"]]:
    steps = one_step(world, series, world.prior.scenario(series[0].environment))
    noise = np.concatenate([errors.errors / errors.scales for errors in steps])
    encoded = encode(world, series)
    values = shortest(
        np.concatenate([episode.values for episode in encoded]), variable_periods(world)
    )
    causes = np.hstack([values, np.concatenate([episode.actions for episode in encoded])])
    edges = np.cumsum([*map(frames_in, stretches[:-1])], dtype=int)
    earlier = np.roll(causes, world.clock, axis=0)
    return list(map(signature, np.split(noise, edges), np.split(earlier, edges)))


def _where(whole: Trajectories, stretches: Sequence[Stretch]) -> str:
    spans: list[list[int]] = []
    for episode, start, stop in (piece for stretch in stretches for piece in stretch):
        if spans and spans[-1][0] == episode and spans[-1][2] == start:
            spans[-1][2] = stop
        else:
            spans.append([episode, start, stop])
    places = (
        f"rows {recording.rows[start]}:{recording.rows[stop - 1] + 1} "
        f"of episode {number} ({recording.file})"
        for number, start, stop in spans
        for recording in [whole.episodes[number]]
    )
    return listing(places, _PLACES_NAMED)
