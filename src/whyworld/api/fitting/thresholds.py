"""Calibrating a model's detector on the data that the model learned from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.fitted import Fitted
from whyworld.api.manifest import Manifest
from whyworld.data.windows import Series
from whyworld.diagnosis.baselines import Baselines
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.fitting import Normal, calibrate, recalibrate
from whyworld.diagnosis.predictions import signals_of, wiring_of
from whyworld.methods.auto.links import Links
from whyworld.models.world_model import WorldModel
from whyworld.report.text import caution, counted, number

# More add little to a threshold, and take time and memory in proportion to the columns.
_FRAMES, _CELLS = 60_000, 1_200_000
_PIECES = 16
# Nearly every diagnosis is against the reference, so the others share as many frames again.
_MOST_SHARES = 5


def calibrations_of(
    manifest: Manifest,
    world: WorldModel,
    controller: WorldModel | None,
    links: Links,
    series: Sequence[Series],
    files: Sequence[str],
) -> tuple[tuple[Calibration, ...], Baselines]:
    """Return each environment's calibration, and the baselines. Each episode has its file."""
    variables, environments = world.prior.latents, len(manifest.data.environments)
    is_directed, twins = links.slopes != 0, links.undirected()[:variables, :variables]
    actions = manifest.action_scaling
    zeros = np.r_[np.zeros(variables), actions.standardise(np.zeros(len(actions.centre)))]
    calibrations, baselines = [], None
    for environment in range(environments):
        episodes = [
            pair for pair in zip(series, files, strict=True) if pair[0].environment == environment
        ]
        shares = min(max(environments - 1, 2), _MOST_SHARES) if environment else 1
        sample, names = _sample(episodes, _affordable(len(zeros)) // shares)
        wiring = wiring_of(world, controller, sample, is_directed[:variables], twins, zeros)
        signals = signals_of(world, controller, sample, environment)
        normal = Normal.of(signals, names)
        calibrations.append(calibrate(normal, wiring))
        baselines = baselines or Baselines.of(normal, variables)
    assert baselines is not None
    return tuple(calibrations), baselines


def adapted_calibration(
    reference: Calibration,
    world: WorldModel,
    controller: WorldModel | None,
    series: Sequence[Series],
) -> Calibration:
    """Return the calibration of the environment that a model was just adapted to on `series`."""
    sample, names = _sample(
        [(episode, "") for episode in series], _affordable(len(reference.periods))
    )
    signals = signals_of(world, controller, sample, series[0].environment)
    return recalibrate(reference, Normal.of(signals, names))


def with_uncalibrated(fitted: Fitted) -> Fitted:
    """Mark the variables of a video whose thresholds would not hold for another episode."""
    if fitted.image_codec is None:
        return fitted
    from whyworld.methods.auto.features.recipe import uncalibrated_variables

    if not (count := uncalibrated_variables(fitted.image_codec, fitted.manifest.episodes)):
        return fitted
    caution(
        f"The features were learned from {counted(fitted.manifest.episodes, 'episode')}, too few "
        "to show how healthy ones differ. A diagnosis will say `cannot tell` where they seem to "
        "have changed. Fit on more episodes to get alarms."
    )
    marked = (replace(calibration, uncalibrated=count) for calibration in fitted.calibrations)
    return replace(fitted, calibrations=tuple(marked))


def with_detectable(fitted: Fitted, frames: int) -> Fitted:
    """Record in the manifest what offsets would be caught in a recording of so many frames."""
    offsets = fitted.calibrations[0].detectable(frames, DEFAULT_FALSE_ALARM) * fitted.units.spread
    manifest = fitted.manifest.model_copy(update={"detectable": tuple(map(number, offsets))})
    return replace(fitted, manifest=manifest)


def _affordable(sources: int) -> int:
    return min(_FRAMES, _CELLS // sources)


def _sample(episodes: Sequence[tuple[Series, str]], frames: int) -> tuple[list[Series], list[str]]:
    """Return about so many frames, in episodes or pieces from all over, and the file of each."""
    total = sum(len(episode.values) for episode, _ in episodes)
    if total > frames:
        size = frames // _PIECES
        episodes = [
            (episode.cut(at, at + size), file)
            for episode, file in episodes
            for at in range(0, len(episode.values), size)
        ]
        kept = np.linspace(0, len(episodes) - 1, -(-len(episodes) * frames // total))
        episodes = [episodes[at] for at in kept.astype(int)]
    return [episode for episode, _ in episodes], [file for _, file in episodes]
