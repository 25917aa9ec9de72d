"""Which things roam about the picture, and which shades give their places away."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import block_diag

from whyworld.data.windows import Series
from whyworld.methods.auto.things.readouts import LinearReadout, predictability
from whyworld.methods.auto.things.slow_features import SlowFeatures
from whyworld.methods.auto.things.transition_index import TransitionIndex
from whyworld.models.codecs.images.things.features import (
    ColourFeatures,
    Foreground,
    differs,
    small_views,
)
from whyworld.models.codecs.images.things.locator import (
    LEVELS,
    Locator,
    own_pixels,
    pictures_in,
    places_in,
)
from whyworld.models.nn.networks import Dense
from whyworld.training.pairs import affine

_MOST_STEPS = 8000
_STEPS_AT_ONCE = 250
_PSEUDOCOUNT = 2
_LEAST_SHARE = 0.5
_FOLLOWED = 0.2
_NARROW = 0.1
_GIVEN_AWAY = 0.95
_SCORED = 2000
_FEWEST_STAYING = 0.3
_ROAMING = 1.5
"""Pixels of sd."""


class _Location(NamedTuple):
    locator: Locator
    axes: Float[np.ndarray, "axis main"]
    share: float
    spare: Bool[np.ndarray, " coordinate"]
    """Those of the thing that say nothing more of it."""


class LocatedThings(NamedTuple):
    """Located things are readouts, with the image position of each thing that roams."""

    locators: tuple[Locator, ...]
    places: list[Float[np.ndarray, "frame axis"]]
    """In each episode."""
    readouts: list[LinearReadout]
    """Over the features and then the places. A thing's place comes first among its coordinates."""

    @property
    def owners(self) -> Int[np.ndarray, " coordinate"]:
        """The thing that each coordinate belongs to."""
        return np.repeat(
            np.arange(len(self.readouts)), [readout.weight.shape[1] for readout in self.readouts]
        )

    def beside(
        self, series: Sequence[Series], features: SlowFeatures
    ) -> tuple[list[Series], Dense]:
        """Return the features with standardised places, and the map to both from measurements."""
        every = np.concatenate(self.places)
        centre, spread = every.mean(axis=0), every.std(axis=0) + 1
        both = [
            episode._replace(values=np.hstack([episode.values, (places - centre) / spread]))
            for episode, places in zip(series, self.places, strict=True)
        ]
        weight = np.asarray(block_diag(features.weight, np.diag(1 / spread)))
        return both, affine(weight, -np.append(features.centre, centre) @ weight)


def place_things(
    colours: ColourFeatures,
    index: TransitionIndex,
    states: Float[np.ndarray, "step feature"],
    readouts: Sequence[LinearReadout],
    interactions: Bool[np.ndarray, "thing step"],
) -> LocatedThings:
    """Find the image position of each thing that roams. The first readouts have `interactions`.

    A place goes to the thing whose coordinates already follow it roughly. That need not be the one
    that gave the shades away: a cube's colour shows where the cube is.
    """
    roaming = {
        n: states @ readout.weight
        for n, readout in enumerate(readouts)
        if readout.weight.shape[1] > 1
    }
    found: dict[int, _Location] = {}
    for touched, readout in zip(interactions if roaming else (), readouts, strict=False):
        moved, others = (np.flatnonzero(steps)[:_MOST_STEPS] for steps in (touched, readout.apart))
        if (located := _locate(colours, index, moved, others)) is None:
            continue
        locator, places = located
        shares = {
            thing: _followed(values[moved[:_SCORED]], places) for thing, values in roaming.items()
        }
        thing = max(shares, key=shares.__getitem__)
        if shares[thing] > (found[thing].share if thing in found else _FOLLOWED):
            axes, values = _main_axes(places), roaming[thing][moved[:_SCORED]]
            spare = [predictability(places @ axes, value) > _GIVEN_AWAY for value in values.T]
            spare = np.array(spare) | np.isin(range(len(spare)), readouts[thing].borrowed)
            found[thing] = _Location(locator, axes, shares[thing], spare)
    locators = tuple(location.locator for location in found.values())
    owners = np.array([thing for thing, location in found.items() for _ in location.axes.T], int)
    axes = block_diag(np.zeros((0, 0)), *(location.axes for location in found.values()))
    wider = []
    for thing, (weight, apart, *_) in enumerate(readouts):
        kept = weight[:, ~found[thing].spare] if thing in found else weight
        count = int(np.sum(owners == thing))
        both = np.roll(np.asarray(block_diag(kept, axes[:, owners == thing])), count, axis=1)
        wider.append(LinearReadout(both, apart, count))
    places = [places_in(episode.values, colours, locators) for episode in index.episodes]
    return LocatedThings(locators, places, wider)


def _locate(
    colours: ColourFeatures,
    index: TransitionIndex,
    touched: Int[np.ndarray, " step"],
    others: Int[np.ndarray, " other"],
) -> tuple[Locator, Float[np.ndarray, "step axis"]] | None:
    """Return a thing's locator and places, or None unless it roams.

    Its shades vanish when it is touched, and else stay.
    """
    if_touched, anyway = (_vanishing(colours, index, steps) for steps in (touched, others))
    shares = (if_touched - anyway) / np.maximum(1 - anyway, _FEWEST_STAYING)
    weights = np.maximum(shares - _LEAST_SHARE, 0).astype(np.float32) / (1 - _LEAST_SHARE)
    steps = touched[:_SCORED]
    areas = []
    for views, odd, _ in _before(colours, index, steps):
        picture, _, if_touched = own_pixels(weights, views, odd)
        areas.append(np.bincount(picture, if_touched, pictures_in(views)))
    if not (area := float(np.median(np.concatenate(areas)))):
        return None
    locator = Locator(weights, area, np.full(2 * colours.usual.shape[2], np.nan, np.float32))
    places = np.concatenate(
        [locator(views, odd) for views, odd, _ in _before(colours, index, steps)]
    )
    seen = np.ma.masked_invalid(places)
    if seen.std(axis=0).max() < _ROAMING:
        return None
    home = np.ma.median(seen, axis=0).filled(0).astype(np.float32)
    return Locator(weights, area, home), np.where(np.isnan(places), home, places)


def _before(
    colours: ColourFeatures, index: TransitionIndex, steps: Int[np.ndarray, " step"]
) -> Iterator[tuple[np.ndarray, Foreground, np.ndarray]]:
    for few in np.array_split(steps, len(steps) // _STEPS_AT_ONCE + 1):
        views = small_views(index.frames(few, 0), colours.views)
        yield views, Foreground.of(views, colours.usual), few


def _vanishing(
    colours: ColourFeatures, index: TransitionIndex, steps: Int[np.ndarray, " step"]
) -> Float[np.ndarray, " shade"]:
    """Return the share of each shade's foreground pixels that look otherwise a step later."""
    shown, gone = np.zeros((2, LEVELS**3))
    for views, odd, few in _before(colours, index, steps):
        after = small_views(index.frames(few, 1), colours.views).reshape(len(views), -1, 3)
        after = after[odd.frame, odd.cell]
        shown += np.bincount(odd.shades(LEVELS), minlength=len(shown))
        gone += np.bincount(odd.shades(LEVELS), differs(odd.colours, after.T), len(gone))
    return gone / (shown + _PSEUDOCOUNT)


def _followed(
    known: Float[np.ndarray, "step known"], places: Float[np.ndarray, "step axis"]
) -> float:
    """Return the share of the places' variance that an affine map explains."""
    design = np.column_stack([known, np.ones(len(known))])
    misses = places - design @ np.linalg.lstsq(design, places)[0]
    return float(1 - misses.var(axis=0).sum() / places.var(axis=0).sum())


def _main_axes(places: Float[np.ndarray, "step axis"]) -> Float[np.ndarray, "axis main"]:
    """Return the principal axes of several cameras' places. A thing on a rail has one."""
    spreads = places.std(axis=0)
    if len(spreads) == 2:
        return np.eye(2)[:, spreads > _NARROW * spreads.max()]
    sizes, axes = np.linalg.eigh(np.cov((places / (spreads + 1)).T))
    sizes, axes = np.sqrt(sizes[:-3:-1].clip(1e-9)), axes[:, :-3:-1]
    return (axes / np.maximum(sizes, 1))[:, sizes > _NARROW * sizes[0]]
