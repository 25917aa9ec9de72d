"""Data sets taken apart into the recordings that are judged one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from whyworld.data.trajectories import Episode, Trajectories


def subset(data: Trajectories, episodes: Iterable[Episode]) -> Trajectories:
    episodes = tuple(episodes)
    environments = tuple(dict.fromkeys(episode.environment for episode in episodes))
    schema = data.schema.model_copy(update={"environments": environments})
    return replace(data, episodes=episodes, schema=schema, notes=())


def by_file(data: Trajectories, environment: str) -> list[Trajectories]:
    """A recording per file, however many episodes reading cut it into."""
    own = [episode for episode in data.episodes if episode.environment == environment]
    files = dict.fromkeys(episode.file for episode in own)
    return [subset(data, (episode for episode in own if episode.file == file)) for file in files]


def by_episode(data: Trajectories) -> list[Trajectories]:
    return [subset(data, [episode]) for episode in data.episodes]


def episodes_of(runs: Iterable[Trajectories]) -> list[Episode]:
    return [episode for run in runs for episode in run.episodes]


def leave_one_out(
    runs: Sequence[Trajectories],
) -> Iterator[tuple[list[Trajectories], Trajectories]]:
    for left_out in runs:
        yield [run for run in runs if run is not left_out], left_out
