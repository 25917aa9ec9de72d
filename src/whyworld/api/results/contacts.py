"""A model's contacts, in the user's names and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.models.trees import tree_map
from whyworld.report.text import counted, listing, number, table


def contacts_of(fitted: Fitted) -> list[dict[str, Any]]:
    """Return each contact's axes, reach, pushed variables and activity, by name."""
    structure, environments = fitted.world.prior.structure(), fitted.manifest.data.environments
    if (bank := structure.contacts) is None:
        return []
    names, spreads = np.array(fitted.manifest.names), np.array(fitted.units.spread)
    found = []
    for index in range(len(bank.pace)):
        contact = tree_map(lambda part, index=index: np.asarray(part)[index], bank)
        real = contact.weights.any(axis=1)
        sides = contact.sides[real]
        sizes = zip(environments, np.asarray(structure.contact_sizes)[:, index], strict=True)
        found.append(
            {
                "name": f"contact{index + 1}",
                "axes": names[sides].tolist(),
                "reach": [*map(number, spreads[sides[:, 0]] / np.abs(contact.weights[real, 0]))],
                "resized": {name: number(size) for name, size in sizes if size != 1},
                "pushes": names[contact.shares.any(axis=1)].tolist(),
                "active": number(contact.activity),
                "confidence": number(contact.confidence),
            }
        )
    return found


def marked(fitted: Fitted, edges: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the edges, with the contacts' names on each that only they carry."""
    if (lasting := fitted.world.prior.structure().lasting_edges) is None:
        return edges
    lasting, contacts = np.asarray(lasting) > 0.5, contacts_of(fitted)

    def mark(edge: dict[str, Any]) -> dict[str, Any]:
        cause, effect = edge["from"], edge["to"]
        if lasting[fitted.sources.index(effect), fitted.sources.index(cause)]:
            return edge
        pushing = (contact for contact in contacts if effect in contact["pushes"])
        return edge | {
            "during": [contact["name"] for contact in pushing if cause in np.ravel(contact["axes"])]
        }

    return [mark(edge) for edge in edges]


def contact_lines(contacts: Sequence[dict[str, Any]], edges: Sequence[dict[str, Any]]) -> list[str]:
    """Return a table of the contacts, or no lines if there are none."""
    if not contacts:
        return []
    rows = [
        (
            contact["name"],
            listing((" ~ ".join(axis) for axis in contact["axes"]), None),
            listing(contact["pushes"], None),
            f"{contact['active']:.1%}",
        )
        for contact in contacts
    ]
    passing = counted(sum("during" in edge for edge in edges), "edge")
    header = ("contact", "while close", "pushes", "of steps")
    resized = (
        f"In {environment}, {contact['name']} reaches {size:.2f} times as far."
        for contact in contacts
        for environment, size in contact["resized"].items()
    )
    return ["", f"Active only during contact: {passing}", *table(header, rows), *resized]
