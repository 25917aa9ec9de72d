"""What a model remembers of the regimes that `fit` found. Reading it needs no JAX."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from whyworld.report.text import listing, table

_MOST_PLACES = 3


class Stretch(NamedTuple):
    """A stretch is a range of rows in one episode of a file."""

    file: str
    episode: int
    """From 0, among those of its file."""
    start: int
    stop: int
    """Rows of the file. `stop` is left out, as in `--rows`."""


class Regime(BaseModel):
    """A regime is an environment that `fit` found, with where it holds in the recordings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    frames: int
    differs: tuple[str, ...] | None = None
    """The mechanisms that differ from the reference's, where the method can tell."""
    stretches: tuple[Stretch, ...]

    def summary(self) -> dict[str, object]:
        """Return the regime as plain values that JSON can hold."""
        stretches = [stretch._asdict() for stretch in self.stretches]
        return {**self.model_dump(mode="json", exclude={"stretches"}), "stretches": stretches}


def describe_regimes(regimes: Sequence[Regime]) -> list[str]:
    """Return a table of the regimes, or a sentence if there is only one."""
    if len(regimes) < 2:
        return ["Only one regime was found: the same laws explain every recording."] * len(regimes)
    every = [stretch for regime in regimes for stretch in regime.stretches]
    several = {stretch.file for stretch in every if stretch.episode}
    parts = Counter(stretch[:2] for stretch in every)

    def place(stretch: Stretch) -> str:
        episode = f" episode {stretch.episode}" * (stretch.file in several)
        return (
            stretch.file
            + episode
            + f" rows {stretch.start}:{stretch.stop}" * (parts[stretch[:2]] > 1)
        )

    rows = [
        (
            regime.name,
            f"{regime.frames:,}",
            None if regime.differs is None or regime is regimes[0] else listing(regime.differs),
            listing(map(place, regime.stretches), _MOST_PLACES),
        )
        for regime in regimes
    ]
    return ["", *table(("regime", "frames", f"differs from {regimes[0].name} in", "where"), rows)]
