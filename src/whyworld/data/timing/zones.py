"""The wall clock by which a model's calendar goes."""

from collections.abc import Sequence

import numpy as np

from whyworld.core.schema import Schema
from whyworld.data.trajectories import Episode

# In seconds. Offsets that are no further apart are taken for one zone's winter and summer.
_SUMMER_TIME = 3600


def shared_offset(episodes: Sequence[Episode]) -> float | None:
    """Return the episodes' offset from UTC, or None if they state none or are in several zones."""
    offsets = [offset for offset in map(_offset, episodes) if offset is not None]
    return offsets[0] if offsets and np.ptp(offsets) <= _SUMMER_TIME else None


def first_date(episode: Episode, schema: Schema) -> float:
    """Return `Series.start` of an episode, in the schema's zone if it was written in another."""
    if episode.origin is None or episode.times is None or not schema.step or not len(episode):
        return np.nan
    seconds = episode.origin.tz_localize(None).timestamp() + episode.times[0]
    own, fitted = _offset(episode), schema.utc_offset
    if own is not None and fitted is not None and abs(fitted - own) > _SUMMER_TIME:
        seconds += fitted - own
    return seconds / schema.step


def _offset(episode: Episode) -> float | None:
    offset = None if episode.origin is None else episode.origin.utcoffset()
    return None if offset is None else offset.total_seconds()
