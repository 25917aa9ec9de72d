"""Test frames as each method redraws them from its variables, kept in the benchmark's folder."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from whyworld.core.storage.files import make_folder, replacing
from whyworld.models.codecs.images.codec import some_frames
from whyworld.report.canvas import WIDE, shown
from whyworld.report.frames import Sheet, draw_sheet
from whyworld_benchmarks.interactions.identifying import Identified
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Plan, Table
from whyworld_benchmarks.workspace import Workspace

_JUDGED = 256
_SHOWN = 6


def redrawing_error(trial: Trial, world: str, found: Identified) -> float:
    """The root mean square over the colours, in levels of 255."""
    frames = np.array(some_frames([one.observations for one in found.test.episodes], _JUDGED, 0))
    redrawn = found.model.mix(frames, frames, [])
    with replacing(_place(trial.workspace, f"{world}-{trial.seed}-{trial.method}.npy")) as file:
        np.save(file, np.array([frames[:_SHOWN], redrawn[:_SHOWN]]))
    return float(np.sqrt(np.mean((_as_views(frames).astype(float) - _as_views(redrawn)) ** 2)))


def gather_pictures(plan: Plan, table: Table) -> list[str]:
    """A sheet for each world, with a row for each method. Gives a note on each."""
    notes = []
    for world in (row.partition(":")[0] for row in table.rows if row.endswith("redrawing error")):
        name, rows = f"{world}-{plan.seeds[0]}", {}
        for method in table.runs:
            if (kept := _place(plan.workspace, f"{name}-{method}.npy")).exists():
                rows["recorded"], rows[method] = np.load(kept)
        if rows:
            sheet = Sheet(rows, [""] * len(rows["recorded"]))
            with replacing(_place(plan.workspace, f"{name}.png")) as file:
                shown(partial(draw_sheet, sheet), Figure((WIDE, 1))).savefig(file, format="png")
            notes.append(f"Redrawn frames are in pictures/{name}.png, in the benchmark's folder.")
    return notes


def _place(workspace: Workspace, name: str) -> Path:
    return make_folder(workspace.folder / "pictures") / name


def _as_views(frames: np.ndarray) -> np.ndarray:
    """One RGB picture per camera. Each of the hand's has a fourth channel, for motion."""
    depth = 3 if frames.shape[-1] == 3 else 4
    return frames.reshape(*frames.shape[:-1], -1, depth)[..., :3]
