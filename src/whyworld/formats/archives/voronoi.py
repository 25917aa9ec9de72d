"""Voronoi: a file per split, which holds one long episode."""

import json
from pathlib import Path

import numpy as np

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.spool import Spool
from whyworld.formats.archives.layout import (
    ArchiveFile,
    ArchiveLayout,
    Arrays,
    Episodes,
    Split,
    not_episodes,
)
from whyworld.formats.arrays.files import array_keys

_KEYS = ("images", "latents", "targets")
# The robot ranges over [-0.25, 1.25], in widths of the picture.
_ACTION_CENTRE, _ACTION_REACH = 0.5, 0.75


def _holds(path: Path) -> bool:
    keys = array_keys(path)
    has_keys = "latents" in keys and ("images" in keys or {"targets", "keys"} <= keys)
    return has_keys and "observations" not in keys


def _episodes(path: Path, spool: Spool, notes: Notes) -> Episodes:
    labels = ArchiveFile.load(path, spool, ("latents", "targets"), ("actions", "keys"))
    if (
        "actions" not in labels
        and labels.arrays["targets"].shape[:1] == labels.arrays["latents"].shape[:1]
    ):
        raise not_episodes(path)
    variables = labels.numbers("latents", None, None)
    frames, count = variables.shape
    file = ArchiveFile.load(path, spool, ("images", "actions"))
    arrays = {
        "observations": file.pixels("images", frames, None, None, None)[None],
        "actions": (file.numbers("actions", frames, 2)[None, 1:] - _ACTION_CENTRE) / _ACTION_REACH,
        "true_variables": variables[None],
        "true_interactions": labels.numbers("targets", frames - 1, count)[None],
        "true_kinds": np.full(count, "continuous"),
        "true_groups": np.arange(count),
    }
    if "keys" in labels:
        arrays["true_names"] = labels.names("keys", count)
    return Episodes(arrays, path.with_suffix(""))


def _edges(split: Split, spool: Spool) -> Arrays:
    path = split.path.parent / "settings.json"
    if not path.exists():
        return {}
    try:
        graph = np.array(json.loads(path.read_bytes())["temporal_causal_graph"], float)
    except (ValueError, KeyError, TypeError, RecursionError):
        graph = np.empty(0)
    if graph.shape != (split.variables, split.variables):
        raise DataError(
            f"{path} has no `temporal_causal_graph` of {split.variables} variables. "
            "Unpack the whole archive again."
        )
    return {"true_edges": graph.T != 0}  # Theirs is indexed [cause, effect].


def _independent(split: Split, spool: Spool) -> Arrays:
    if not (path := split.sibling("_indep.npz")).exists():
        return {}
    file = ArchiveFile.load(path, spool, ("images", "latents"))
    variables = file.numbers("latents", None, split.variables)
    return {
        "true_independent_observations": file.pixels("images", len(variables), *split.image),
        "true_independent_variables": variables,
    }


def _triplets(split: Split, spool: Spool) -> Arrays:
    if not (path := split.sibling("_triplets.npz")).exists():
        return {}
    file = ArchiveFile.load(path, spool, _KEYS)
    variables = file.numbers("latents", None, 3, split.variables)
    return {
        "true_triplet_observations": file.pixels("images", len(variables), 3, *split.image),
        "true_triplet_variables": variables,
        "true_triplet_mask": file.numbers("targets", len(variables), split.variables),
    }


VORONOI = ArchiveLayout("Voronoi", _holds, _episodes, (_edges, _independent, _triplets))
