"""A model's contacts, in the user's names and units."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.report.text import counted, listing, number, table


def contacts_of(fitted: Fitted) -> list[dict[str, Any]]:
    if (bank := fitted.world.prior.structure().contacts) is None:
        return []
    names, spreads = np.array(fitted.manifest.names), np.array(fitted.units.spread)
    found = []
    for index in range(len(bank.pace)):
        one = jax.tree.map(lambda part, index=index: np.asarray(part)[index], bank)
        real = one.weights.any(axis=1)
        sides = one.sides[real]
        found.append(
            {
                "name": f"contact{index + 1}",
                "axes": names[sides].tolist(),
                "reach": [*map(number, spreads[sides[:, 0]] / np.abs(one.weights[real, 0]))],
                "pushes": names[one.shares.any(axis=1)].tolist(),
                "active": number(one.activity),
                "confidence": number(one.confidence),
            }
        )
    return found


def marked(fitted: Fitted, edges: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each edge that only contacts carry gets their names."""
    if (lasting := fitted.world.prior.structure().lasting_edges) is None:
        return edges
    lasting, contacts = np.asarray(lasting) > 0.5, contacts_of(fitted)

    def mark(edge: dict[str, Any]) -> dict[str, Any]:
        cause, effect = edge["from"], edge["to"]
        if lasting[fitted.sources.index(effect), fitted.sources.index(cause)]:
            return edge
        pushing = (one for one in contacts if effect in one["pushes"])
        return edge | {"during": [one["name"] for one in pushing if cause in np.ravel(one["axes"])]}

    return [mark(edge) for edge in edges]


def contact_lines(contacts: Sequence[dict[str, Any]], edges: Sequence[dict[str, Any]]) -> list[str]:
    if not contacts:
        return []
    rows = [
        (
            one["name"],
            listing((" ~ ".join(axis) for axis in one["axes"]), None),
            listing(one["pushes"], None),
            f"{one['active']:.1%}",
        )
        for one in contacts
    ]
    passing = counted(sum("during" in edge for edge in edges), "edge")
    header = ("contact", "while close", "pushes", "of steps")
    return ["", f"Active only during contact: {passing}", *table(header, rows)]
