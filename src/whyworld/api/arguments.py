"""Checks on what a caller passes, made before any work starts."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from whyworld.core.errors import SettingError

Span = int | str
"""A number of frames, or of seconds as in "0.5s" or "20ms"."""

DEFAULT_FALSE_ALARM = 0.01
_SEED_LIMIT = 2**31
_MOST_FRAMES = 10_000_000


def check_false_alarm(rate: float) -> float:
    """Return the rate as a float, or refuse one that is not between 0 and 1."""
    if not isinstance(rate, Real) or not 0 < rate < 1:
        raise SettingError(f"--false-alarm is a rate between 0 and 1, like 0.01, not {rate}.")
    return float(rate)


def check_seed(seed: int) -> int:
    """Return the seed as an int, or refuse one that is out of range."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < _SEED_LIMIT:
        raise SettingError(f"The seed must be a whole number from 0 to {_SEED_LIMIT - 1}.")
    return int(seed)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse a value of this option that is not among its choices."""
    if value not in choices:
        raise SettingError(f"--{name} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def frames(name: str, span: Span, step: float | None) -> int:
    """Return `span` as a number of frames that are `step` seconds apart."""
    text = str(span).strip().lower()
    timed = text.endswith("s")
    if timed and step is None:
        raise SettingError(
            f"--{name} {span} is a time, but the model was fitted without a time column. "
            "Give a number of frames."
        )
    try:
        if timed and step is not None:
            seconds = float(text[:-2]) / 1000 if text.endswith("ms") else float(text[:-1])
            count = math.floor(seconds / step + 0.5)
        else:
            count = int(text)
    except (ValueError, OverflowError):
        raise SettingError(
            f"--{name} {span} is neither a number of frames, like 50, nor a time, like 0.5s."
        ) from None
    if not 1 <= count <= _MOST_FRAMES:
        each = f" of {step:g} s" if timed else ""
        raise SettingError(f"--{name} {span} must come to 1 to {_MOST_FRAMES:,} frames{each}.")
    return count
