"""Growing a scene part by part, for as long as each explains much of what is left."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy import ndimage

from whyworld.methods.auto.keypoints.appearance import Scene, dress, polish
from whyworld.methods.auto.keypoints.background import pieces
from whyworld.methods.auto.keypoints.blobs import LIKE, Blobs, learn_blobs, rod
from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures
from whyworld.models.codecs.images.keypoints.mixture import Keypoints, points_for
from whyworld.models.codecs.images.keypoints.skeleton import centres, headings, posed
from whyworld.models.trees import tree_map

_MOST_PARTS = 12
# A joint must halve the error. Bending a leaf, or adding its stalk, gains a third at most.
_PRICE = np.log(2)
# The first joints of a long chain gain little, so those that help this much are tried on credit.
_HELP = 0.25
# A new body must remove this share of the error around it, in most frames.
_OWN_GAIN = 0.5
# Of the foreground. Resampling a sharp edge leaves about so much.
_NEGLIGIBLE = 0.003
# The ratio of a blob's sd along and across it, from which its turn is plain to see.
_OBLONG = 1.5
# Of the frames. Free bodies meet in far fewer, and a thin joint may show a gap in the rest.
_NEARLY_ALWAYS = 0.8


class Trial(NamedTuple):
    """A scene, and how it errs."""

    scene: Scene | None
    errors: Float[np.ndarray, "frame height width"]
    """Each pixel's squared error beyond the threshold."""

    paid: int = 0
    """The joints, turns and attached parts, each of which has had to earn its price."""

    @property
    def parts(self) -> int:
        return len(self.scene.order) if self.scene else 0

    @property
    def left(self) -> float:
        """The error, with the worst tenth of frames capped, since the search fails in some."""
        errors = self.errors.sum(axis=(1, 2), dtype=float)
        return float(np.minimum(errors, np.quantile(errors, 0.9)).sum())


class Grower:
    """A grower tries new bodies, new joints and new turns on a sample of frames."""

    def __init__(self, backdrop: Backdrop, pictures: Pictures, seed: int) -> None:
        self._backdrop, self._pictures = backdrop, pictures
        self._random = np.random.default_rng(seed)
        self.bare = Trial(None, self._beyond(backdrop.contrast(pictures)))

    def grow(self, advance: Callable[[int], None] = lambda _: None) -> Trial:
        """Return the scene with the least error for the price of its parts."""
        best = last = self.bare
        while last.parts < _MOST_PARTS and last.left > self._floor:
            if (grown := self._grown(last)) is None:
                break
            last = grown
            advance(1)
            if best.scene is None or self._cost(last) < self._cost(best):
                best = last
        return best

    @property
    def _floor(self) -> float:
        return _NEGLIGIBLE * self.bare.left

    def _cost(self, trial: Trial) -> float:
        return np.log(trial.left + self._floor) + _PRICE * trial.paid

    def _grown(self, last: Trial) -> Trial | None:
        """Return the scene after the first move that pays, or else the best that helps at all."""
        trials = []
        for trial in self._moves(last):
            if self._cost(trial) < self._cost(last) or last.scene is None:
                return trial
            trials.append(trial)
        best = min(trials, key=self._cost, default=None)
        return best if best and self._cost(best) < self._cost(last) + _PRICE - _HELP else None

    def _moves(self, last: Trial) -> Iterator[Trial]:
        newborn = self._newborn(last)
        if last.scene is None:
            yield from [self._tried(newborn, 0)] if newborn else []
            return
        blobs, paid = last.scene.blobs, last.paid + 1
        touched = self._touched(blobs, newborn) if newborn else []
        # More of one colour, in one piece with it, is a limb that bends.
        if newborn and not any(
            blobs.is_like(part, newborn.keypoints.colours[0]) for part in touched
        ):
            trial = self._tried(_joined(blobs, newborn), paid)
            yield trial._replace(paid=paid - (not touched and self._stands_alone(last, trial)))
        frames = np.arange(self._pictures.shape[1])
        misfits = last.scene.painter.fit(self._pictures, frames, blobs.poses).misfit.sum(axis=0)
        worst = int(misfits.argmax())
        if not blobs.turns[worst]:
            turns = blobs.turns | (np.arange(len(misfits)) == worst)
            yield self._tried(blobs._replace(turns=turns), paid)
        else:
            if relinked := _relinked(blobs, worst):
                yield self._tried(relinked, paid)
            yield self._tried(_split(blobs, worst), paid)

    def _tried(self, blobs: Blobs, paid: int) -> Trial:
        pictures = self._pictures
        clouds = self._backdrop.clouds(pictures, points_for(len(blobs.turns)))
        blobs = learn_blobs(blobs, clouds, pictures[0, 0].size, self._random)
        scene = polish(dress(self._backdrop, blobs, pictures), pictures, 2, 4)
        drawn = scene.painter.draw(scene.blobs.poses)
        drawn -= pictures
        return Trial(scene, self._beyond(np.einsum("c...,c...->...", drawn, drawn)), paid)

    def _beyond(self, squares: np.ndarray) -> np.ndarray:
        return np.maximum(np.sqrt(squares) - np.float32(self._backdrop.threshold), 0) ** 2

    def _newborn(self, best: Trial) -> Blobs | None:
        """Return a part for the commonest colour that is unexplained, on its largest patches."""
        open_ = best.errors > self.bare.errors / 2
        open_ &= self.bare.errors > 0
        if np.mean(open_.any(axis=(1, 2))) < 0.5:
            return None
        colours, weights = self._pictures[:, open_].T, np.sqrt(best.errors[open_])
        colour = _commonest(colours, weights, self._random)
        open_[open_] = np.mean((colours - colour) ** 2, axis=1) < (1.5 * LIKE) ** 2
        areas, middles, spreads, stretches = np.array([*map(_largest_patch, open_)]).T
        areas, shown = areas.real, areas.real > 0
        if shown.mean() < 0.5:
            return None
        spread, stretch = np.median(spreads.real[shown]), np.median(np.abs(stretches[shown]))
        length, width = (spread + stretch) / 2 + 1 / 12, (spread - stretch) / 2 + 1 / 12
        turns = length > _OBLONG**2 * width
        usual = np.angle(stretches.sum())
        angles = (usual + np.angle(stretches * np.exp(-1j * usual))) / 2
        if not turns:
            length = width = (length + width) / 2
        share = min(areas.sum() / np.count_nonzero(self.bare.errors), 0.9)
        poses = posed(np.where(shown, middles, middles[shown].mean()), angles * turns)[:, None]
        return Blobs(rod(length, width, colour, share), np.array([turns]), poses)

    def _touched(self, blobs: Blobs, newborn: Blobs) -> list[int]:
        """Return the parts that are nearly always in one piece of foreground with a new one."""
        together = []
        for errors, old, new in zip(
            self.bare.errors[:100], blobs.poses, newborn.poses, strict=False
        ):
            labels, _ = pieces(ndimage.binary_dilation(errors > 0))
            # A bent limb's centre may be off it.
            nearest = ndimage.distance_transform_edt(labels == 0, None, False, True)
            places = np.vstack([new, old])[:, 1::-1].round().astype(int)
            owners = labels[*np.asarray(nearest)[:, *places.clip(0, np.array(labels.shape) - 1).T]]
            together.append(owners[1:] == owners[0])
        return np.flatnonzero(np.mean(together, axis=0) > _NEARLY_ALWAYS).tolist()

    def _stands_alone(self, best: Trial, trial: Trial) -> bool:
        """Return whether the newest part is a body of its own, and no shadow or stray piece."""
        assert trial.scene is not None
        poses, frames = trial.scene.blobs.poses, np.arange(self._pictures.shape[1])
        fit = trial.scene.painter.fit(self._pictures, frames, poses)
        support, misfit = fit.support[:, -1], fit.misfit[:, -1]
        if np.median(support / (support.clip(0) + misfit + 1)) < _OWN_GAIN:
            return False
        # Of as many equal bodies as are allowed, each gains more. A piece of clutter gains less.
        gained = best.left - trial.left
        return gained > max(self._floor, best.left / (_MOST_PARTS + 1)) and _follows(poses) < 0.8


def _follows(poses: np.ndarray) -> float:
    """Return the most of the last part's variance in place that another's place explains."""
    own, shares = centres(poses[:, -1]), [0.0]
    for other in poses[:, :-1, :2].swapaxes(0, 1):
        design = np.column_stack([other, np.ones(len(other))])
        left = own - design @ np.linalg.lstsq(design, own)[0]
        shares.append(
            1 - np.median(np.abs(left) ** 2) / (np.median(np.abs(own - own.mean()) ** 2) + 1e-6)
        )
    return max(shares)


def _commonest(
    colours: Float[np.ndarray, "pixel channel"],
    weights: Float[np.ndarray, " pixel"],
    random: np.random.Generator,
) -> Float[np.ndarray, " channel"]:
    """Return the mode of a weighted kernel density of colours."""
    drawn = colours[random.choice(len(colours), 400, p=weights / weights.sum(dtype=float))]
    near = np.mean((drawn[:, None] - drawn) ** 2, axis=-1) < LIKE**2
    return drawn[near[near.sum(axis=1).argmax()]].mean(axis=0)


def _largest_patch(mask: Bool[np.ndarray, "height width"]) -> tuple[complex, ...]:
    """Return the area and centre of the largest patch, and its means of |d|² and d²."""
    labels, count = pieces(mask)
    if not count:
        return 0, 0, 0, 0
    rows, columns = np.nonzero(labels == np.bincount(labels[mask]).argmax())
    places = columns + 1j * rows
    apart = places - places.mean()
    return len(places), places.mean(), np.mean(np.abs(apart) ** 2), np.mean(apart**2)


def _joined(first: Blobs, second: Blobs) -> Blobs:
    keypoints = tree_map(lambda *both: np.concatenate(both), first.keypoints, second.keypoints)
    poses = np.concatenate([first.poses, second.poses], axis=1)
    return Blobs(keypoints, np.r_[first.turns, second.turns], poses)


def _only(blobs: Blobs, parts: list[int] | np.ndarray) -> Blobs:
    keypoints: Keypoints = tree_map(lambda array: array[parts], blobs.keypoints)
    return Blobs(keypoints, blobs.turns[parts], blobs.poses[:, parts])


def _ends(blobs: Blobs) -> Complex[np.ndarray, "frame part 2"]:
    arms = np.sqrt(3 * blobs.keypoints.lengths) * headings(blobs.poses)
    return centres(blobs.poses)[..., None] + arms[..., None] * np.array([-1, 1])


def _split(blobs: Blobs, part: int) -> Blobs:
    """Return the blobs with one part cut across into two, which are hinged."""
    return _recut(blobs, [part], _ends(blobs)[:, part])


def _relinked(blobs: Blobs, part: int) -> Blobs | None:
    """Return the blobs with the chain of a part cut anew, into one more link of equal lengths."""
    skeleton, ends = blobs.skeleton(), _ends(blobs)
    body = next(body for root in skeleton.roots if part in (body := skeleton.subtree(root)))
    body = sorted(other for other in body if blobs.is_like(other, blobs.keypoints.colours[part]))
    if len(body) < 2:
        return None
    ends = ends[:, body]
    joints = (ends[:, :-1, 1] + ends[:, 1:, 0]) / 2
    return _recut(blobs, body, np.column_stack([ends[:, 0, 0], joints, ends[:, -1, 1]]))


def _recut(blobs: Blobs, parts: list[int], line: Complex[np.ndarray, "frame corner"]) -> Blobs:
    """Replace parts that lie along a line by one more, of equal lengths."""
    old, links = blobs.keypoints, len(parts) + 1
    along = np.r_[0, np.cumsum(np.sqrt(12 * old.lengths[parts]))]
    ticks = np.linspace(0, along[-1], links + 1)
    corners = np.array([np.interp(ticks, along, corners) for corners in line])
    poses = posed((corners[:, 1:] + corners[:, :-1]) / 2, np.angle(np.diff(corners)))
    colour, share = old.colours[parts].mean(axis=(0, 1)), old.shares[parts].sum() / links
    link = rod(ticks[1] ** 2 / 12, old.widths[parts].mean(), colour, share)
    chain = [Blobs(link, np.array([True]), poses[:, [at]]) for at in range(links)]
    others = np.setdiff1d(np.arange(len(blobs.turns)), parts)
    before, after = (_only(blobs, others[side]) for side in (others < parts[0], others > parts[0]))
    return reduce(_joined, [before, *chain, after])
