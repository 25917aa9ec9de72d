"""Model files of earlier formats, brought up to the present one as they are read.

Each step works on the file's own names, and needs no JAX.
"""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from whyworld.core.storage.archive import FORMAT_VERSION
from whyworld.core.storage.parts import take_apart
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.conversion import command_tests, one_step_tests
from whyworld.diagnosis.layouts import DIAGNOSIS_LAYOUTS

Content = dict[str, Any]
Arrays = dict[str, np.ndarray]


def migrated(content: Content, arrays: Arrays) -> tuple[Content, Arrays]:
    """Return the manifest and the arrays as the present format would have them."""
    for version in range(content["format"], FORMAT_VERSION):
        content, arrays = _STEPS[version](content, arrays)
    return content, arrays


def _from_format_1(content: Content, arrays: Arrays) -> tuple[Content, Arrays]:
    """Turn `calibration`, the loop's own and `trims` into `calibrations`. The rest is unchanged."""
    model, parts = content["model"], dict(content["parts"])
    old = SimpleNamespace(**{name: _plain(part, arrays) for name, part in parts.items()})
    calibrations = tuple(_calibrations(old, model))
    parts["calibrations"], added = take_apart(calibrations, DIAGNOSIS_LAYOUTS, "calibrations")
    parts["baselines"] = None
    del parts["calibration"], parts["trims"]
    if loop := parts["loop"]:
        kept = {name: part for name, part in loop["fields"].items() if name != "calibration"}
        parts["loop"] = loop | {"fields": kept}

    return content | {"parts": parts}, arrays | added


def _calibrations(old: SimpleNamespace, model: Content) -> Iterator[Calibration]:
    clock, plant, actions = old.world.clock, old.calibration, model["action_scaling"]
    variables, sources = len(model["names"]), len(model["names"]) + len(actions["centre"])
    periods = getattr(plant.readers, "periods", None)
    periods = np.zeros(sources) if periods is None else periods[:sources]
    zeros = np.r_[np.zeros(variables), -np.divide(actions["centre"], actions["spread"])]
    driven = np.flatnonzero(old.world.pilot.driven).tolist() if old.loop else []
    for environment, trim in enumerate(old.trims):
        frames = int(plant.limits[environment].steps * clock)
        lengths = 2 * clock * 2 ** np.arange(14)
        tests = [*one_step_tests(plant, environment, lengths, clock, np.arange(sources))]
        if driven:
            # A controller counted the actions first, and then the variables.
            order = np.roll(np.arange(sources), sources - variables)
            rules = one_step_tests(old.loop.calibration, environment, lengths, 1, order)
            tests += [test for test in rules if test[0].subject - variables in driven]
            held = np.abs(old.loop.effects[:, sources - variables :]).argmax(axis=1).tolist()
            tests += command_tests(trim, {at: held[at] for at in driven}, lengths) if trim else []
        causes = np.zeros((variables, sources), bool)
        for regression, _ in tests:
            if regression.target.source < variables:
                causes[regression.subject, [*regression.inputs]] = True
        regressions, nulls = [*zip(*tests, strict=True)] or [(), ()]
        twins, gaps = np.zeros((variables, variables), bool), np.zeros(sources, int)
        about = lengths, clock, periods, causes, twins, zeros, gaps, frames
        yield Calibration(regressions, nulls, *about, converted=True)


def _plain(description: Any, arrays: Arrays) -> Any:
    """Return a saved part as a tree of namespaces, whatever its kinds."""
    if isinstance(description, list):
        return [_plain(item, arrays) for item in description]
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    fields = description["fields"].items()
    return SimpleNamespace(**{name: _plain(value, arrays) for name, value in fields})


def _from_format_2(content: Content, arrays: Arrays) -> tuple[Content, Arrays]:
    """Give each feature an `inertia` of 1. All else that is new may be absent."""
    arrays = dict(arrays)

    def add_inertia(fields: Content) -> None:
        name = fields["lag"]["array"].removesuffix("lag") + "inertia"
        arrays[name] = np.ones_like(arrays[fields["lag"]["array"]])
        fields["inertia"] = fields["lag"] | {"array": name}

    return _with_each(content, "features", add_inertia), arrays


def _from_format_3(content: Content, arrays: Arrays) -> tuple[Content, Arrays]:
    """List the channels of things' views. A camera had three, or four of which one was motion."""
    arrays = dict(arrays)

    def add_channels(fields: Content) -> None:
        count = fields["projection"]["fields"]["shape"][-1]
        depth = next((depth for depth in (4, 3) if count % depth == 0), count)
        cameras, stem = np.arange(count).reshape(-1, depth), fields["usual"]["array"]
        views = cameras[:, :3] if depth >= 3 else cameras[:, [0, 0, 0]]
        overlays = cameras[:, 3:].ravel() if depth == 4 else np.zeros(0, int)
        for field, channels in (("views", views), ("overlays", overlays)):
            arrays[name := stem.removesuffix("usual") + field] = channels.copy()
            fields[field] = {"array": name, "host": True}

    return _with_each(content, "things-survey", add_channels), arrays


def _with_each(content: Content, kind: str, change: Callable[[Content], None]) -> Content:
    """Return a copy of the manifest, after a change to the fields of every part of one kind."""

    def updated(part: Any) -> Any:
        if isinstance(part, list):
            return [*map(updated, part)]
        if not isinstance(part, dict) or "fields" not in part:
            return part
        fields = {name: updated(value) for name, value in part["fields"].items()}
        if part["kind"] == kind:
            change(fields)
        return part | {"fields": fields}

    return content | {"parts": {name: updated(part) for name, part in content["parts"].items()}}


_STEPS: dict[int, Callable[[Content, Arrays], tuple[Content, Arrays]]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
}
