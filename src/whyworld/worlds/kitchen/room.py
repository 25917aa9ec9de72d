"""Pictures of what never changes: tiles, counters, woodwork and the stove."""

import numpy as np

from whyworld.worlds.kitchen.canvas import Canvas, Layer
from whyworld.worlds.kitchen.paints import (
    Paint,
    box,
    downwards,
    grained,
    line,
    outwards,
    oval,
    polygon,
    rightwards,
)

SHADOW = "#140c08"
BURNER_PLACES = {
    "burner_front_right": (0.79, 0.8, 0.056),
    "burner_front_left": (0.612, 0.805, 0.056),
    "burner_back_left": (0.575, 0.678, 0.046),
    "burner_back_right": (0.718, 0.678, 0.046),
}
"""Column, row and radius."""
BURNER_FLATNESS = 0.62
_TILE_WIDTH, _TILE_HEIGHT = 0.11, 0.052
_TILE_COLOURS = ("#86aca9", "#7da4a3", "#8db2ad", "#779f9f", "#83aaa9")


def wood(*stops: str, top: float = 0.0, bottom: float = 0.4) -> Paint:
    """Return a paint with the grain of wood."""
    return grained(grained(downwards(top, bottom, *stops), 170, 5, 0.04), 40, 3, 0.035)


def room() -> Layer:
    """Paint everything that never changes."""
    canvas = Canvas()
    _wall(canvas)
    _counters(canvas)
    _stove(canvas)
    return canvas.layer()


def _wall(canvas: Canvas) -> None:
    canvas.fill(box(0, 0, 1, 1), "#cfd6cd")
    for course in range(13):
        for place in range(10):
            left, top = (place - course % 2 / 2) * _TILE_WIDTH, course * _TILE_HEIGHT
            tile = box(left, top, left + _TILE_WIDTH - 0.005, top + _TILE_HEIGHT - 0.005, 0.004)
            glaze = _TILE_COLOURS[(course * course + 3 * place + course * place) % 5]
            canvas.fill(tile, downwards(top - 0.02, top + 0.07, "#b9d2cd", glaze, glaze, "#5f8688"))
    canvas.wash(oval(0.55, 0.52, 0.3, 0.08), "#fff3d6", 0.2, 0.04)
    canvas.wash(box(-0.1, -0.1, 0.375, 0.425), SHADOW, 0.5, 0.025)
    canvas.wash(box(0.44, -0.1, 1.1, 0.37), SHADOW, 0.5, 0.025)
    canvas.fill(box(0.43, 0, 1, 0.072), wood("#9a6337", "#84502a", bottom=0.07))
    canvas.fill(box(0.94, 0, 1, 0.38), wood("#a06838", "#8a552c"))
    for column in (0.685, 0.94):
        canvas.fill(line((column, 0), (column, 0.072), 0.005), "#44260f")
    for column in (0.66, 0.71):
        canvas.fill(oval(column, 0.04, 0.008, 0.008), "#d9d6cf")
    canvas.fill(box(0.43, 0.07, 0.94, 0.085), "#3a2312")
    canvas.wash(box(0.192, 0.517, 0.245, 0.592), SHADOW, 0.3, 0.004)
    canvas.fill(box(0.19, 0.51, 0.24, 0.585, 0.006), "#f3f0e8")
    for row in (0.533, 0.563):
        for column in (0.207, 0.223):
            canvas.fill(oval(column, row, 0.003, 0.006), "#57524b")


def _counters(canvas: Canvas) -> None:
    canvas.fill(box(0, 0.97, 1, 1), wood("#4a2a13", "#8a552c", top=0.97, bottom=1))
    stone = grained(downwards(0.66, 0.97, "#55504e", "#716b66", "#7d7670"), 230, 310, 0.055)
    canvas.fill(box(0, 0.665, 1, 0.96), grained(stone, 22, 45, 0.03))
    canvas.fill(box(0, 0.643, 1, 0.667), downwards(0.643, 0.667, "#8b847d", "#4d4846", "#3b3735"))
    canvas.fill(box(0, 0.958, 1, 0.98), downwards(0.958, 0.98, "#a39c94", "#4d4846", "#3b3735"))
    canvas.wash(oval(0.24, 0.83, 0.17, 0.06), "#fff3d6", 0.12, 0.04)


def _stove(canvas: Canvas) -> None:
    top = polygon((0.475, 0.625), (0.79, 0.625), (0.935, 0.872), (0.465, 0.872))
    body = polygon(*top[:3], (0.935, 1), (0.465, 1), top[3])
    canvas.wash(body + np.array((-0.006, 0.004)), SHADOW, 0.6, 0.009)
    canvas.fill(box(0.475, 0.59, 0.79, 0.63, 0.006), downwards(0.59, 0.63, "#eceef0", "#868b91"))
    canvas.fill(top, grained(rightwards(0.46, 0.94, "#aeb3b8", "#dfe2e4", "#a4a9af"), 6, 300, 0.02))
    hob = polygon((0.49, 0.634), (0.782, 0.634), (0.908, 0.86), (0.484, 0.86))
    canvas.fill(hob, downwards(0.63, 0.86, "#232428", "#3a3c42", "#2b2c31"))
    steel = downwards(0.872, 0.955, "#f0f2f3", "#c3c7cb", "#b4b9be", "#8d9298")
    canvas.fill(box(0.465, 0.872, 0.935, 0.955), grained(steel, 5, 350, 0.02))
    canvas.fill(box(0.47, 0.955, 0.93, 1), downwards(0.955, 1, "#101012", "#33353a"))
    canvas.fill(box(0.5, 0.972, 0.9, 0.988, 0.008), downwards(0.972, 0.99, "#f5f6f7", "#7b8086"))
    for column, row, radius in BURNER_PLACES.values():
        down = radius * BURNER_FLATNESS
        bowl = outwards(column, row, radius, down, "#0c0c0e", "#17181a", "#1d1e21", "#74787e")
        canvas.fill(oval(column, row, radius, down), bowl)
        for across, away in ((0.85, 0.85), (0.85, -0.85)):
            ends = [(column + way * across * radius, row + way * away * down) for way in (-1, 1)]
            canvas.fill(line(ends[0], ends[1], 0.007), "#0a0a0b")
        canvas.fill(oval(column, row, radius * 0.46, down * 0.46), "#9b968c")
        canvas.fill(oval(column, row - 0.004, radius * 0.38, down * 0.38), "#2c2d31")
