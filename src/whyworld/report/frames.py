"""Frames, side by side."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from whyworld.core.pixels import as_colours
from whyworld.report.canvas import CHANGED, MUTED, Drawing, is_narrow, labels, place, room_for

Frames = UInt8[np.ndarray, "frame height width channel"]
_FRAMES_IN_A_ROW = 7
_GAP = 0.05
_LARGEST = 1.25
_MOST_WHEN_NARROW = 4
_LEAST_RING = 0.07


class Sheet(NamedTuple):
    """A sheet is named rows of frames."""

    rows: Mapping[str, Frames]
    titles: Sequence[str]
    """Of the columns."""


def forecast_sheet(recorded: Frames, forecast: Frames, context: int) -> Drawing:
    """Return a few frames from the end of the context on: recorded above, and forecast below."""
    times = np.unique(np.linspace(context - 1, len(forecast) - 1, _FRAMES_IN_A_ROW).astype(int))
    above = np.array(
        [recorded[time] if time < len(recorded) else 0 * recorded[0] for time in times]
    )
    rows = {"recorded": above, "forecast": forecast[times]}
    return partial(draw_sheet, Sheet(rows, [f"frame {time}" for time in times]))


def draw_sheet(sheet: Sheet, figure: Figure) -> None:
    """Draw a sheet's frames as a grid, with fewer columns in a narrow figure."""
    count = len(sheet.titles)
    most = min(count, _MOST_WHEN_NARROW) if is_narrow(figure) else count
    columns = np.linspace(0, count - 1, most).round().astype(int)
    names, first = [*labels(sheet.rows, 16).values()], next(iter(sheet.rows.values()))
    titles = labels(sheet.titles, 16)
    left = room_for(names)
    width = min((figure.get_figwidth() - left) / most, _LARGEST)
    height = min(width * first.shape[1] / first.shape[2], _LARGEST)
    figure.set_figheight(0.22 + height * len(names))
    for row, (name, frames) in enumerate(zip(names, sheet.rows.values(), strict=True)):
        for at, column in enumerate(map(int, columns)):
            axes = _show(
                figure, left + at * width, 0.22 + row * height, width, height, frames[column]
            )
            if not row:
                axes.set_title(titles[sheet.titles[column]], loc="center", color=MUTED, size=8)
            if not at:
                axes.text(-0.06, 0.5, name, transform=axes.transAxes, ha="right", va="center")


def draw_places(
    frames: Mapping[str, tuple[np.ndarray, Mapping[str, float]]], figure: Figure
) -> None:
    """Draw each variable's frame, with a ring around its place."""
    tiles = _tiles(figure, {name: frame for name, (frame, _) in frames.items()})
    for axes, (frame, where) in zip(tiles, frames.values(), strict=True):
        radius = max(1.6 * where["radius"], _LEAST_RING * max(frame.shape))
        for colour, width in (("white", 3.5), (CHANGED, 1.8)):
            axes.add_patch(
                Circle((where["x"], where["y"]), radius, fill=False, ec=colour, lw=width)
            )


def draw_touches(
    names: Sequence[str],
    actions: Sequence[str],
    chances: Float[np.ndarray, "first second variable"],
    figure: Figure,
) -> None:
    """Draw each variable's interaction map. The first action runs right, and the second up."""
    shares = np.moveaxis(chances, (0, 1, 2), (2, 1, 0))[:, ::-1, :, None]
    colours = (1 - shares) * np.array([0.93, 0.945, 0.96]) + shares * np.array(to_rgb(CHANGED))
    first = _tiles(figure, dict(zip(names, colours, strict=True)), margin=0.2)[0]
    words = {"transform": first.transAxes, "color": MUTED, "size": 7.5}
    across, *others = labels(actions, 16).values()
    first.text(0.5, -0.03, f"{across} →", ha="center", va="top", **words)
    for name in others:
        first.text(-0.03, 0.5, f"{name} →", ha="right", va="center", rotation=90, **words)


def _tiles(figure: Figure, frames: Mapping[str, np.ndarray], margin: float = 0.0) -> list[Axes]:
    columns = 3 if is_narrow(figure) else 6
    side = (figure.get_figwidth() - margin) / columns
    step = side + 0.22 + margin / 2
    figure.set_figheight(step * -(-len(frames) // columns) + margin / 2)
    found, titles = [], labels(frames, 16)
    for index, (name, frame) in enumerate(frames.items()):
        row, column = divmod(index, columns)
        found.append(_show(figure, margin + column * side, 0.22 + row * step, side, side, frame))
        found[-1].set_title(titles[name], loc="center")
    return found


def _show(
    figure: Figure, left: float, top: float, width: float, height: float, frame: np.ndarray
) -> Axes:
    axes = place(figure, left, top, width - _GAP, height - _GAP)
    axes.imshow(as_colours(frame), interpolation="auto")
    axes.set_axis_off()
    return axes
