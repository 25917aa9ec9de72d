"""What was asked, checked against what the model can answer."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from whyworld.api.fitted import Fitted
from whyworld.api.fitting.knowledge import Edges, edge_mask, matches
from whyworld.api.recordings import read_with_notes
from whyworld.core.errors import DataError, SettingError
from whyworld.core.paths import expanded
from whyworld.core.scaling import Scaling
from whyworld.core.storage.files import PathLike
from whyworld.data.kinds.labels import value_of
from whyworld.data.kinds.parts import in_columns
from whyworld.models.priors.prior import Structure
from whyworld.report.text import listing

Values = Mapping[str, ArrayLike | PathLike]
"""From a name or a glob to a number, to one for each frame, or to a file with such a column."""

# In standard deviations. Further out, single precision loses all else beside the value.
_FURTHEST = 1e6


class WhatIf(NamedTuple):
    """A what-if is a checked question: values to set, edges to cut, and whether to keep noise."""

    values: dict[int, Float[np.ndarray, "*time"]]
    """By source, in the user's units: one number, or one per frame, where NaN sets nothing."""
    cut: Bool[np.ndarray, "source source"]
    """Indexed [effect, cause]."""
    counterfactual: bool
    recorded_as: str | None

    def table(self, start: int, stop: int) -> Float[np.ndarray, "time source"]:
        """Return the values in these frames. Past its end, a course keeps its last."""
        table = np.full((stop - start, len(self.cut)), np.nan)
        for source, course in self.values.items():
            table[:, source] = course.take(np.arange(start, stop), mode="clip")
        return table


def ask(
    fitted: Fitted, do: Values | None, cut: Edges, counterfactual: bool, recorded_as: str | None
) -> WhatIf | None:
    """Return the checked question, or None for a plain forecast."""
    if recorded_as is not None:
        if not counterfactual:
            raise SettingError(
                "--recorded-as says where the recording of a counterfactual was made. "
                "Add --counterfactual, or use --as."
            )
        fitted.manifest.data.environment_index(recorded_as)
    if counterfactual and _switches_mechanisms(fitted.world.prior.structure()):
        raise SettingError(
            "In this model an action switches a variable to another law, and the noise of one law "
            "says nothing of the other's. So it has no counterfactuals. Leave out --counterfactual."
        )
    question = WhatIf(_values(fitted, do), _cut(fitted, cut), bool(counterfactual), recorded_as)
    return question if question.values or question.cut.any() or counterfactual else None


def _switches_mechanisms(structure: Structure) -> bool:
    return structure.interactions is not None or structure.targets is not None


def source_scaling(fitted: Fitted) -> Scaling:
    """Return the scaling of the variables and then the actions."""
    units, actions = fitted.units, fitted.manifest.action_scaling
    return Scaling(centre=units.centre + actions.centre, spread=units.spread + actions.spread)


def read_by(fitted: Fitted) -> Bool[np.ndarray, "source source"] | None:
    """Return what the mechanisms and the controller read, as [effect, cause], given a graph."""
    world, sources = fitted.world, len(fitted.sources)
    if (edges := world.prior.structure().edges) is None:
        return None
    latents, result = world.prior.latents, np.zeros((sources, sources), bool)
    result[:latents] = np.asarray(edges) > 0.5
    if world.policy is not None:
        follows = np.asarray(world.policy.prior.structure().edges) > 0.5
        result[latents:] = np.roll(follows, latents, axis=1) & world.policy.driven[:, None]
    return result


def _values(fitted: Fitted, do: Values | None) -> dict[int, np.ndarray]:
    if do is None:
        return {}
    if not isinstance(do, Mapping):
        raise SettingError(f"`do` takes names and values, as in {{{fitted.sources[0]!r}: 0}}.")
    manifest, scaling, values = fitted.manifest, source_scaling(fitted), {}
    named = manifest.variables == "columns" or fitted.world.units is not None
    for pattern, value in _in_parts(fitted, do).items():
        if not named and pattern in set(manifest.data.observations) - set(fitted.sources):
            raise SettingError(
                f"{pattern} is a mixture of this model's variables, so it cannot be set alone. "
                f"Name one of {listing(fitted.sources)}, or fit with --variables columns."
            )
        for source in np.flatnonzero(matches("do", str(pattern), fitted.sources)).tolist():
            name = fitted.sources[source]
            if source < len(manifest.names) and not named and read_by(fitted) is None:
                raise SettingError(
                    f"The method {manifest.method} learns no graph, so {name} is a code with no "
                    "mechanism of its own to replace. Set an action, or use the default method."
                )
            values[source] = course = _course(fitted, name, value)
            if (np.abs(course - scaling.centre[source]) > _FURTHEST * scaling.spread[source]).any():
                raise SettingError(
                    f"--do sets {name} too far from all that the model has seen, which is around "
                    f"{scaling.centre[source]:.3g}. Give a value in the data's units."
                )
    return values


def _in_parts(fitted: Fitted, do: Values) -> Values:
    """Return the values with numbers in place of labels."""
    result = {}
    for name, value in do.items():
        if (labels := fitted.manifest.data.labels.get(name)) is None:
            result[name] = value
            continue
        cells = np.asarray(value, object)
        numbers = [value_of(str(cell), labels) for cell in cells.ravel()]
        if None not in numbers:
            course = np.reshape(np.array(numbers, float), cells.shape)
        elif isinstance(value, str | Path) and _is_file(value):
            course = _column(fitted, name, value)
        else:
            raise SettingError(
                f"--do sets {name} to {cells.ravel()[numbers.index(None)]!r}, but the model knows "
                f"only {listing(labels.names)}. Give one of those, or a file with a column {name}."
            )
        result |= zip(labels.parts(name), np.moveaxis(labels.shares(course), -1, 0), strict=True)
    return result


def _course(fitted: Fitted, name: str, value: ArrayLike | PathLike) -> Float[np.ndarray, "*time"]:
    try:
        course = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        course = _column(fitted, name, value) if isinstance(value, str | Path) else np.empty(0)
    if course.ndim > 1 or not np.isfinite(course).any():
        raise SettingError(f"--do needs a finite number for {name}, or one for each frame.")
    return course


def _is_file(path: str | Path) -> bool:
    return os.path.isfile(expanded(path))  # noqa: PTH113  Path's raises for odd names.


def _column(fitted: Fitted, name: str, path: str | Path) -> Float[np.ndarray, " time"]:
    if not _is_file(path):
        raise SettingError(
            f"--do {name}={path} is neither a number, like 0.5, nor a file with a column {name}. "
            "Give one of those."
        )
    alone = {"observations": (name,), "actions": (), "image": None, "targets": 0}
    unlabelled = {"layout": "table", "episode_column": None, "environment_column": None}
    schema = fitted.manifest.data.model_copy(update=alone | unlabelled)
    episodes = list(in_columns(read_with_notes(path, {}, like=schema)).episodes)
    if len(episodes) > 1:
        raise DataError(
            f"{path} holds {len(episodes)} episodes, and --do takes one unbroken course of {name}. "
            "Give a file with one."
        )
    return episodes[0].observations[:, 0].astype(np.float64)


def _cut(fitted: Fitted, edges: Edges) -> Bool[np.ndarray, "source source"]:
    names, present = fitted.sources, read_by(fitted)
    cut = np.zeros((len(names), len(names)), bool)
    for edge in [edges] if isinstance(edges, str) else edges or ():
        if present is None:
            raise SettingError(
                f"The method {fitted.manifest.method} learns no graph, so it has no edge to cut. "
                "Fit with the default method."
            )
        asked = edge_mask("cut", [edge], names)
        if not (asked & present).any():
            shown = edge if isinstance(edge, str) else "->".join(map(str, edge))
            if fitted.links.slopes[asked].any():
                raise SettingError(
                    f"{shown} acts within one row, and only edges from one row to a later one can "
                    "be cut. Record at a higher rate, or set its effect with --do."
                )
            raise SettingError(f"The model has no edge {shown}. Choose one that `graph` shows.")
        cut |= asked & present
    return cut
