"""iTHOR: a folder per split, and a file per episode."""

from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.spool import Spool, chunks
from whyworld.formats.archives.layout import (
    ArchiveFile,
    ArchiveLayout,
    Arrays,
    Episodes,
    Split,
    not_episodes,
)
from whyworld.formats.arrays.files import array_keys

_COMPANIONS = ("_encodings.npz", "_infos.json")
_POSITION = "_center_"


def is_companion(path: Path) -> bool:
    """Tell whether the file only accompanies an episode's."""
    return any(
        path.name.endswith(ending)
        and _holds(path.with_name(path.name.removesuffix(ending) + ".npz"))
        for ending in _COMPANIONS
    ) or (path.name.endswith(_COMPANIONS[0]) and array_keys(path) == {"encodings"})


def _holds(path: Path) -> bool:
    keys = array_keys(path)
    return ("causal_keys" in keys or {"frames", "latents"} <= keys) and "observations" not in keys


def _episodes(path: Path, spool: Spool, notes: Notes) -> Episodes | None:
    if not array_keys(path) & {"actions", "targets"}:
        raise not_episodes(path)
    file = ArchiveFile.load(path, spool, ("actions", "latents", "causal_keys"), ["targets"])
    variables = file.numbers("latents", None, None)
    frames, count = variables.shape
    actions = file.numbers("actions", frames, 2)
    if np.isnan(actions).any():
        notes.add("Episodes with NaN actions were skipped", str(path), count=1)
        return None
    names = file.names("causal_keys", count)
    groups = _groups(names.tolist())
    arrays = {
        "observations": _frames(path, spool, frames)[None],
        "actions": 2.0 * actions[None, 1:] - 1,
        "true_variables": variables[None],
        "true_names": names,
        "true_kinds": np.array(["continuous" if _POSITION in n else "categorical" for n in names]),
        "true_groups": groups,
    }
    if "targets" in file:
        # They mark only some of an object's scalars, and a variable is touched as a whole.
        marked = file.numbers("targets", frames, count)[None, 1:] != 0
        arrays["true_interactions"] = marked @ (groups[:, None] == groups)
    return Episodes(arrays, path.parent)


def _groups(names: list[str]) -> Int[np.ndarray, " variable"]:
    """An object that can be moved is one variable. Every other switch or door is its own."""
    movable = [name.partition(_POSITION)[0] + "_" for name in names if _POSITION in name]
    owners = [next(filter(name.startswith, movable), name) for name in names]
    distinct = list(dict.fromkeys(owners))
    return np.array([distinct.index(owner) for owner in owners])


def _frames(
    path: Path, spool: Spool, count: int, image: tuple[int | None, ...] = (None, None, 3)
) -> UInt8[np.ndarray, "time height width channel"]:
    file = ArchiveFile.load(path, spool, ["frames"])
    if file.arrays["frames"].shape[-1:] == (3,):
        return file.pixels("frames", count, *image)
    return np.moveaxis(file.pixels("frames", count, image[2], *image[:2]), 1, -1)


def _independent(split: Split, spool: Spool) -> Arrays:
    if not (folder := split.sibling("_indep")).exists():
        return {}
    paths = [path for path in sorted(folder.glob("[!.]*.npz")) if not is_companion(path)]
    if not paths:
        raise DataError(f"{folder} holds no .npz file. Unpack the whole archive again.")
    variables = [
        ArchiveFile.load(path, spool, ["latents"]).numbers("latents", None, split.variables)
        for path in paths
    ]
    # Each file is unpacked on its own and then dropped, so the set takes its room only once.
    parts = (
        part
        for path, values in zip(paths, variables, strict=True)
        for part in chunks(_frames(path, Spool(), len(values), split.image))
    )
    shape = (sum(map(len, variables)), *split.image)
    return {
        "true_independent_observations": spool.append(parts, shape, str(folder)),
        "true_independent_variables": np.concatenate(variables),
    }


ITHOR = ArchiveLayout("iTHOR", _holds, _episodes, (_independent,))
