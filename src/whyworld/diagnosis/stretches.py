"""Sums over half-overlapping stretches of every doubling length, in constant memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.baseline import Residuals, pull, surprise

LENGTHS = 4 * 2 ** np.arange(14)
"""In steps of the model's clock."""
_CELLS_AT_ONCE = 2_000_000


class Stretches(NamedTuple):
    start: Int[np.ndarray, " stretch"]
    stop: Int[np.ndarray, " stretch"]
    sums: Float[np.ndarray, "stretch latent reading reading+2"]
    """Of each white reading times each other, times the pull, and times the surprise."""

    @property
    def steps(self) -> Float[np.ndarray, "stretch latent"]:
        return self.sums[..., 0, 0]

    @property
    def levels(self) -> Int[np.ndarray, "stretch latent"]:
        """The nearest of `LENGTHS` to the steps that were counted, or the next shorter."""
        return np.maximum(np.searchsorted(LENGTHS, 1.2 * self.steps, side="right") - 1, 0)


class Scanner:
    """The stretches do not depend on how the frames are cut into calls."""

    def __init__(self, clock: int, skipped: int = 0) -> None:
        """So many of the shortest lengths are `skipped`."""
        self._clock = clock
        self._block = clock * int(LENGTHS[skipped]) // 2
        self._waiting: np.ndarray | None = None
        self._last: dict[int, np.ndarray] = {}
        self._blocks = [0] * (len(LENGTHS) - skipped)
        self._total: np.ndarray | float = 0.0
        self.frames = 0

    def feed(self, residuals: Residuals, counted: Bool[np.ndarray, "time latent"]) -> Stretches:
        """The stretches that these frames complete."""
        noise = np.nan_to_num(residuals.noise)
        rows = np.dstack([residuals.white, pull(noise), surprise(noise)])
        rows = rows * (counted / np.sqrt(self._clock))[..., None]
        self.frames += len(rows)
        self._total = self._total + _sums(rows[None])
        if self._waiting is not None:
            rows = np.concatenate([self._waiting, rows])
        whole = len(rows) - len(rows) % self._block
        self._waiting = rows[whole:]
        blocks = _sums(rows[:whole].reshape(-1, self._block, *rows.shape[1:]))

        found = [(np.zeros(0, int), np.zeros(0, int), blocks[:0])]
        for level, before in enumerate(self._blocks):
            if not len(blocks):
                break
            self._blocks[level] += len(blocks)
            blocks = np.concatenate([self._last.get(level, blocks[:0]), blocks])
            self._last[level] = blocks[-1:].copy()
            pairs = blocks[:-1] + blocks[1:]
            firsts = max(before - 1, 0) + np.arange(len(pairs))
            found.append(
                (firsts * self._block << level, (firsts + 2) * self._block << level, pairs)
            )
            blocks = pairs[firsts % 2 == 0]
        return Stretches(*map(np.concatenate, zip(*found, strict=True)))

    def everything(self) -> Stretches:
        """All frames so far as one stretch."""
        return Stretches(np.array([0]), np.array([self.frames]), np.asarray(self._total))


def _sums(
    rows: Float[np.ndarray, "block time latent reading+2"],
) -> Float[np.ndarray, "block latent reading reading+2"]:
    rows = rows.swapaxes(1, 2)
    return rows[..., :-2].mT @ rows


def brief_surprises(
    residuals: Residuals, counted: Bool[np.ndarray, "time latent"], clock: int, lengths: int
) -> Iterator[tuple[Int[np.ndarray, "stretch 2"], Float[np.ndarray, "stretch latent"]]]:
    """For each of the shortest lengths, where its stretches lie, and their mean surprise."""
    totals = np.cumsum(np.where(counted, surprise(residuals.noise), 0), axis=0, dtype=float)
    totals = np.vstack([np.zeros_like(totals[:1]), totals])
    for frames in (clock * LENGTHS[:lengths]).tolist():
        edges = totals[:: frames // 2]
        starts = frames // 2 * np.arange(max(len(edges) - 2, 0))
        yield np.c_[starts, starts + frames - 1], (edges[2:] - edges[:-2]) / frames


def scan(
    residuals: Residuals, counted: Bool[np.ndarray, "time latent"], clock: int, skipped: int = 0
) -> Iterator[Stretches]:
    """All stretches of a finished recording, a few megabytes at a time."""
    scanner = Scanner(clock, skipped)
    latents, readings = residuals.white.shape[1:]
    size = max(_CELLS_AT_ONCE // (latents * readings ** (1 if skipped else 2)), 64)
    for first in range(0, len(counted), size):
        rows = slice(first, first + size)
        yield scanner.feed(residuals.take(rows), counted[rows])
    if len(counted):
        yield scanner.everything()
