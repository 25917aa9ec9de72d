"""Setting data aside, so that choices and thresholds rest on what was not fitted."""

from collections.abc import Sequence

import numpy as np

from whyworld.data.windows import Series

_SHARE = 0.15
_EPISODES_TO_SPARE_ONE = 12
_SHORTEST_STRETCH = 20


def hold_out(
    series: Sequence[Series], seed: int, lead: int = 0
) -> tuple[list[Series], list[Series]]:
    """Return training and held-out data, each with some of every environment that has enough.

    Whole episodes are held out where there are many. Of a few, each may be the only one to show
    some behaviour, so each gives up a stretch at one end instead. A stretch starts with
    `lead` frames of the training data as its context, but at most doubles.
    """
    random = np.random.default_rng(seed)
    training: list[Series] = []
    held_out: list[Series] = []
    for environment in sorted({episode.environment for episode in series}):
        group = [episode for episode in series if episode.environment == environment]
        stretches = [int(_SHARE * len(episode.values)) for episode in group]
        too_short = max(stretches) < _SHORTEST_STRETCH
        if len(group) >= _EPISODES_TO_SPARE_ONE or (too_short and len(group) >= 4):
            spared = random.permutation(len(group)) < round(_SHARE * len(group))
            for episode, is_spared in zip(group, spared, strict=True):
                (held_out if is_spared else training).append(episode)
            continue
        for episode, stretch in zip(group, stretches, strict=True):
            if stretch < _SHORTEST_STRETCH:
                training.append(episode)
            else:
                training.append(episode.cut(0, -stretch))
                held_out.append(episode.cut(len(episode.values) - stretch - min(lead, stretch)))
    return training, held_out


def subsample(series: Sequence[Series], frames: int) -> list[Series]:
    """Return evenly spread episodes of about `frames` frames, shared among the environments."""
    environments = sorted({episode.environment for episode in series})
    kept: list[Series] = []
    for environment in environments:
        group = [episode for episode in series if episode.environment == environment]
        share = frames / len(environments) / sum(len(episode.values) for episode in group)
        count = min(len(group), int(np.ceil(share * len(group))))
        kept += [group[index] for index in np.linspace(0, len(group) - 1, count).astype(int)]
    return kept


def typical_length(series: Sequence[Series]) -> int:
    """Return the length of the episode that the median frame lies in, so scraps do not count."""
    sizes = np.sort([len(episode.values) for episode in series])
    return int(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])


def least_typical_length(series: Sequence[Series]) -> int:
    """Return the typical length in the environment whose episodes are shortest."""
    return min(
        typical_length([episode for episode in series if episode.environment == environment])
        for environment in {episode.environment for episode in series}
    )
