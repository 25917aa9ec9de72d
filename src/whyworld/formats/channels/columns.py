"""Channels as columns on one clock, each resampled as its kind and its role call for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Shaped

from whyworld.core.kinds import Angle
from whyworld.data.kinds.angles import angle_for, guess_angle
from whyworld.data.kinds.labels import MOST_GUESSED_LABELS, is_named_like_a_code
from whyworld.data.notes import Notes, listed
from whyworld.formats.channels.commands import averaged, sent
from whyworld.formats.channels.quaternions import continuous, slerped
from whyworld.formats.channels.sampling import Places, Ticks, held, interpolated, places_of
from whyworld.formats.channels.topics import Channel


@dataclass(frozen=True, eq=False)
class ColumnMaker:
    """A column maker gives channels a value at each tick of a clock."""

    ticks: Ticks
    step: float
    actions: Collection[str]
    kinds: Mapping[str, str]
    """What the user or the model says of a channel, in the words of --kinds."""
    quaternions: Sequence[Sequence[str]]
    _places: dict[int, tuple[Channel, Places]] = field(default_factory=dict)

    def columns(
        self, channels: Mapping[str, Channel], wanted: Collection[str], file: str, notes: Notes
    ) -> dict[str, Shaped[np.ndarray, " tick"]]:
        """Return the column of each channel that is wanted."""
        columns, turned = {}, []
        for names in self.quaternions:
            # A part that timed out has times of its own, and is no rotation any more.
            is_whole = len({id(channels[name].times) for name in names}) == 1
            if is_whole and any(name in wanted for name in names):
                recorded = np.stack([channels[name].values for name in names], axis=1)
                parts = continuous(recorded)
                turned += [names[0][:-1] + "*"] if (parts * recorded < 0).any() else []
                columns |= self._rotation({name: channels[name] for name in names}, parts)
        if turned:
            text = f"Quaternions were negated where they leapt from q to -q: {listed(turned)}"
            notes.add(text, file)
        return columns | {
            name: self._column(name, channels[name]) for name in wanted if name not in columns
        }

    def _rotation(self, channels: Mapping[str, Channel], parts: np.ndarray) -> dict[str, Ticks]:
        first = next(iter(channels.values()))
        if any(name in self.actions for name in channels):
            commands = (sent(first._replace(values=part)) for part in parts.T)
            means = np.stack([averaged(part, self.ticks, self.step, None) for part in commands])
            return dict(zip(channels, means / np.linalg.norm(means, axis=0), strict=True))
        return dict(zip(channels, slerped(parts, self._among(first)).T, strict=True))

    def _column(self, name: str, channel: Channel) -> Shaped[np.ndarray, " tick"]:
        if is_label(name, channel, kind := self.kinds.get(name)):
            if name not in self.actions:
                return held(channel, self._among(channel))
            # The mean of two labels is not a third, so a row has the one at its middle.
            middles = self.ticks + np.minimum(np.diff(self.ticks, append=np.inf), self.step) / 2
            channel = sent(channel)._replace(is_steady=False)
            return held(channel, places_of(channel, middles, self.step))
        if name in self.actions:
            channel = sent(channel)
            return averaged(channel, self.ticks, self.step, _angle(channel, kind))
        is_count = channel.values.dtype.kind != "f" or _has_few_levels(channel)
        if is_count and kind in (None, "number"):
            return held(channel, self._among(channel))
        return interpolated(channel, self._among(channel), _angle(channel, kind))

    def _among(self, channel: Channel) -> Places:
        """A topic's channels share their times. Keeping one of them keeps the key in use."""
        if (key := id(channel.times)) not in self._places:
            self._places[key] = channel, places_of(channel, self.ticks, self.step)
        return self._places[key][1]


def is_label(name: str, channel: Channel, kind: str | None) -> bool:
    """Tell whether a channel holds categories, as text or as codes."""
    if channel.is_text or kind is not None:
        return channel.is_text or kind == "category"
    return is_named_like_a_code(name) and _has_few_levels(channel, repeating=False)


def _has_few_levels(channel: Channel, *, repeating: bool = True) -> bool:
    """MATLAB and LabVIEW store switches and gears as floats, like everything else."""
    values = channel.values[np.isfinite(channel.values)].astype(float)
    if (values % 1).any():
        return False
    levels = len(np.unique(values))
    return levels <= MOST_GUESSED_LABELS and not (repeating and 2 * levels > len(values))


def _angle(channel: Channel, kind: str | None) -> Angle | None:
    values = channel.values.astype(float)
    if kind == "number" or not np.isfinite(values).any():
        return None
    return guess_angle([values]) if kind is None else angle_for(values, kind)
