"""Which things are touched where they stand, and which shades give their places away."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import block_diag

from whyworld.data.windows import Series
from whyworld.models.interactions import is_place
from whyworld.models.lens import Frames
from whyworld.models.things.locator import LEVELS, Locator, own_pixels, places_in
from whyworld.models.things.survey import Odd, Survey, differs, small_views
from whyworld.nn.networks import Dense
from whyworld.spec.pages import release
from whyworld.training.interactions.pairs import Pairs, affine
from whyworld.training.things.drafts import Draft
from whyworld.training.things.slowness import Blends

_MOST_STEPS = 8000
_STEPS_AT_ONCE = 250
_DOUBT = 2
_LEAST_SHARE = 0.5
_FOLLOWED = 0.5
_ROUNDS = 10

_Filmed = Callable[[Int[np.ndarray, " step"], int], Frames]
"""(steps, 0 or 1) to the frames before those steps, or after them."""


class Placed(NamedTuple):
    locators: tuple[Locator, ...]
    places: list[Float[np.ndarray, "frame axis"]]
    """In each episode."""
    drafts: list[Draft]
    """Over the blends and then the places. A thing's place comes first among its coordinates."""

    def beside(self, series: Sequence[Series], blends: Blends) -> tuple[list[Series], Dense]:
        """The blends with places of unit spread, and the map to both from what is measured."""
        every = np.concatenate(self.places)
        centre, spread = every.mean(axis=0), every.std(axis=0) + 1
        both = [
            one._replace(values=np.hstack([one.values, (own - centre) / spread]))
            for one, own in zip(series, self.places, strict=True)
        ]
        weight = block_diag(blends.weight, np.diag(1 / spread))
        return both, affine(weight, -np.append(blends.centre, centre) @ weight)


def numbered(episodes: Sequence[Series]) -> list[Series]:
    """With each frame's episode and time in its stead."""
    return [
        one._replace(values=np.array([(index, time) for time in range(len(one.values))], float))
        for index, one in enumerate(episodes)
    ]


def place_things(
    survey: Survey,
    episodes: Sequence[Series],
    numbers: Pairs,
    drafts: Sequence[Draft],
    touches: Bool[np.ndarray, "thing step"],
) -> Placed:
    """`numbers` are the drafts' steps, from `numbered`. The first drafts have `touches`."""

    def filmed(steps: np.ndarray, later: int) -> Frames:
        spots = numbers[later][steps].astype(int).tolist()
        frames = np.array([episodes[index].values[time] for index, time in spots])
        for index, _ in spots:
            release(episodes[index].values)
        return frames

    found: dict[int, Locator] = {}
    for thing, touched in enumerate(touches if is_place(numbers.action) else ()):
        weight, apart = drafts[thing]
        roams = weight.shape[1] > 1
        if roams and (locator := _find_locator(survey, filmed, numbers.action, touched, apart)):
            found[thing] = locator
    locators, axes = tuple(found.values()), np.repeat(list(found), 2)
    wider = [
        Draft(np.roll(block_diag(weight, own), own.shape[1], axis=1), apart)
        for thing, (weight, apart) in enumerate(drafts)
        for own in [np.eye(len(axes))[:, axes == thing]]
    ]
    return Placed(locators, [places_in(one.values, survey, locators) for one in episodes], wider)


def _find_locator(
    survey: Survey,
    filmed: _Filmed,
    actions: Float[np.ndarray, "step action"],
    touched: Bool[np.ndarray, " step"],
    apart: Bool[np.ndarray, " step"],
) -> Locator | None:
    """A thing's shades vanish when it is touched, and stay when it is left alone.

    None unless the actions that touch it follow the place of those shades.
    """
    own, others = (np.flatnonzero(steps)[:_MOST_STEPS] for steps in (touched, apart))
    shares = _vanishing(survey, filmed, own) - _vanishing(survey, filmed, others)
    weights = np.maximum(shares - _LEAST_SHARE, 0).astype(np.float32) / (1 - _LEAST_SHARE)
    areas = [
        np.bincount(*own_pixels(weights, views, odd)[::2], len(views))
        for views, odd, _ in _before(survey, filmed, own)
    ]
    if not (area := float(np.median(np.concatenate(areas)))):
        return None
    locator = Locator(weights, area, np.full(2, np.nan, np.float32))
    places = np.concatenate([locator(views, odd) for views, odd, _ in _before(survey, filmed, own)])
    home = np.nan_to_num(np.nanmedian(places, axis=0))
    places = np.where(np.isnan(places), home, places)
    follows = _miss(places, actions[own]) < _FOLLOWED * _miss(places[:, :0], actions[own])
    return Locator(weights, area, home) if follows else None


def _before(
    survey: Survey, filmed: _Filmed, steps: Int[np.ndarray, " step"]
) -> Iterator[tuple[np.ndarray, Odd, np.ndarray]]:
    for few in np.array_split(steps, len(steps) // _STEPS_AT_ONCE + 1):
        views = small_views(filmed(few, 0))
        yield views, Odd.of(views, survey.usual), few


def _vanishing(
    survey: Survey, filmed: _Filmed, steps: Int[np.ndarray, " step"]
) -> Float[np.ndarray, " shade"]:
    """The share of the unusual pixels of each shade that look otherwise a step later."""
    shown, gone = np.zeros((2, LEVELS**3))
    for views, odd, few in _before(survey, filmed, steps):
        after = small_views(filmed(few, 1)).reshape(len(views), -1, 3)[odd.frame, odd.cell]
        shown += np.bincount(odd.shades(LEVELS), minlength=len(shown))
        gone += np.bincount(odd.shades(LEVELS), differs(odd.colours, after.T), len(gone))
    return gone / (shown + _DOUBT)


def _miss(
    places: Float[np.ndarray, "step axis"], actions: Float[np.ndarray, "step action"]
) -> float:
    """How far, as a rule, an action is from the best affine guess. Strays count for little."""
    design, misses = np.column_stack([places, np.ones(len(places))]), np.ones(len(places))
    for _ in range(_ROUNDS):
        trust = 1 / np.sqrt(misses[:, None] + 1e-3)
        guesses = design @ np.linalg.lstsq(trust * design, trust * actions)[0]
        misses = np.linalg.norm(actions - guesses, axis=1)
    return float(np.median(misses))
