"""Clicks in the kitchen, asked as the page of `explore` asks them, against what truly happens."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from scipy.ndimage import binary_dilation

import whyworld
from whyworld.api.playground import Playground
from whyworld.core.progress import showing
from whyworld.report.explore.protocol import Question
from whyworld.worlds.kitchen import rules
from whyworld.worlds.kitchen.clicks import Visible
from whyworld.worlds.kitchen.frames import draw
from whyworld.worlds.kitchen.recording import KitchenSettings, Moment, play
from whyworld.worlds.kitchen.state import BURNERS, FULL_FLAME, VARIABLES, KitchenState
from whyworld_benchmarks.interactions.identifying import TEST_SEED, as_the_authors, identified
from whyworld_benchmarks.interactions.pictures import redrawing_error
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures

_MOMENTS = 100
_NOTICEABLE = 32
"""Levels of 255."""
_KINDS = {
    "knobs": BURNERS,
    "cabinet": ("cabinet",),
    "microwave": ("microwave_door", "microwave_power"),
    "toaster": ("toaster",),
}


def in_kitchen(trial: Trial, world: Mapping[str, Any]) -> Figures:
    found = identified(as_the_authors(trial), "kitchen", world, 100)
    figures = {**found.figures, "redrawing error": redrawing_error(trial, "kitchen", found)}
    if figures["interaction F1"] is None:
        return figures
    size, random = KitchenSettings.parse(world).size, np.random.default_rng(trial.seed + TEST_SEED)
    times = random.integers(100, size=_MOMENTS).tolist()
    moments = [next(islice(play(random), time, None)) for time in times]
    overlaps = outlines(found.model, moments, size)
    return figures | {
        **right_clicks(found.model, moments, size, random),
        **{
            f"overlap of outlines, {kind}": float(np.mean([overlaps[thing] for thing in things]))
            for kind, things in (_KINDS | {"plate": ("plate",), "egg": ("egg",)}).items()
        },
        "unseen triplets right": unseen_triplets(found.model, moments, size),
    }


def right_clicks(
    model: "whyworld.Model", moments: Sequence[Moment], size: int, random: np.random.Generator
) -> Figures:
    """The share of clicks that switch their thing in the next frame, and change nothing else."""
    frames = np.array([[draw(moment.state, size)] * 2 for moment in moments])
    arrays = {"observations": frames, "actions": np.zeros((len(frames), 1, 2), np.float32)}
    with showing(False):
        data = whyworld.read(arrays | {"action_names": np.array(["click_x", "click_y"])})
        playground = Playground(model._fitted, data)
    right: dict[str, list[bool]] = {thing: [] for kind in _KINDS.values() for thing in kind}
    for index, (state, _, _) in enumerate(moments):
        visible, now = Visible(state), frames[index, 0]
        for action in (one for one in rules.allowed(state, visible) if one.verb == "flip"):
            click = dict(enumerate(visible.click(action, random)))
            answer = playground.answer(Question(episode=index, frame=0, actions=click))
            truth = (draw(_lit(one), size) for one in (state, rules.step(state, action, random)))
            right[action.thing].append(_is_right(now, _opened(answer["frames"][1]), *truth))
    return {
        f"clicks right, {kind}": float(np.mean([one for thing in things for one in right[thing]]))
        for kind, things in _KINDS.items()
    }


def outlines(model: "whyworld.Model", moments: Sequence[Moment], size: int) -> dict[str, float]:
    """Per true thing, the overlap over the union of its clickable pixels with the best map's."""
    middles = (2 * np.arange(size) + 1) / size - 1
    clicks = np.stack(np.meshgrid(middles, -middles), axis=-1)
    both, either = np.zeros((2, len(VARIABLES), len(model.variables)))
    for state, _, _ in moments:
        visible, touched = Visible(state), model.touches(draw(state, size), clicks) > 0.5
        for thing in {action.thing for action in rules.allowed(state, visible)} - {""}:
            mask, row = visible.mask(thing, size)[..., None], VARIABLES.index(thing)
            both[row] += (mask & touched).sum(axis=(0, 1))
            either[row] += (mask | touched).sum(axis=(0, 1))
    return dict(zip(VARIABLES, (both / np.maximum(either, 1)).max(axis=1).tolist(), strict=True))


def unseen_triplets(model: "whyworld.Model", moments: Sequence[Moment], size: int) -> float:
    """A microwave that runs with its door open. Right if no other state of the two is nearer."""
    right = []
    for state, _, _ in moments:
        states = [
            state._replace(microwave_door=door, microwave_power=power)
            for door in (False, True)
            for power in (False, True)
        ]
        frames = np.array([draw(_lit(one), size) for one in states])
        off, on, opened, _ = frames
        # As a user would: the variable that tells a running microwave from an idle one.
        swapped = model.mix(off, off, []).astype(float)
        power = max(
            model.variables, key=lambda name: np.abs(model.mix(off, on, name) - swapped).sum()
        )
        errors = (frames.astype(float) - model.mix(opened, on, power)) ** 2
        right.append(errors.sum(axis=(1, 2, 3)).argmin() == len(states) - 1)
    return float(np.mean(right))


def _lit(state: KitchenState) -> KitchenState:
    """With every flame full, since the truth says only whether a burner is on."""
    return state._replace(**{name: FULL_FLAME * bool(on) for name, on in state.burners.items()})


def _opened(picture: Mapping[str, str]) -> UInt8[np.ndarray, "height width 3"]:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture["source"].split(",")[1]))))


def _is_right(now: np.ndarray, guess: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    now, guess, before, after = (one.astype(float) for one in (now, guess, before, after))
    changed = (before != after).any(axis=-1)
    switched = np.sum((guess - after)[changed] ** 2) < np.sum((guess - before)[changed] ** 2)
    elsewhere = np.abs(guess - now)[np.logical_not(binary_dilation(changed))]
    return bool(switched and elsewhere.max(initial=0) < _NOTICEABLE)
