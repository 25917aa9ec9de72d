"""Setting data aside, so that choices and thresholds rest on what was not fitted."""

from collections.abc import Sequence

import numpy as np

from whyworld.data.windows import Series

_SHARE = 0.15
_EPISODES_TO_SPARE_ONE = 12
_SHORTEST_STRETCH = 20


def hold_out(series: Sequence[Series], seed: int) -> tuple[list[Series], list[Series]]:
    """(training, held out), with some of each environment on both sides where there is enough.

    Whole episodes are held out where there are many. Of a few, each may be the only one to show
    some behaviour, so each gives up a stretch at one end instead.
    """
    random = np.random.default_rng(seed)
    training: list[Series] = []
    held_out: list[Series] = []
    for environment in sorted({one.environment for one in series}):
        own = [one for one in series if one.environment == environment]
        stretches = [int(_SHARE * len(one.values)) for one in own]
        too_short = max(stretches) < _SHORTEST_STRETCH
        if len(own) >= _EPISODES_TO_SPARE_ONE or (too_short and len(own) >= 4):
            spared = random.permutation(len(own)) < round(_SHARE * len(own))
            for one, is_spared in zip(own, spared, strict=True):
                (held_out if is_spared else training).append(one)
            continue
        for one, stretch in zip(own, stretches, strict=True):
            if stretch < _SHORTEST_STRETCH:
                training.append(one)
            else:
                training.append(Series(one.values[:-stretch], one.actions[:-stretch], environment))
                held_out.append(Series(one.values[-stretch:], one.actions[-stretch:], environment))
    return training, held_out


def subsample(series: Sequence[Series], frames: int) -> list[Series]:
    """Evenly spread episodes that hold about `frames` frames, shared among the environments."""
    environments = sorted({one.environment for one in series})
    kept: list[Series] = []
    for environment in environments:
        own = [one for one in series if one.environment == environment]
        share = frames / len(environments) / sum(len(one.values) for one in own)
        count = min(len(own), int(np.ceil(share * len(own))))
        kept += [own[index] for index in np.linspace(0, len(own) - 1, count).astype(int)]
    return kept
