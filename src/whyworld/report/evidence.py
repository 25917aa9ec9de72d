"""When each mechanism was surprised."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from whyworld.report.canvas import (
    CHANGED,
    FAINT,
    INK,
    MODEL,
    MUTED,
    PALE,
    is_narrow,
    label,
    place,
    plain_numbers,
    room_for,
)

_Entry = Mapping[str, Any]
_OWN_COLUMNS = 5
_MOST_EPISODES = 16
_MOST_LINES = 3
_MOST_BANDS = 64
_BINS = 500
_LINE_HEIGHT = 0.8
_LEAST_MARGIN = 0.6
_COLDEST, _HOTTEST = 0.5, 1000
_TINT: dict[str, Any] = {"color": CHANGED, "alpha": 0.12, "lw": 0}
_HEAT = LinearSegmentedColormap.from_list("heat", [PALE, "#f8c39b", CHANGED, "#6e1d00"])


def draw_evidence(
    scores: pd.DataFrame, names: Sequence[str], mechanisms: Sequence[_Entry], figure: Figure
) -> None:
    """Draw scores over time: lines for the most suspect, and below them a band for each.

    `names` are the last columns of `scores`.
    """
    timeline, mechanisms = _Timeline.of(scores, mechanisms), mechanisms[:_MOST_BANDS]
    columns = [_OWN_COLUMNS + names.index(entry["variable"]) for entry in mechanisms]
    means = timeline.binned(scores.iloc[:, columns]).mean().to_numpy().clip(0)

    texts = [label(entry["variable"], 12 if is_narrow(figure) else 20) for entry in mechanisms]
    lines = min(max(sum(entry["changed"] for entry in mechanisms), 1), _MOST_LINES)
    left, band = max(room_for(texts), _LEAST_MARGIN), 0.2 if len(texts) < 20 else 0.115
    top = lines * (_LINE_HEIGHT + 0.3) + 0.15
    figure.set_figheight(top + band * len(texts) + 0.45)
    highest = max(float(np.nan_to_num(means).max()), 10.0)
    for index, entry in enumerate(mechanisms[:lines]):
        axes = timeline.strip(figure, left, index, entry["stretches"])
        axes.plot(
            timeline.middles, means[:, index], color=CHANGED if entry["changed"] else MODEL, lw=1
        )
        axes.set_yscale("symlog", linthresh=1, linscale=0.6)
        powers = 10 ** np.arange(0, np.log10(highest) + 1e-9, 1 + int(np.log10(highest) / 4))
        axes.set_yticks(powers, [f"{power:g}" for power in powers])
        axes.minorticks_off()
        onset = f": changed from row {entry['onset']:,}" if entry["stretches"] else ""
        axes.set(ylim=(0, 1.3 * highest), title=label(entry["variable"]) + onset * timeline.single)

    axes = place(figure, left, top, figure.get_figwidth() - left - 0.15, band * len(texts))
    heat = _HEAT(LogNorm(_COLDEST, min(highest, _HOTTEST))(np.nan_to_num(means.T).clip(1e-3)).data)
    extent = (*timeline.ends, len(texts) - 0.5, -0.5)
    axes.imshow(heat, aspect="auto", interpolation="none", extent=extent)
    axes.hlines(np.arange(len(texts) - 1) + 0.5, *timeline.ends, color="white", lw=1)
    axes.vlines(timeline.borders, -0.5, len(texts) - 0.5, color="white", lw=2)
    axes.set_yticks(range(len(texts)), texts)
    axes.tick_params(axis="y", length=0)
    axes.set_frame_on(False)
    for index, (text, entry) in enumerate(zip(axes.get_yticklabels(), mechanisms, strict=True)):
        text.set_color(CHANGED if entry["changed"] else MUTED)
        axes.broken_barh(timeline.spans(entry["stretches"]), (index - 0.5, 1), **_TINT)
    timeline.label(axes)


def draw_signals(
    scores: pd.DataFrame,
    signals: Mapping[str, np.ndarray],
    mechanisms: Sequence[_Entry],
    figure: Figure,
) -> None:
    """Draw signals over time, with their changed stretches.

    Each has a value per line of `scores`.
    """
    timeline = _Timeline.of(scores, mechanisms)
    figure.set_figheight(len(signals) * (_LINE_HEIGHT + 0.3) + 0.4)
    for index, (name, values) in enumerate(signals.items()):
        stretches = (
            entry["stretches"]
            for entry in mechanisms
            if name in (entry["variable"], entry["input"])
        )
        axes = timeline.strip(figure, _LEAST_MARGIN, index, next(stretches, []))
        bins = timeline.binned(pd.Series(values))
        axes.fill_between(timeline.middles, bins.min(), bins.max(), color=INK, alpha=0.3, lw=0)
        axes.plot(timeline.middles, bins.mean(), color=INK, lw=0.8)
        axes.set_title(label(name))
        plain_numbers(axes.yaxis)
    timeline.label(figure.axes[-1])


class _Timeline(NamedTuple):
    """A timeline is the rows of one episode, or several episodes end to end."""

    kept: Bool[np.ndarray, " line"]
    episodes: Int[np.ndarray, " kept"]
    rows: Int[np.ndarray, " kept"]

    @classmethod
    def of(cls, scores: pd.DataFrame, mechanisms: Sequence[_Entry]) -> Self:
        """Return the timeline. Of too many episodes, it keeps a spread and the first onset's."""
        episodes = scores["episode"].to_numpy()
        shown = np.unique(episodes)
        if len(shown) > _MOST_EPISODES:
            onsets = [stretch["episode"] for stretch in mechanisms[0]["stretches"][:1]]
            spread = np.linspace(0, len(shown) - 1, _MOST_EPISODES - len(onsets)).astype(int)
            shown = np.append(shown[spread], onsets)
        kept = np.isin(episodes, shown)
        return cls(kept, episodes[kept], scores["row"].to_numpy()[kept])

    @property
    def single(self) -> bool:
        return bool(self.episodes[0] == self.episodes[-1])

    @property
    def along(self) -> Int[np.ndarray, " kept"]:
        return self.rows if self.single else np.arange(len(self.rows))

    @property
    def ends(self) -> tuple[int, int]:
        return self.along[0], self.along[-1] + 1

    @property
    def borders(self) -> Int[np.ndarray, " border"]:
        return np.flatnonzero(np.diff(self.episodes)) + 1

    @property
    def middles(self) -> np.ndarray:
        return np.bincount(self._bins, self.along) / np.bincount(self._bins)

    @property
    def _bins(self) -> Int[np.ndarray, " kept"]:
        return np.arange(len(self.rows)) * min(_BINS, len(self.rows)) // len(self.rows)

    def binned(self, values: pd.DataFrame | pd.Series) -> Any:
        return values.loc[self.kept].groupby(self._bins)

    def spans(self, stretches: Sequence[_Entry]) -> list[tuple[int, int]]:
        """Return the start and the length of each stretch that is shown."""
        found, shown = [], set(self.episodes.tolist())
        for stretch in (stretch for stretch in stretches if stretch["episode"] in shown):
            within = (stretch["start"] <= self.rows) & (self.rows < stretch["stop"])
            inside = self.along[(self.episodes == stretch["episode"]) & within]
            found += [(inside[0], inside[-1] + 1 - inside[0])] if len(inside) else []
        return found

    def strip(self, figure: Figure, left: float, index: int, stretches: Sequence[_Entry]) -> Axes:
        top, width = 0.25 + index * (_LINE_HEIGHT + 0.3), figure.get_figwidth() - left - 0.15
        axes = place(figure, left, top, width, _LINE_HEIGHT)
        axes.set(xlim=self.ends, xticks=[])
        for border in self.borders:
            axes.axvline(border, color=FAINT, lw=0.6)
        if spans := self.spans(stretches):
            axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **_TINT)
            axes.axvline(spans[0][0], color=INK, lw=1, ls=":")
        return axes

    def label(self, axes: Axes) -> None:
        axes.set_xlabel("row" if self.single else "episode")
        if self.single:
            count = int(axes.bbox.width / axes.figure.dpi) + 1
            axes.xaxis.set_major_locator(MaxNLocator(count, integer=True, steps=[1, 2, 5]))
        else:
            edges = np.array([0, *self.borders, len(self.rows)])
            axes.set_xticks((edges[:-1] + edges[1:]) / 2, map(str, self.episodes[edges[:-1]]))
