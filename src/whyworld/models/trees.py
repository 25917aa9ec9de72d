"""Parts, which are frozen dataclasses of arrays, and the trees that they make, without JAX."""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, dataclass_transform

from whyworld.models.deferred import jax, jax_is_imported, when_jax_is_imported

_Tree = TypeVar("_Tree")

STATIC = {"static": True}
"""The metadata of a field that is no leaf, and that compiled code takes as a constant."""


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(dataclasses.field,))
class Part:
    """A part is a frozen dataclass, and also a pytree once JAX is imported.

    It stands for `equinox.Module` wherever tables pass, and each kind may hold the other.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        when_jax_is_imported(partial(_register, cls))


def _register(kind: Any) -> None:
    branches = _branches(kind)
    static = [field.name for field in dataclasses.fields(kind) if field.name not in branches]
    jax.tree_util.register_dataclass(kind, branches, static)


@cache
def _branches(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if not field.metadata.get("static")]


def tree_map(function: Callable[..., Any], tree: _Tree, *others: Any) -> _Tree:
    """Do what `jax.tree.map` does: apply the function to the matching leaves of like trees."""
    node: Any = tree
    if tree is None:
        return tree
    if isinstance(tree, Part):
        mapped = {
            name: tree_map(function, *(getattr(each, name) for each in (node, *others)))
            for name in _branches(type(node))
        }
        return dataclasses.replace(node, **mapped)
    if isinstance(tree, tuple | list):
        items = (tree_map(function, *each) for each in zip(node, *others, strict=True))
        return getattr(type(node), "_make", type(node))(items)
    if isinstance(tree, dict):
        return type(node)(
            (key, tree_map(function, *(each[key] for each in (node, *others)))) for key in node
        )
    if jax_is_imported() and not hasattr(node, "dtype"):
        # Only JAX knows its other containers, such as a plug-in's modules.
        return jax.tree.map(function, node, *others)
    return function(node, *others)


def tree_leaves(tree: object) -> list[Any]:
    """Return all that `tree_map` would apply its function to."""
    leaves: list[Any] = []
    tree_map(leaves.append, tree)
    return leaves
