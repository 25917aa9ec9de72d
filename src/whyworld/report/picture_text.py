"""How a video's picture has changed, in words."""

from collections.abc import Iterator, Mapping
from typing import Any


def describe_picture(picture: Mapping[str, Any]) -> str:
    """Return a sentence on a diagnosis's `picture`."""
    if not picture["changed"]:
        return "The light, the view and the noise are as in training."
    where = f"In {max(picture['share'], 0.01):.0%} of the frames the picture differs from training"
    return f"{where}: {'; '.join(_differences(picture))}."


def _differences(picture: Mapping[str, Any]) -> Iterator[str]:
    if light := picture["light"]:
        yield f"the light is {100 * abs(light):.2g}% {'dimmer' if light < 0 else 'brighter'}"
    if shading := picture["shading"]:
        yield f"the light is uneven by {shading:.0%}, as under a shadow"
    if shift := picture["shift"]:
        yield f"the view has moved by {shift:.1f} pixels"
    elif (pixels := picture["misalignment"]) and not picture["blurred"]:
        yield f"the view may have moved by {pixels:.1f} pixels, which this background cannot show"
    if noise := picture["noise"]:
        yield f"there is more noise, by {noise:.1f} levels of 255"
    if picture["compressed"]:
        yield "fine detail is altered, as by compression"
    if picture["blurred"]:
        yield "edges are softer, as when a camera shakes or loses focus"
