"""Episodes cut and gathered into stretches of about one length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from whyworld.data.trajectories import Trajectories

PIECE_FRAMES = 4096


class Piece(NamedTuple):
    """A piece is the frames of one episode from `start` up to `stop`."""

    episode: int
    start: int
    stop: int

    @property
    def frames(self) -> int:
        return self.stop - self.start


Stretch = Sequence[Piece]
"""Part of a long episode, or several short ones."""


def pieces_of(data: Trajectories, most: int) -> Iterator[Piece]:
    """Yield every frame once and in order, in even parts of at most so many."""
    for number, episode in enumerate(data.episodes):
        frames, count = len(episode), -(-len(episode) // most)
        edges = (part * frames // count for part in range(count + 1))
        yield from (Piece(number, *span) for span in pairwise(edges))


def gathered(pieces: Iterable[Piece], most: int) -> Iterator[list[Piece]]:
    """Yield consecutive pieces in stretches of at most so many frames."""
    stretch, frames = [], 0
    for piece in pieces:
        if stretch and frames + piece.frames > most:
            yield stretch
            stretch, frames = [], 0
        stretch.append(piece)
        frames += piece.frames
    if stretch:
        yield stretch


def sections_of(data: Trajectories, most: int) -> Iterator[Stretch]:
    """Yield the data in order, in stretches that are part of one episode, or whole ones."""

    def is_whole(piece: Piece) -> bool:
        return piece.frames == len(data.episodes[piece.episode])

    for whole, pieces in groupby(pieces_of(data, most), is_whole):
        yield from gathered(pieces, most if whole else 0)


def by_environment(data: Trajectories, most: int) -> dict[str, list[Stretch]]:
    """Return the stretches of each environment, of at most so many frames."""
    pieces: dict[str, list[Piece]] = {name: [] for name in data.schema.environments}
    for piece in pieces_of(data, most):
        pieces[data.episodes[piece.episode].environment].append(piece)
    return {name: list(gathered(group, most)) for name, group in pieces.items() if group}


def frames_in(stretch: Stretch) -> int:
    """Count the frames of a stretch."""
    return sum(piece.frames for piece in stretch)


def taken(data: Trajectories, pieces: Iterable[Piece]) -> Trajectories:
    """Return each piece as an episode of its own. Nothing is copied."""
    episodes = []
    for number, start, stop in pieces:
        whole = data.episodes[number]
        episodes.append(whole if stop - start == len(whole) else whole.cut(start, stop))
    return replace(data, episodes=tuple(episodes))


def spread_over(count: int, wanted: int, random: np.random.Generator) -> list[int]:
    """Draw a stratified sample of positions.

    One of each of `wanted` even parts, at random, lest they fall in step with a daily round.
    """
    edges = np.arange(min(wanted, count) + 1) * count // min(wanted, count)
    return random.integers(edges[:-1], edges[1:]).tolist()
