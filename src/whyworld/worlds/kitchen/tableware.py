"""Pictures of the pan, and of the things that move. Each of those fills a picture of its own."""

import numpy as np

from whyworld.worlds.kitchen.camera import view
from whyworld.worlds.kitchen.canvas import Canvas, Layer
from whyworld.worlds.kitchen.paints import grained, line, outwards, oval, rightwards
from whyworld.worlds.kitchen.room import SHADOW
from whyworld.worlds.kitchen.state import IN_PAN

_SPRITE_SIDE = 96
_PAN = view(IN_PAN)


def pan() -> Layer:
    """Paint the pan on its burner."""
    canvas, column, row = Canvas(), _PAN.column, _PAN.row
    canvas.fill(line((column - 0.06, row + 0.012), (column - 0.1, row + 0.032), 0.011), "#a9adb2")
    canvas.fill(line((column - 0.09, row + 0.027), (column - 0.15, row + 0.057), 0.018), "#8a552c")
    outside = rightwards(column - 0.07, column + 0.07, "#55585e", "#1a1b1e")
    canvas.fill(oval(column, row + 0.008, 0.064, 0.04), outside)
    canvas.fill(oval(column, row - 0.004, 0.071, 0.044), "#b4b8bd")
    inside = outwards(column, row + 0.004, 0.066, 0.046, "#4a4b50", "#3c3d42", "#303135", "#141416")
    canvas.fill(oval(column, row - 0.004, 0.066, 0.04), inside)
    return canvas.layer()


def broken_egg(is_cooked: bool) -> Layer:
    """Paint the egg in the pan, raw or cooked."""
    canvas, column, row = Canvas(), _PAN.column, _PAN.row
    white = oval(0, 0, 0.039, 0.024)
    turn = np.linspace(0, 2 * np.pi, len(white), endpoint=False)[:, None]
    white *= 1 + 0.09 * np.sin(3 * turn + 1) + 0.06 * np.sin(5 * turn)
    if is_cooked:
        canvas.fill(1.1 * white + np.array((column, row)), "#b98444")
        canvas.fill(white + np.array((column, row)), "#fbf8ef")
    else:
        canvas.fill(white + np.array((column, row)), "#85806a")
    shades = ("#ffd84a", "#f0a818") if is_cooked else ("#ffb62e", "#dd760b")
    yolk = outwards(column, row - 0.006, 0.018, 0.014, *shades)
    canvas.fill(oval(column + 0.003, row - 0.002, 0.015, 0.011), yolk)
    canvas.wash(oval(column - 0.001, row - 0.007, 0.004, 0.002), "#ffffff", 0.7, 0.001)
    return canvas.layer()


def egg() -> Layer:
    """Paint the whole egg."""
    canvas, shell = Canvas(_SPRITE_SIDE), oval(0, 0, 0.47, 0.49)
    shell[:, 0] *= 1 + 0.28 * shell[:, 1]
    canvas.fill(shell + 0.5, outwards(0.38, 0.33, 0.7, 0.7, "#fff6e6", "#efd3ae", "#a9825a"))
    return canvas.layer()


def dish() -> Layer:
    """Paint the plate."""
    canvas = Canvas(_SPRITE_SIDE)
    canvas.fill(oval(0.5, 0.53, 0.48, 0.46), "#a5a7ab")
    canvas.fill(oval(0.5, 0.48, 0.49, 0.47), rightwards(0, 1, "#ffffff", "#dfe1e4"))
    canvas.fill(oval(0.5, 0.48, 0.44, 0.42), "#6f94bd")
    canvas.fill(oval(0.5, 0.48, 0.415, 0.395), rightwards(0, 1, "#fbfbfb", "#e3e5e8"))
    canvas.fill(
        oval(0.5, 0.5, 0.32, 0.3), outwards(0.54, 0.56, 0.38, 0.38, "#f8f8f8", "#f0f1f2", "#c3c7cd")
    )
    canvas.wash(oval(0.54, 0.56, 0.22, 0.15), SHADOW, 0.45, 0.04)
    return canvas.layer()


def potato() -> Layer:
    """Paint the potato on the plate."""
    canvas, skin = Canvas(_SPRITE_SIDE), oval(0, 0, 0.47, 0.44)
    skin[:, 1] += 0.04 * np.sin(7 * skin[:, 0]) - 0.12 * skin[:, 0]
    shading = outwards(0.38, 0.28, 0.7, 0.75, "#d5a868", "#a9773e", "#5f3d1c")
    canvas.fill(skin + 0.5, grained(shading, 16, 12, 0.05))
    for column, row in ((0.3, 0.55), (0.58, 0.3), (0.7, 0.6)):
        canvas.wash(oval(column, row, 0.025, 0.03), "#4a2d12", 0.7, 0.01)
    return canvas.layer()


def shadow() -> Layer:
    """Paint the shadow under a thing that moves."""
    canvas = Canvas(_SPRITE_SIDE)
    canvas.wash(oval(0.5, 0.5, 0.36, 0.36), SHADOW, 0.6, 0.05)
    return canvas.layer()
