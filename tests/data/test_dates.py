"""A clock of dates comes back as dates."""

import numpy as np
import pandas as pd
import pytest
from rig import recording

import whyworld


@pytest.mark.parametrize(
    ("written", "first"),
    [
        ("%Y-%m-%d %H:%M:%S", "2024-03-30T23:59:58"),
        ("%Y-%m-%dT%H:%M:%S+02:00", "2024-03-30T23:59:58+02:00"),
        ("%d/%m/%Y %H:%M:%S", "2024-03-30T23:59:58"),
        ("%H:%M:%S", None),
    ],
)
def test_an_episode_remembers_its_first_date(tmp_path, written, first):
    stamps = pd.date_range("2024-03-30 23:59:58", periods=5, freq="s").strftime(written)
    pd.DataFrame({"when": stamps, "x": [1, 3, 2, 5, 4]}).to_csv(tmp_path / "a.csv", index=False)
    (episode,) = whyworld.read(tmp_path / "a.csv").episodes
    assert (episode.origin and episode.origin.isoformat()) == first
    assert np.array_equal(episode.times, range(5))


def dated(table):
    start = pd.Timestamp("2024-05-01 12:00")
    return table.assign(time=start + pd.to_timedelta(table["time"], "s").dt.round("us"))


def test_a_forecast_continues_the_dates_past_the_recording(model, tmp_path):
    today = dated(recording(7, 60))
    model.predict(today[:40], context=40, horizon=20).save(tmp_path / "f.csv")
    saved = pd.read_csv(tmp_path / "f.csv", parse_dates=["date"])
    assert saved["date"].tolist() == today["time"].tolist()
    assert "date" not in model.predict(recording(7, 60), context=40).to_frame()


def test_a_change_has_a_date(model, logs):
    today = dated(pd.read_csv(logs.stiff))
    diagnosis = model.diagnose(today, rows="30:")
    first = diagnosis.mechanisms[0]
    assert first["onset_date"] == today["time"][first["onset"]].isoformat()
    assert diagnosis.scores["date"].tolist() == today["time"][30:].tolist()
