"""What a saved model says about itself. Reading it needs no JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from whyworld.api.migrations import migrated
from whyworld.api.regimes import Regime, describe_regimes
from whyworld.core.errors import ModelFileError
from whyworld.core.scaling import Scaling
from whyworld.core.schema import Schema, describe_image
from whyworld.core.settings import Effort, Variables
from whyworld.core.storage.archive import read_archive
from whyworld.report.text import cell, counted, lines, listing

# Within this share, two errors on a held-out stretch cannot be told apart.
_TIE = 0.05


class Skill(BaseModel):
    """A model's skill is each observation's RMSE on held-out data, beside two baselines."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    horizon: int
    model: tuple[float | None, ...]
    ridge: tuple[float | None, ...]
    persistence: tuple[float | None, ...]

    def summary(self, schema: Schema) -> dict[str, Any]:
        """Return the mean errors in standard deviations, and the columns that gain nothing."""
        errors = np.array([self.model, self.ridge, self.persistence], float)
        scored = np.isfinite(errors).all(axis=0)
        means = errors[:, scored].sum(axis=1) / max(scored.sum(), 1)
        return {
            "horizon": self.horizon,
            **dict(zip(("model", "ridge", "persistence"), means.tolist(), strict=True)),
            "no_better": [
                name
                for name, parts in schema.places(schema.observations).items()
                if errors[0, parts].sum() >= (1 - _TIE) * errors[2, parts].sum()
            ],
        }


class Manifest(BaseModel):
    """A manifest says how a model was fitted, on what data, and in which names and units."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: str
    """Of the whyworld that fitted it."""
    method: str
    settings: dict[str, Any]
    effort: Effort
    seed: int
    data: Schema
    variables: Variables
    names: tuple[str, ...]
    """Of the variables."""
    adapted: tuple[str, ...] = ()
    """The environments that `adapt` added, in order."""
    warnings: tuple[str, ...] = ()
    """Every caution about the data or the fit."""
    regimes: tuple[Regime, ...] = ()
    """The environments that `fit` found itself."""
    detectable: tuple[float | None, ...] = ()
    """Per variable, the smallest lasting offset that would be caught, in its units."""
    skill: Skill | None = None
    """None where there were too few rows to hold any out."""
    idle_actions: tuple[str, ...] = ()
    """Those that were not seen to drive anything."""
    episodes: int
    frames: int
    observation_scaling: Scaling
    action_scaling: Scaling

    @property
    def columns(self) -> list[str]:
        """The variables as users know them, with a category in place of its parts."""
        return list(self.data.places(self.names))

    def detectable_offsets(self) -> dict[str, float | None]:
        """Return `detectable` by column. An offset means nothing to a category."""
        offsets = dict(zip(self.names, self.detectable, strict=False))
        return {name: offsets.get(name) for name in self.columns if name not in self.data.labels}

    def summary(self) -> dict[str, Any]:
        """Return what `inspect` says of the model, as plain values that JSON can hold."""
        data = self.data.in_columns()
        return {
            "kind": "model",
            **self.model_dump(mode="json", include={"version", "method", "settings", "effort"}),
            "seed": self.seed,
            "variables": self.columns,
            "observations": list(data.observations + data.measurements),
            "image": self.data.image and list(self.data.image),
            "region": data.region and list(data.region.box),
            "actions": list(data.actions),
            "labels": {name: list(labels.names) for name, labels in data.labels.items()},
            "angles": {
                name: [angle.low, angle.low + angle.period] for name, angle in data.angles.items()
            },
            "environments": list(self.data.environments),
            "reference": self.data.reference,
            "adapted": list(self.adapted),
            "regimes": [regime.summary() for regime in self.regimes],
            "step": self.data.step,
            "episodes": self.episodes,
            "frames": self.frames,
            "detectable": self.detectable_offsets(),
            "held_out": self.skill and self.skill.summary(self.data),
            "idle_actions": list(self.idle_actions),
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        step = f", {self.data.step:g} s apart" if self.data.step else ""
        frames = counted(self.frames, "frame")
        image, columns = self.data.image, counted(len(self.data.observations), "column")
        seen = describe_frames(self.data) if image else columns
        found = f" (found in {seen})"
        found *= bool(image or self.variables == "latent")
        marks = {self.data.reference: " (reference)"} | dict.fromkeys(self.adapted, " (adapted)")
        return lines(
            f"Method: {self.method} (effort {self.effort}, seed {self.seed})",
            f"Fitted on: {counted(self.episodes, 'episode')}, {frames}{step}",
            f"Variables: {listing(self.columns)}{found}",
            f"Actions: {listing(self.data.places(self.data.actions))}",
            *describe_kinds(self.data),
            f"Environments: {listing(e + marks.get(e, '') for e in self.data.environments)}",
            *describe_detectable(self.detectable_offsets()),
            *self.warnings,
            *describe_regimes(self.regimes),
            *self._quality(),
        )

    def _quality(self) -> list[str]:
        found = []
        if self.skill is not None:
            skill = self.skill.summary(self.data)
            found.append(
                f"Held-out error {counted(skill['horizon'], 'frame')} ahead, in standard "
                f"deviations: {cell(skill['model'])} (ridge {cell(skill['ridge'])}, persistence "
                f"{cell(skill['persistence'])})"
            )
            if skill["no_better"]:
                found.append(
                    f"Forecast no better than by persistence: {listing(skill['no_better'])}"
                )
        if self.idle_actions:
            found.append(f"Not seen to drive anything: {listing(self.idle_actions)}")
        return found


def describe_detectable(offsets: Mapping[str, float | None]) -> list[str]:
    """Return a line on the smallest offsets that would be caught, if any is known."""
    sizes = listing(f"{name} {'none' if x is None else cell(x)}" for name, x in offsets.items())
    return [f"Smallest lasting offset that would be caught: {sizes}"] * any(offsets.values())


def describe_frames(schema: Schema) -> str:
    """Return a video's frames in words, with their region and what was measured beside them."""
    assert schema.image is not None
    region = f" from the region {schema.region}" if schema.region else ""
    beside = f", with {listing(schema.measurements)} measured" if schema.measurements else ""
    return describe_image(schema.image) + region + beside


def describe_kinds(schema: Schema) -> list[str]:
    """Return a line on the columns of labels and one on the angles, where there are any."""
    labels = [f"{name} ({listing(column.names)})" for name, column in schema.labels.items()]
    angles = [f"{name} ({angle})" for name, angle in schema.angles.items()]
    kinds = {"Labels": labels, "Angles": angles}
    return [f"{title}: {listing(items)}" for title, items in kinds.items() if items]


def read_model_file(path: Path) -> tuple[Manifest, Any, dict[str, np.ndarray]]:
    """Return a file's manifest, the description of its parts, and their arrays."""
    arrays, content = read_archive(path)
    try:
        content, arrays = migrated(content, arrays)
        return Manifest.model_validate(content["model"]), content["parts"], arrays
    except (KeyError, TypeError, IndexError, ValueError):
        about = content.get("model")
        raise unfamiliar(path, about.get("version") if isinstance(about, dict) else None) from None


def unfamiliar(path: Path, version: object) -> ModelFileError:
    """Return the error for a file whose hash holds, but which other code than this wrote."""
    writer = f", from whyworld {version}," if version else ""
    return ModelFileError(
        f"{path}{writer} holds parts that this whyworld does not know. "
        "Upgrade whyworld, or fit the model again."
    )
