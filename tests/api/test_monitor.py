"""The monitor in Python: alarms in the user's names, rows and units."""

import tracemalloc
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from rig import COLUMNS, recording

import whyworld
from whyworld.api.monitor import Monitor
from whyworld.core.scaling import Scaling
from whyworld.diagnosis.attribution import Outcome
from whyworld.diagnosis.changes import Change
from whyworld.diagnosis.monitor import Alarm


class Scripted:
    """Stands in for the statistics, and raises each given alarm once its frame has come."""

    def __init__(self, *alarms):
        self.alarms, self.frames, self.last = list(alarms), 0, None

    def feed(self, rows):
        self.frames, self.last = self.frames + len(rows.values), rows
        return self._due(self.frames - 5)

    def interrupt(self):
        return self._due(self.frames)

    finish = interrupt

    def _due(self, frames):
        due = [alarm for alarm in self.alarms if alarm.frame < frames]
        self.alarms = self.alarms[len(due) :]
        return due


def alarm(frame, onset, source, score, size, effects):
    change = Change([(onset, frame)], False, size, effects)
    return Alarm(frame, onset, source, Outcome(source, score, "level", 1, size, change, "sensor"))


def monitor(watcher, stride=1, **options):
    manifest = SimpleNamespace(
        data=whyworld.read(recording(0), stride=stride, **COLUMNS).schema,
        names=("position", "speed"),
        observation_scaling=Scaling(centre=(500, 0), spread=(100, 2)),
        action_scaling=Scaling(centre=(1,), spread=(4,)),
    )
    fitted = SimpleNamespace(
        manifest=manifest,
        image_codec=None,
        floors=lambda frames: None,
        sources=("position", "speed", "push"),
        source_spreads=np.array([100, 2, 4]),
    )
    with patch("whyworld.api.alarms.watcher_of", return_value=watcher):
        return Monitor(fitted, None, 0.01, options)


def test_alarms_name_rows_of_the_data_and_use_its_units():
    plant, controller = alarm(30, 20, 0, 1.5, 0.25, {2: -0.2}), alarm(74, 70, 2, 3, 0.5, {})
    watcher, table = Scripted(plant, controller), recording(0)
    watching = monitor(watcher, stride=2, where="time > 4.95")
    assert watching.update(table) == [
        {
            **{"row": 110, "time": 11.0, "kind": "plant", "variable": "position", "score": 1.5},
            **{"size": 25.0, "onset": 90, "input": "push", "effect": -0.2},
            **{"verdict": "changed", "test": "level", "fault": "sensor"},
        }
    ]
    np.testing.assert_allclose(watcher.last.values[:, 0], table["position"][50::2] / 100 - 5)
    (last,) = watching.finish()
    assert (last["kind"], last["variable"], last["size"]) == ("controller", "push", 2)
    assert (last["row"], last["input"], last["effect"]) == (198, None, None)
    assert watching.finish() == []
    assert watching.summary() == "Rows left out by --where: 50.\nWatched 200 rows: 2 alarms."


def test_old_rows_are_forgotten(monkeypatch):
    monkeypatch.setattr("whyworld.api.alarms._REMEMBERED_FRAMES", 1024)
    watching = monitor(Scripted(alarm(20990, 10, 0, 1, 1, {})))
    rows = np.zeros((1000, 3))
    watching.update(rows)
    tracemalloc.start()
    alarms = [alarm for _ in range(20) for alarm in watching.update(rows)]
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [(one["row"], one["onset"], one["time"]) for one in alarms] == [(20990, 19976, None)]
    assert kept < 20 * rows.nbytes / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"false_alarm": 0}, "per 100,000 rows"),
        ({"against": "mars"}, "no environment 'mars'"),
        ({"transpose": True}, "does not apply to a stream"),
        ({"colour": "red"}, "no option 'colour'"),
    ],
)
def test_mistakes_are_refused_at_once(model, arguments, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        model.watch(**arguments)


def test_a_change_is_found_however_the_rows_are_batched(model):
    table = pd.concat([recording(7), recording(8, stiffness=4)], ignore_index=True)
    results = []
    for batches in ([table], table.to_dict("records")):
        watching = model.watch()
        results.append([one for rows in batches for one in watching.update(rows)])
        results[-1] += watching.finish()
    assert results[0] == results[1]
    assert results[0][0]["variable"] == "speed" and results[0][0]["row"] >= 200
