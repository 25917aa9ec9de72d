"""Which channels are used, and for what. That decides the clock, and how each is resampled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from whyworld.core.errors import WhyworldError
from whyworld.core.schema import Schema
from whyworld.data.columns.conditions import comparisons
from whyworld.data.columns.names import Columns, tidy
from whyworld.data.columns.roles import choose_signals, renames_for
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.channels.topics import Channel
from whyworld.formats.datasets.cameras import chosen_camera
from whyworld.formats.datasets.dataset import CLOCK_SUFFIX, Request

# With fewer, a channel is a setting that was announced, and no measurement.
_FEWEST_SAMPLES = 3


class Roles(NamedTuple):
    """The roles of channels, by the names that they have in the file."""

    measured: list[str]
    """Those that are observed unless the user or a model names others."""
    is_default: bool
    """Whether neither does."""
    observations: list[str]
    actions: list[str]
    """Those that are commanded. Disturbances are measured, and are resampled like observations."""
    used: list[str]
    """Those that have any role, or that a condition names."""
    kinds: dict[str, str]
    camera: str | None
    clock: str
    """The topic that is asked for as the clock, which need not exist."""


def roles_of(
    channels: Mapping[str, Channel], cameras: Sequence[str], file: str, request: Request
) -> Roles:
    """Return what the options and the model make of these channels and cameras."""
    options, names = request.options, [*channels]
    measured = {
        at: name
        for at, (name, channel) in enumerate(channels.items())
        if not channel.is_text and len(channel.times) >= _FEWEST_SAMPLES
    }
    columns = Columns(tuple(map(tidy, names)), file)
    like = request.expected(columns)
    camera = chosen_camera([*cameras], bool(measured), columns, options, like, Notes())
    columns = columns.renamed(renames_for(options, like))
    signals = choose_signals(
        columns if camera is None else Columns((*columns.names, camera), file),
        options if camera is None else replace(options, observations=[camera]),
        like,
        taken=(),
        usable=lambda free: [at for at in free if at in measured],
    )
    observed = signals.observations if camera is None else []
    disturbances = {*signals.disturbances, *map(columns.find, like.disturbances if like else ())}
    named = _named_otherwise(columns, options, like)
    return Roles(
        [*measured.values()],
        options.observations is None and like is None,
        [names[at] for at in observed],
        [names[at] for at in signals.actions if at not in disturbances],
        [names[at] for at in sorted({*observed, *signals.actions, *named})],
        {names[at]: kind for at, kind in _kinds(columns, options, like).items()},
        camera,
        str(options.time or (like and like.time_column)).removesuffix(CLOCK_SUFFIX),
    )


def _named_otherwise(columns: Columns, options: ReadOptions, like: Schema | None) -> list[int]:
    """Return the columns of conditions and labels. A wrong name is refused by the table, later."""
    named = []
    for role in ("time", "episode", "environment"):
        with suppress(WhyworldError):
            if asked := getattr(options, role) or getattr(like, f"{role}_column", None):
                named.append(columns.select_one(asked, f"--{role}"))
    try:
        return named + [comparison.at for comparison in comparisons(columns, options.where)]
    except WhyworldError:
        # It may name the clock or the episode, which are no channels.
        return [*range(len(columns.names))]


def _kinds(columns: Columns, options: ReadOptions, like: Schema | None) -> dict[int, str]:
    if like is None:
        asked = options.column_kinds().items()
        return {at: kind for pattern, kind in asked for at in columns.select(pattern, "--kinds")}
    kinds = {name: "category" for name, labels in like.labels.items() if not labels.switch}
    for name, angle in like.angles.items():
        kinds[name] = "degrees" if angle.period == 360 else "radians"
    return {at: kind for name, kind in kinds.items() if (at := columns.find(name)) is not None}
