"""Finding the parts in a frame with no first guess, by iterated local search."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, count, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from whyworld.models.codecs.images.keypoints.mixture import Evidence, Keypoints, assign
from whyworld.models.codecs.images.keypoints.skeleton import (
    Poses,
    Skeleton,
    centres,
    headings,
    posed,
)

SLACK = 0.5
"""In pixels. Blobs place a joint no better, so they need this play in every spring."""
# Deterministic annealing: wide blobs see far, and narrow ones place well.
_BLURS = (1.0, 0.7, 0.5, 0.3, 0.0, 0.0, 0.0)


class Found(NamedTuple):
    """The poses at a local maximum of the posterior."""

    poses: Poses
    score: Float[np.ndarray, " frame"]
    odds: Float[np.ndarray, "frame point"]
    """How well each point is explained."""


class Search(NamedTuple):
    """A search moves one body or limb at a time to what is unexplained, and keeps what helps.

    Every frame gets the same random draws, so its result does not depend on the others.
    """

    keypoints: Keypoints
    skeleton: Skeleton
    evidence: Evidence
    examples: Poses
    """Poses from training, which moved bodies start from."""

    def climb(self, poses: Poses, blurs: tuple[float, ...] = _BLURS) -> Found:
        """Return the local maximum that expectation maximisation reaches from these poses."""
        for blur in blurs:
            data = assign(self.keypoints, self.evidence, poses, blur).quadratic
            poses = poses + self.skeleton.step(poses, data)
        last = assign(self.keypoints, self.evidence, poses)
        return Found(poses, last.score - self.skeleton.cost(poses), last.odds)

    def start(self, random: np.random.Generator) -> Found:
        """Return a first local maximum, with each body set on a point of its colour."""
        frames, _, points = self.evidence.powers.shape
        poses, odds = np.repeat(self.examples[:1], frames, axis=0), np.ones((frames, points))
        for root in self.skeleton.roots:
            poses = self._placed(Found(poses, odds[:, 0], odds), random, root)
        return self.climb(poses)

    def sweeps(self, found: Found, random: np.random.Generator) -> Iterator[Found]:
        """Yield the best so far, each time that every move has been tried once more."""
        for sweep in count():
            for move in self.moves():
                # Every other sweep starts sharper, which keeps a bend that a blur would straighten.
                rival = self.climb(move(self, found, random), _BLURS[3 * (sweep % 2) :])
                found = _better(found, rival)
            yield found

    def improve(self, found: Found, sweeps: int, random: np.random.Generator) -> Found:
        """Return the best after so many sweeps."""
        return [found, *islice(self.sweeps(found, random), sweeps)][-1]

    def moves(self) -> list[Callable[["Search", Found, np.random.Generator], Poses]]:
        """Return every way of leaving a local maximum."""
        skeleton, roots = self.skeleton, self.skeleton.roots
        moves = [partial(Search._placed, root=root) for root in roots]
        for root in roots:
            body = skeleton.subtree(root)
            moves += [partial(Search._swung, part=part) for part in body if skeleton.turns[part]]
            moves += [partial(Search._reversed, root=root)] * bool(skeleton.turns[body].any())
        colours = self.keypoints.colours.mean(axis=1)
        for pair in combinations(roots, 2):
            first, second = (sorted(skeleton.subtree(root)) for root in pair)
            unlike = np.mean(np.diff(colours[[*pair]], axis=0) ** 2)
            if (
                len(first) == len(second)
                and unlike < 4 * self.keypoints.colour_variances[[*pair]].mean()
            ):
                moves.append(partial(Search._swapped, first=first, second=second))
        return moves  # pyright: ignore[reportReturnType]

    def _target(
        self, found: Found, parts: list[int], random: np.random.Generator
    ) -> Complex[np.ndarray, " frame"]:
        """Draw a point that has these parts' colours and is badly explained (Gumbel's trick)."""
        fit = self.evidence.colour_fit.reshape(len(found.poses), *self.keypoints.widths.shape, -1)
        appeal = fit[:, parts].max(axis=(1, 2)) - np.log(found.odds)
        chosen = (appeal + random.gumbel(size=appeal.shape[1])).argmax(axis=1)
        return self.evidence.places[np.arange(len(chosen)), chosen]

    def _placed(self, found: Found, random: np.random.Generator, root: int) -> Poses:
        """Set a body on a point, in a pose from training."""
        body, poses = self.skeleton.subtree(root), found.poses.copy()
        example = self.examples[random.integers(len(self.examples)), body]
        shift = self._target(found, body, random) - centres(example).mean()
        poses[:, body] = posed(centres(example) + shift[:, None], example[:, 2])
        return poses

    def _swung(self, found: Found, random: np.random.Generator, part: int) -> Poses:
        """Swing a limb about its pivot, towards a point."""
        limb, poses = self.skeleton.subtree(part), found.poses.copy()
        pivot = self.skeleton.joints(poses)[:, part, None]
        arms = centres(poses[:, limb]) - pivot
        # A part that turns about its own centre points along its axis.
        way = arms[:, :1] + 0.1 * headings(poses[:, [part]])
        turn = np.angle((self._target(found, limb, random)[:, None] - pivot) * way.conj())
        turned = poses[:, limb, 2] + turn * self.skeleton.turns[limb]
        poses[:, limb] = posed(pivot + arms * np.exp(1j * turn), turned)
        return poses

    def _reversed(self, found: Found, random: np.random.Generator, root: int) -> Poses:
        """Put a body's head where its tail is."""
        body, poses = sorted(self.skeleton.subtree(root)), found.poses.copy()
        poses[:, body] = poses[:, body[::-1]] + np.array([0, 0, np.pi], np.float32)
        return np.where(self.skeleton.free, poses, found.poses)

    def _swapped(
        self, found: Found, random: np.random.Generator, first: list[int], second: list[int]
    ) -> Poses:
        """Have two bodies of about one colour change places."""
        poses = found.poses.copy()
        poses[:, first + second] = poses[:, second + first]
        return np.where(self.skeleton.free, poses, found.poses)


def _better(found: Found, rival: Found) -> Found:
    wins = rival.score > found.score
    return Found(
        np.where(wins[:, None, None], rival.poses, found.poses),
        np.where(wins, rival.score, found.score),
        np.where(wins[:, None], rival.odds, found.odds),
    )
