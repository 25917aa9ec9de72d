"""Trees of parts as named arrays and a JSON description, and back, with no code run."""

import dataclasses
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np


class Layout(NamedTuple):
    """A layout ties a class to the names that its fields have in a file.

    Those names belong to the file format, and only a migration may change them.
    """

    source: type | str
    """The class, or the dotted name under which it is imported on first use."""
    attributes: Mapping[str, str]
    """From each name in the file to the one in Python."""

    @classmethod
    def of(cls, part: type | str, fields: str) -> Self:
        """Take the file's names from `fields`, with `stored=attribute` where Python's differs."""
        pairs = (field.partition("=") for field in fields.split())
        return cls(part, {stored: attribute or stored for stored, _, attribute in pairs})

    @classmethod
    def as_declared(cls, part: type) -> Self:
        """Take Python's names for the file's, as for a plug-in's parts."""
        return cls(part, {field.name: field.name for field in dataclasses.fields(part)})

    @property
    def part(self) -> type:
        """The class."""
        if isinstance(self.source, str):
            return resolve_name(":".join(self.source.rsplit(".", 1)))
        return self.source


Layouts = Mapping[str, Layout]
"""By the name that each kind of part has in a file."""


def take_apart(part: object, layouts: Layouts, path: str) -> tuple[Any, dict[str, np.ndarray]]:
    """Return a description that JSON can hold, and the arrays by their places under `path`."""
    kinds = {layout.source: kind for kind, layout in layouts.items()}
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if hasattr(value, "__array_namespace__"):
            arrays[path] = np.asarray(value)
            return {"array": path, "host": isinstance(value, np.ndarray)}
        if type(value) is tuple:
            return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]
        name = f"{type(value).__module__}.{type(value).__qualname__}"
        if (kind := kinds.get(name, kinds.get(type(value)))) is None:
            raise TypeError(f"{path} is a {type(value).__name__}, which is not a listed kind.")
        fields = {
            stored: describe(getattr(value, attribute), f"{path}.{stored}")
            for stored, attribute in layouts[kind].attributes.items()
        }
        return {"kind": kind, "fields": fields}

    return describe(part, path), arrays


def rebuild(
    description: Any,
    arrays: Mapping[str, np.ndarray],
    layouts: Layouts,
    to_device: Callable[[np.ndarray], Any],
) -> Any:
    """Undo `take_apart`. A part or a field that is not listed raises KeyError or TypeError."""
    if isinstance(description, list):
        return tuple(rebuild(item, arrays, layouts, to_device) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        array = arrays[description["array"]]
        return array if description["host"] else to_device(array)
    layout = layouts[description["kind"]]
    fields = {
        layout.attributes[stored]: rebuild(value, arrays, layouts, to_device)
        for stored, value in description["fields"].items()
    }
    return layout.part(**fields)
