"""Real video: things that swing on a string, and a robot's head camera."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures
from whyworld_benchmarks.video.scores import own_variables

Mask = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
SWINGS: dict[str, tuple[str, Mask]] = {
    "apple": ("redapple_480p.mov", lambda red, green, _: red > 1.6 * green + 10),
    "leaf": ("leaf_480p.mov", lambda _, green, blue: green > blue + 45),
    "star": ("star_480p.mov", lambda red, _, blue: (red < blue + 45) & (red < 150)),
}
"""No truth comes with them, so the centre of a colour mask stands in for it."""
_HORIZONS, _CONTEXT = (1, 5, 15), 25


def swing(mask: Mask, path: Path, trial: Trial) -> Columns:
    data = whyworld.read(path)
    fit = trial.timed_fit(path.name, data)
    with showing(False):
        (found,) = fit.model.encode(data).variables
    true = np.array(
        [_centre(mask(*np.moveaxis(f, -1, 0) * 1.0)) for f in data.episodes[0].observations]
    )
    figures: Figures = {
        "variables": len(fit.model.variables),
        "lowest R²": float(own_variables(true, found)[1].min()),
        "share unread": float(np.isnan(found).mean()),
        "CPU seconds": round(fit.cpu_seconds),
    }
    return {OURS: figures}


def _centre(mask: np.ndarray) -> np.ndarray:
    """Of the largest patch."""
    labels = np.zeros(mask.shape, int)
    if not ndimage.label(mask, output=labels):
        return np.full(2, np.nan)
    return np.argwhere(labels == np.bincount(labels[mask]).argmax()).mean(axis=0)


def robot(pretrained: bool, folder: Path, trial: Trial) -> Columns:
    """Every third episode is the test. The measured joints serve the score alone."""
    data = whyworld.read(folder, actions="command_*")
    tables = [pd.read_csv(path).filter(like="joint_") for path in sorted(folder.glob("*.csv"))]
    tested = np.arange(len(data)) % 3 == 2
    sides = [np.flatnonzero(side).tolist() for side in (~tested, tested)]
    training, test = (replace(data, episodes=tuple(data.episodes[at] for at in s)) for s in sides)
    fit = trial.timed_fit("g1", training, settings={**trial.settings, "pretrained": pretrained})
    with showing(False):
        known, asked = (_design(fit.model, part) for part in (training, test))
        forecasts = fit.model.evaluate(test, horizon=_HORIZONS, context=_CONTEXT).forecasts
        verdicts = [one["verdict"] for one in fit.model.diagnose(test).episodes]
    taught, true = (np.concatenate([tables[at].to_numpy() for at in side]) for side in sides)
    errors = asked @ np.linalg.lstsq(known, taught)[0] - true
    figures: Figures = {
        "variables": len(fit.model.variables),
        "mean R² of the joints": float(np.mean(1 - np.mean(errors**2, axis=0) / true.var(axis=0))),
        f"false alarms in {len(verdicts)}": verdicts.count("changed"),
        "CPU seconds": round(fit.cpu_seconds),
    }
    ours, last = (
        {f"pixel error (sd), {one['horizon']} ahead": one[name] for one in forecasts}
        for name in ("model", "persistence")
    )
    return {OURS: figures | ours, "persistence": last}


def _design(model: "whyworld.Model", data: Trajectories) -> np.ndarray:
    pairs = zip(model.encode(data).variables, data.episodes, strict=True)
    values = np.concatenate([variables[: len(episode)] for variables, episode in pairs])
    return np.column_stack([np.nan_to_num(values), np.ones(len(values))])
