"""From --require and --forbid to masks over the graph."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np
from jaxtyping import Bool

from whyworld.core.errors import SettingError
from whyworld.core.knowledge import Knowledge
from whyworld.report.text import listing

Edges = str | Iterable[str | tuple[str, str]]
"""Each is "CAUSE->EFFECT" or a pair, of names or globs."""


def as_list(edges: Edges) -> list[str | tuple[str, str]]:
    """Return the edges as a list, whether one was given or several."""
    return [] if not edges else [edges] if isinstance(edges, str) else list(edges)


def parse_knowledge(names: Sequence[str], require: Edges, forbid: Edges) -> Knowledge:
    """Return the masks of required and forbidden edges, which must not overlap."""
    required, forbidden = edge_mask("require", require, names), edge_mask("forbid", forbid, names)
    for effect, cause in np.argwhere(required & forbidden):
        raise SettingError(
            f"{names[cause]}->{names[effect]} is both required and forbidden. Leave out one."
        )
    return Knowledge(required, forbidden)


def edge_mask(option: str, edges: Edges, names: Sequence[str]) -> Bool[np.ndarray, "source source"]:
    """Return the mask, indexed [effect, cause], of the edges that an option names."""
    mask = np.zeros((len(names), len(names)), bool)
    for edge in [edges] if isinstance(edges, str) else edges:
        for ends in _split(edge) if isinstance(edge, str) else [edge]:
            if not isinstance(ends, Sequence) or len(ends) != 2:
                raise SettingError(
                    f'--{option} takes an edge such as "{names[-1]}->{names[0]}", in quotes, '
                    f"not {edge!r}."
                )
            causes, effects = (matches(option, str(end), names) for end in ends)
            pairs = np.outer(effects, causes)
            # "x->*" is about the others. A variable's edge to itself must be named in full.
            mask |= pairs & ~np.eye(len(names), dtype=bool) if pairs.sum() > 1 else pairs
    return mask


def _split(text: str) -> list[list[str]]:
    parts = text.split(",") if len(re.findall("->|→", text)) > 1 else [text]
    return [re.split("->|→", part) for part in parts]


def matches(option: str, pattern: str, names: Sequence[str]) -> list[bool]:
    """Flag the names that a name, a category or a glob stands for."""
    pattern = pattern.strip()
    if pattern in names:
        return [name == pattern for name in names]
    # A category's name stands for all of its parts.
    if any(parts := [name.startswith(f"{pattern}=") for name in names]):
        return parts
    found = [fnmatchcase(name.casefold(), pattern.casefold()) for name in names]
    if not any(found):
        raise SettingError(
            f"--{option} names {pattern!r}, which is no variable or action. "
            f"They are: {listing(names)}."
        )
    return found
