"""Everything that a fit leaves behind, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, cast

import numpy as np
from jaxtyping import Float

from whyworld import catalogue
from whyworld.analysis.closed_loop import ClosedLoop
from whyworld.analysis.direct import DirectRidge
from whyworld.analysis.intervals import Intervals
from whyworld.analysis.pooling import ForecastPool
from whyworld.analysis.ridge import Ridge
from whyworld.api.manifest import Manifest, read_model_file, unfamiliar
from whyworld.core.errors import ModelFileError, OutputError, SettingError
from whyworld.core.kinds import unwrapped
from whyworld.core.scaling import Scaling
from whyworld.core.schema import Schema
from whyworld.core.storage.archive import write_archive
from whyworld.core.storage.parts import Layout, Layouts, rebuild, take_apart
from whyworld.data.timing.zones import first_date
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.baselines import Baselines
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.layouts import DIAGNOSIS_LAYOUTS
from whyworld.methods.auto.links import Links
from whyworld.models.camera.camera import Camera
from whyworld.models.codecs.images.codec import AbstractImageCodec
from whyworld.models.deferred import jax
from whyworld.models.inference import context_needed
from whyworld.models.parts import MODEL_LAYOUTS
from whyworld.models.world_model import WorldModel

# Instruments write values like 9.9e37 on overflow, whose square single precision cannot hold.
FURTHEST = 1e9
LAYOUTS: Layouts = {
    **MODEL_LAYOUTS,
    **DIAGNOSIS_LAYOUTS,
    "ridge": Layout.of(Ridge, "weights step lags penalty horizon"),
    "intervals": Layout.of(Intervals, "horizons widths piloted=closed_loop adaptive"),
    "forecast-pool": Layout.of(
        ForecastPool, "ridges direct cycles reflections horizons weights errors familiar"
    ),
    "direct-ridge": Layout.of(DirectRidge, "horizons lags penalties weights"),
    "links": Layout.of(Links, "correlations slopes confidence echoes surprisal"),
    "loop": Layout.of(ClosedLoop, "rule=controller intervals effects"),
}


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model is a world model with its manifest, and all that was calibrated on it."""

    manifest: Manifest
    world: WorldModel
    calibrations: tuple[Calibration, ...]
    """One per environment."""
    baselines: Baselines | None
    """Of the reference. None in a model of format 1."""
    ridge: Ridge
    intervals: Intervals
    effects: Float[np.ndarray, "latent source"] | None
    """None where the method learns no graph."""
    links: Links
    loop: ClosedLoop | None
    """None where no action follows the state."""
    image_codec: AbstractImageCodec | None
    """For images. Everything else takes what it makes of them as the observations."""
    camera: Camera | None = None
    """For images. None in a model that was saved without one, which takes frames as they come."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model file of this or any earlier format."""
        manifest, parts, arrays = read_model_file(path)
        # The file only names a method. Code comes from what is installed or registered.
        layouts = _layouts(manifest.method)
        try:
            return cls(
                manifest,
                **{
                    attribute: rebuild(parts[stored], arrays, layouts, _to_device)
                    for stored, attribute in _FILE.attributes.items()
                    if stored in parts
                },
            )
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
            if manifest.method in catalogue.METHODS:
                raise unfamiliar(path, manifest.version) from None
            raise _lacks_plug_in(path, manifest.method) from None

    def save(self, path: Path) -> None:
        """Write the model file, whole or not at all."""
        parts, arrays, method = {}, {}, self.manifest.method
        layouts = _layouts(method)
        for stored, attribute in _FILE.attributes.items():
            try:
                parts[stored], added = take_apart(getattr(self, attribute), layouts, stored)
            except TypeError as error:
                if method in catalogue.METHODS:
                    raise
                raise OutputError(
                    f"This model of {method} cannot be saved: {error} List its modules in the "
                    "recipe's `parts`, and keep only arrays, numbers, text and tuples in them."
                ) from None
            arrays |= added
        write_archive(
            path, arrays, {"model": self.manifest.model_dump(mode="json"), "parts": parts}
        )

    @property
    def context(self) -> int:
        """Frames that the model and its baseline need before a forecast."""
        return max(
            context_needed(self.world), self.ridge.context, self.pool.context if self.pool else 0
        )

    @property
    def pool(self) -> ForecastPool | None:
        return cast(ForecastPool | None, self.world.pool)

    @property
    def ridges(self) -> list[Ridge]:
        """The linear baseline, as tuned for each of a few horizons."""
        return [self.ridge, *(self.pool.ridges if self.pool else ())]

    @property
    def units(self) -> Scaling:
        """The scaling from the model's variables to the user's units. Most latents have none."""
        if self.manifest.variables == "columns":
            return self.manifest.observation_scaling
        if self.world.units is not None:
            centre, spread = self.world.units.tolist()
            return Scaling(centre=centre, spread=spread)
        return Scaling.none(len(self.manifest.names))

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.manifest.names, *self.manifest.data.actions)

    @property
    def source_units(self) -> Scaling:
        """The scaling of the variables, and then of the actions."""
        units, actions = self.units, self.manifest.action_scaling
        return Scaling(centre=units.centre + actions.centre, spread=units.spread + actions.spread)

    @property
    def source_spreads(self) -> Float[np.ndarray, " source"]:
        return np.array(self.source_units.spread)

    @property
    def driven(self) -> list[int]:
        """The actions that follow the state."""
        return (
            [] if self.world.policy is None else np.flatnonzero(self.world.policy.driven).tolist()
        )

    @property
    def timeless(self) -> bool:
        return self.world.prior.timeless

    @property
    def has_interactions(self) -> bool:
        """Whether the model knows which variables an action touches."""
        return self.world.prior.structure().interactions is not None

    def with_warnings(self, cautions: Sequence[str]) -> Self:
        """Return the same model, which also keeps these cautions."""
        warnings = tuple(dict.fromkeys((*self.manifest.warnings, *cautions)))
        return replace(self, manifest=self.manifest.model_copy(update={"warnings": warnings}))

    def check_has_time(self, wish: str) -> None:
        """Refuse this wish if the model was fitted on samples without time."""
        if self.timeless:
            raise SettingError(
                f"The method {self.manifest.method} takes samples without time, so it cannot "
                f"{wish}. Use graph or diagnose, or fit recordings with the default method."
            )

    @property
    def controller(self) -> WorldModel | None:
        return self.loop and self.loop.controller

    def series(self, data: Trajectories, environments: Sequence[str] | None = None) -> list[Series]:
        """Return the episodes in standard units, each in its given environment or the reference."""
        manifest = self.manifest
        names = environments or [manifest.data.reference] * len(data)
        scalings = manifest.observation_scaling, manifest.action_scaling
        return [
            standardised(
                episode, *scalings, manifest.data.environment_index(name), manifest.data
            )._replace(floors=self.floors(episode))
            for episode, name in zip(data.episodes, names, strict=True)
        ]

    def floors(self, episode: Episode) -> Float[np.ndarray, "time variable"] | None:
        """Return the error that a changed picture may have left in an encoded episode."""
        if self.camera is None or episode.picture is None:
            return None
        return self.camera.floors(episode.picture)


_FILE = Layout.of(
    Fitted,
    "world calibrations baselines ridge intervals effects links loop lens=image_codec camera",
)


def _layouts(method: str) -> Layouts:
    outside = catalogue.outside_parts(method)
    return {**{name: Layout.as_declared(part) for name, part in outside.items()}, **LAYOUTS}


def _to_device(array: np.ndarray) -> object:
    """Name JAX only here, so that a model of equations opens without it."""
    return jax.device_put(array)


def _lacks_plug_in(path: Path, method: str) -> ModelFileError:
    if method in catalogue.methods():
        return ModelFileError(
            f"{path} holds parts that the plug-in {method!r} does not list. Use the version of it "
            "that fitted the model, or fit the model again."
        )
    return ModelFileError(
        f"{path} was fitted with the method {method!r}, which is not installed. Install or "
        "register the plug-in that has it, or upgrade whyworld."
    )


def standardised(
    episode: Episode,
    observations: Scaling,
    actions: Scaling,
    environment: int,
    schema: Schema,
) -> Series:
    """Return an episode in standard units, with its angles unwrapped."""
    values = observations.standardise(episode.observations).clip(-FURTHEST, FURTHEST)
    return Series(
        unwrapped(values, observations.periods_of(schema.periods)),
        actions.standardise(episode.actions).clip(-FURTHEST, FURTHEST),
        environment,
        first_date(episode, schema),
    )
