"""Four channels that are a unit quaternion, and spherical linear interpolation (slerp)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Bool, Float

from whyworld.formats.channels.sampling import Places
from whyworld.formats.channels.topics import Channel

_ENDINGS = ("wxyz", "0123", "1234")
# Parts that were rounded to two decimals leave the norm off by up to this much.
_NORM_TOLERANCE = 0.01


def quaternions_among(channels: Mapping[str, Channel]) -> Iterator[list[str]]:
    """Yield each four channels that are named like `q.x` or `Q1`, and mostly have a norm of 1."""
    stems = defaultdict(list)
    for name, channel in channels.items():
        if channel.values.dtype.kind == "f":
            stems[name.removesuffix("]")[:-1], id(channel.times)].append(name)
    for names in stems.values():
        if "".join(sorted(name.removesuffix("]")[-1:].lower() for name in names)) in _ENDINGS:
            parts = np.stack([channels[name].values for name in names], axis=1)
            # Zeros and NaN are how a sensor says that it has no orientation yet.
            is_set = np.nan_to_num(parts).any(axis=1)
            if 2 * _is_unit(parts).sum() > is_set.sum():
                yield names


def _is_unit(parts: Float[np.ndarray, "sample 4"]) -> Bool[np.ndarray, " sample"]:
    with np.errstate(over="ignore"):
        return abs(np.linalg.norm(parts, axis=1) - 1) < _NORM_TOLERANCE


def continuous(parts: Float[np.ndarray, "sample 4"]) -> Float[np.ndarray, "sample 4"]:
    """Return the same rotations without leaps from q to -q, and NaN for what is no rotation."""
    is_unit = _is_unit(parts)
    units = parts[is_unit].astype(float)
    leaps = np.sum(units[1:] * units[:-1], axis=1) < 0
    units[1:][np.cumsum(leaps) % 2 == 1] *= -1
    mended = np.full(parts.shape, np.nan)
    mended[is_unit] = units
    return mended


def slerped(parts: Float[np.ndarray, "sample 4"], places: Places) -> Float[np.ndarray, "tick 4"]:
    """Return the rotations between continuous samples, at an even rate of turn."""
    earlier, later, weight = parts[places.before], parts[places.after], places.weight[:, None]
    # In half turns, so that sinc gives sin(w * arc) / sin(arc) even where the arc is 0.
    arc = np.arccos(np.sum(earlier * later, axis=1, keepdims=True).clip(-1, 1)) / np.pi
    shares = [share * np.sinc(share * arc) / np.sinc(arc) for share in (1 - weight, weight)]
    return np.where(places.is_covered[:, None], shares[0] * earlier + shares[1] * later, np.nan)
