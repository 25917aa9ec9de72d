"""Which mechanisms differ in which known environment or recording."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from whyworld.api.results.diagnosis import Diagnosis
from whyworld.report.timeline import Entry

# About a screen of rows. More files are grouped by their environment.
_MOST_FILES = 32


class Grid(NamedTuple):
    """A grid has a row for each place, which is an environment or a group of episodes."""

    variables: Sequence[str]
    places: Sequence[str]
    shares: Float[np.ndarray, "place variable"]
    """Of its episodes in which the mechanism differs."""
    untold: Bool[np.ndarray, "place variable"]
    """Whether that cannot be told in any of them."""


def grid_of(
    diagnosis: Diagnosis, variables: Sequence[str], known: Mapping[str, Sequence[str]]
) -> Grid:
    """Return the `known` environments' changes, and then those that the timeline marks."""
    timeline, shape = diagnosis._timeline, (len(diagnosis.episodes), len(variables))
    marked = np.zeros(shape, bool)
    for at, name in enumerate(variables):
        marked[[stretch["episode"] for stretch in diagnosis._marks[name]], at] = True

    def untold_in(mechanisms: Sequence[Entry]) -> Bool[np.ndarray, " variable"]:
        names = {entry["variable"] for entry in mechanisms if entry["verdict"] == "cannot tell"}
        return np.array([name in names for name in variables])

    overall = untold_in(diagnosis.mechanisms)
    untold = np.array([untold_in(episode["mechanisms"]) for episode in diagnosis.episodes])
    untold = np.broadcast_to(overall, shape) if timeline.is_continuous else untold
    groups, files = defaultdict[str, list[int]](list), {one.file for one in timeline.episodes}
    for at, (episode, run) in enumerate(zip(timeline.episodes, timeline.runs, strict=True)):
        groups[run if 1 < len(files) <= _MOST_FILES else episode.environment].append(at)

    rows: dict[str, tuple[ArrayLike, ArrayLike]] = {
        f"known: {name}": (np.isin(variables, changed), np.zeros_like(overall))
        for name, changed in known.items()
    }
    for name, group in groups.items():
        count = f" ({len(group):,})" * (len(group) > 1)
        rows[name + count] = marked[group].mean(axis=0), untold[group].any(axis=0)
    if len(groups) > 1:
        rows["all together"] = np.isin(variables, diagnosis.changed), overall
    shares, unsure = zip(*rows.values(), strict=True)
    return Grid(variables, [*rows], np.array(shares, float), np.array(unsure))
