"""Pictures of what is clicked open or switched on, in each of its states."""

import numpy as np

from whyworld.worlds.kitchen.canvas import Canvas, Layer
from whyworld.worlds.kitchen.paints import (
    box,
    downwards,
    grained,
    line,
    outwards,
    oval,
    polygon,
    rightwards,
)
from whyworld.worlds.kitchen.room import BURNER_FLATNESS, BURNER_PLACES, SHADOW, wood
from whyworld.worlds.kitchen.state import FULL_FLAME

_KNOB_ROW, _KNOB_RADIUS = 0.91, 0.02
_KNOB_COLUMNS = {
    "burner_front_left": 0.56,
    "burner_back_left": 0.67,
    "burner_back_right": 0.77,
    "burner_front_right": 0.87,
}
_JETS = 16


def cabinet(is_open: bool) -> Layer:
    """Paint the cabinet, open or shut."""
    canvas = Canvas()
    canvas.fill(polygon((0.35, 0), (0.385, 0), (0.385, 0.345), (0.35, 0.38)), wood("#6b4020"))
    canvas.fill(box(0, 0, 0.36, 0.38), wood("#98602f", "#80502a"))
    if not is_open:
        canvas.wash(box(0.006, -0.01, 0.352, 0.374), SHADOW, 0.6, 0.003)
        canvas.fill(box(0.006, -0.01, 0.348, 0.368, 0.004), wood("#c0854a", "#a96e3a"))
        canvas.fill(box(0.055, 0.035, 0.295, 0.318), downwards(0, 0.33, "#5e3719", "#d39c60"))
        canvas.fill(box(0.061, 0.044, 0.29, 0.311), wood("#a56b37", "#b67c44", "#a56b37"))
        canvas.wash(box(0.32, 0.235, 0.333, 0.34), SHADOW, 0.55, 0.004)
        handle = rightwards(0.314, 0.328, "#fafafa", "#84878b")
        canvas.fill(box(0.314, 0.225, 0.328, 0.33, 0.006), handle)
        return canvas.layer()
    canvas.fill(box(0.018, 0, 0.342, 0.362), wood("#24150b", "#47301c"))
    canvas.fill(polygon((0.018, 0), (0.1, 0), (0.1, 0.315), (0.018, 0.362)), wood("#3a2514"))
    for back, front in ((0.15, 0.172), (0.315, 0.362)):
        shelf = polygon((0.1, back), (0.342, back), (0.342, front), (0.018, front))
        canvas.fill(shelf, downwards(back, front, "#4d331d", "#94693f"))
    canvas.fill(box(0.018, 0.172, 0.342, 0.186), "#b07a45")
    for left, top, colour in ((0.145, 0.07, "#8f4a36"), (0.21, 0.095, "#b5ab95")):
        jar = rightwards(left - 0.01, left + 0.055, "#3a2a1e", colour, colour, "#3a2a1e")
        canvas.fill(box(left, top, left + 0.05, 0.164, 0.008), jar)
        canvas.fill(box(left + 0.004, top - 0.01, left + 0.046, top + 0.004, 0.003), "#77736c")
    for row in (0.33, 0.316, 0.302, 0.288):
        canvas.fill(oval(0.235, row + 0.005, 0.066, 0.018), "#5d564b")
        canvas.fill(oval(0.235, row, 0.07, 0.017), rightwards(0.16, 0.31, "#cfc8b8", "#8d8676"))
    door = polygon((0, 0), (0.105, 0), (0.105, 0.47), (0, 0.372))
    canvas.wash(door + np.array((0.012, 0.02)), SHADOW, 0.4, 0.012)
    canvas.fill(door, wood("#a06a38", "#8c5a2f"))
    canvas.fill(
        polygon((0.018, 0.03), (0.082, 0.02), (0.082, 0.385), (0.018, 0.33)), wood("#80512a")
    )
    canvas.fill(box(0.105, 0, 0.122, 0.47), wood("#d8a367", "#c48c52"))
    canvas.fill(box(0.088, 0.29, 0.099, 0.42, 0.005), "#d9dadc")
    return canvas.layer()


def microwave(is_open: bool, is_on: bool) -> Layer:
    """Paint the microwave, open or shut, and on or off."""
    canvas = Canvas()
    steel = grained(downwards(0.08, 0.32, "#e4e6e8", "#b9bdc2", "#92979d"), 5, 350, 0.02)
    canvas.fill(box(0.44, 0.08, 0.93, 0.32, 0.008), steel)
    canvas.fill(box(0.838, 0.094, 0.92, 0.306, 0.005), downwards(0.09, 0.3, "#303237", "#17181b"))
    canvas.fill(box(0.847, 0.106, 0.911, 0.138, 0.003), "#123a24" if is_on else "#0b100e")
    if is_on:
        for left in (0.853, 0.866, 0.883, 0.896):
            canvas.fill(box(left, 0.113, left + 0.009, 0.131, 0.002), "#7dffad")
    for row in (0.16, 0.185, 0.21, 0.235):
        for column in (0.857, 0.879, 0.901):
            canvas.fill(oval(column, row, 0.007, 0.006), "#8d9197")
    canvas.fill(box(0.85, 0.265, 0.908, 0.292, 0.005), "#b9bdc2")
    if is_open:
        _cavity(canvas, is_on)
        door = polygon((0.445, 0.082), (0.445, 0.32), (0.3, 0.4), (0.3, 0.085))
        canvas.wash(door + np.array((0, 0.03)), SHADOW, 0.4, 0.014)
        canvas.fill(door, rightwards(0.3, 0.445, "#3c3e44", "#222327"))
        window = polygon((0.428, 0.115), (0.428, 0.295), (0.322, 0.345), (0.322, 0.125))
        canvas.fill(window, downwards(0.11, 0.35, "#6a7178", "#3d4248", "#4d5359"))
        canvas.fill(box(0.284, 0.085, 0.302, 0.4, 0.004), steel)
        return canvas.layer()
    canvas.fill(line((0.831, 0.08), (0.831, 0.32), 0.004), "#45484d")
    canvas.fill(box(0.458, 0.102, 0.792, 0.298, 0.01), "#141518")
    lit, dark = ("#ffedb0", "#f7b955", "#a85c1c"), ("#33373d", "#26292e", "#1b1d21")
    glass = outwards(0.63, 0.19, 0.2, 0.14, *(lit if is_on else dark))
    window = box(0.48, 0.123, 0.77, 0.277, 0.012)
    canvas.fill(window, grained(glass, 256, 256, 0.025))
    if is_on:
        canvas.wash(window, "#ffc061", 0.4, 0.018)
    for left, width in ((0.56, 0.05), (0.625, 0.015)):
        top, bottom = (left, 0.104), (left - 0.07, 0.296)
        gleam = polygon(top, (top[0] + width, top[1]), (bottom[0] + width, bottom[1]), bottom)
        canvas.wash(gleam, "#ffffff", 0.09, 0.003)
    canvas.wash(box(0.808, 0.115, 0.823, 0.298), SHADOW, 0.5, 0.004)
    canvas.fill(box(0.802, 0.108, 0.818, 0.292, 0.007), rightwards(0.8, 0.82, "#ffffff", "#8a8e93"))
    return canvas.layer()


def _cavity(canvas: Canvas, is_on: bool) -> None:
    lit, dark = ("#ffe9a8", "#e3a549", "#f7c66c"), ("#8d8c88", "#5c5b59", "#a3a19b")
    back, sides, floor = lit if is_on else dark
    canvas.fill(box(0.448, 0.09, 0.83, 0.312, 0.004), "#1d1e21")
    canvas.fill(box(0.464, 0.104, 0.79, 0.3), sides)
    canvas.fill(box(0.485, 0.104, 0.73, 0.235), downwards(0.08, 0.2, sides, back))
    canvas.fill(polygon((0.485, 0.235), (0.73, 0.235), (0.79, 0.3), (0.464, 0.3)), floor)
    canvas.wash(oval(0.605, 0.267, 0.1, 0.025), SHADOW, 0.25, 0.002)
    canvas.wash(oval(0.605, 0.264, 0.095, 0.022), "#ffffff", 0.25)


def toaster(is_on: bool) -> Layer:
    """Paint the toaster, on or off."""
    canvas = Canvas()
    foot = polygon((0.8, 0.675), (0.93, 0.675), (1.02, 0.78), (0.865, 0.785))
    canvas.wash(foot, SHADOW, 0.7, 0.009)
    side = polygon((0.805, 0.603), (0.872, 0.665), (0.872, 0.768), (0.805, 0.675))
    canvas.fill(side, downwards(0.6, 0.77, "#a8322b", "#5c1613"))
    lid = polygon((0.805, 0.603), (0.815, 0.597), (0.925, 0.597), (0.998, 0.668), (0.87, 0.672))
    canvas.fill(lid, rightwards(0.8, 1, "#b4b8bd", "#eef0f1", "#a4a9af"))
    front = outwards(0.905, 0.68, 0.13, 0.11, "#dc5a4c", "#b5352c", "#7c1e19")
    canvas.fill(box(0.866, 0.662, 1, 0.77, 0.014), front)
    canvas.fill(box(0.87, 0.758, 0.997, 0.772, 0.005), "#1c1c1e")
    for left in (0.828, 0.876):
        slot = polygon(
            (left, 0.607), (left + 0.028, 0.607), (left + 0.086, 0.656), (left + 0.054, 0.656)
        )
        canvas.fill(slot, downwards(0.6, 0.66, "#ff6a1f", "#ffc65c") if is_on else "#19191b")
        if is_on:
            canvas.wash(slot, "#ff7a26", 0.55, 0.009)
    canvas.fill(box(0.928, 0.68, 0.937, 0.748, 0.003), "#2a0d0b")
    lever = 0.732 if is_on else 0.682
    canvas.fill(box(0.912, lever, 0.953, lever + 0.014, 0.005), "#dfe1e3")
    canvas.fill(oval(0.975, 0.735, 0.007, 0.007), "#ffd35c" if is_on else "#4a1410")
    return canvas.layer()


def knob(burner: str, is_on: bool) -> Layer:
    """Paint a burner's knob, on or off."""
    canvas, column, row, radius = Canvas(), _KNOB_COLUMNS[burner], _KNOB_ROW, _KNOB_RADIUS
    canvas.wash(oval(column + 0.003, row + 0.006, radius, radius), SHADOW, 0.5, 0.004)
    face = outwards(column - 0.007, row - 0.009, 0.03, 0.03, "#55575d", "#141517")
    canvas.fill(oval(column, row, radius, radius), face)
    # The grip sits off centre, so that its turn still shows when the knob is three pixels wide.
    across, down = (-radius, 0) if is_on else (0, -radius)
    tail = column - 0.3 * across, row - 0.3 * down
    canvas.fill(line(tail, (column + across, row + down), 0.01), "#f2f2f0")
    return canvas.layer()


def flame(burner: str, size: int) -> Layer:
    """Paint a burner's flame at this size."""
    canvas, (column, row, radius), grown = Canvas(), BURNER_PLACES[burner], size / FULL_FLAME
    reach = radius * (0.55 + 0.7 * grown)
    canvas.wash(oval(column, row, reach, reach * BURNER_FLATNESS), "#2f6bff", 0.6 * grown, 0.008)
    for angle in np.arange(_JETS) * 2 * np.pi / _JETS:
        way = np.array([np.cos(angle), BURNER_FLATNESS * np.sin(angle)])
        root = (column, row) + 0.42 * radius * way
        tip = (column, row - 0.014 * grown) + reach * way
        middle, aside = (root + tip) / 2, 0.0065 * way[::-1] * (1, -1)
        heat = outwards(
            column, row - 0.006, reach, reach * 0.7, "#fff", "#d5f1ff", "#58a6ff", "#ffb259"
        )
        canvas.wash(
            polygon(root, middle + aside, tip, middle - aside), heat, 0.4 + 0.55 * grown, 0.001
        )
    return canvas.layer()
