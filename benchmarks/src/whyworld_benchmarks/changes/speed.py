"""How long diagnosing, adapting and watching take on a wide table."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from whyworld.core.progress import showing
from whyworld_benchmarks.changes.systems import chains, record
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_OBSERVATIONS = 50
_ACTIONS = 5
_TRAINING_ROWS = 2000
_ROWS = 5000
_FAULT_GAIN = 0.5
_PLANT = chains(_OBSERVATIONS, _ACTIONS)


def speed(trial: Trial) -> Columns:
    """Each time is that of a first call, with whatever it has to compile."""
    random = np.random.default_rng(trial.seed)
    normal, later = (record(_PLANT, random, 1, rows)[0] for rows in (_TRAINING_ROWS, _ROWS))
    (faulty,) = record(_PLANT, random, 1, _ROWS, gain=_FAULT_GAIN)
    model = trial.fit(f"{_OBSERVATIONS} columns", normal, actions=_PLANT.actions)

    def rows_a_second(batch: int) -> float:
        monitor = model.watch()
        first, *rest = _batches(later, batch)
        # A monitor runs for days, so starting it is no part of keeping up.
        monitor.update(first)
        seconds = _seconds(lambda: [*map(monitor.update, rest), monitor.finish()])
        return sum(map(len, rest)) / seconds

    with showing(False):
        figures: Figures = {
            f"seconds to diagnose {_ROWS:,} rows": _seconds(lambda: model.diagnose(faulty)),
            f"seconds to adapt on {_ROWS:,} rows": _seconds(lambda: model.adapt(faulty)),
            "rows a second that watch takes, 100 at a time": rows_a_second(100),
            "rows a second that watch takes, one at a time": rows_a_second(1),
        }
    return {OURS: figures}


def _batches(rows: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    return [rows.iloc[start : start + size] for start in range(0, len(rows), size)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
