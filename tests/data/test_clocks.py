"""Clocks whose numbers are not seconds, and wall clocks that go back."""

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError, SettingError
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read

ROWS = np.arange(200)


def log(times, name="timestamp"):
    return pd.DataFrame({name: times, "x": np.sin(np.arange(len(times)) / 5)})


def run_together(start, step):
    times = pd.date_range(f"2024-01-01 {start}", periods=len(ROWS), freq=step)
    return times.strftime("%H%M%S.%f").astype(float)


@pytest.mark.parametrize(
    ("name", "times", "step", "is_guess"),
    [
        ("timestamp", 31_000_000 + 4000 * ROWS, 0.004, True),
        ("timestamp", 1_500_000_000 + 4000 * ROWS, 0.004, True),
        ("timestamp", 1_500_000_000 + 3600 * ROWS, 3600, False),
        ("time", 1000 * ROWS, 1, True),
        ("time", 20 * ROWS, 20, True),
        ("time", 60 * ROWS, 60, False),
        ("time_boot_ms", 5000 + 20 * ROWS, 0.02, False),
        ("millis", 20 * ROWS, 0.02, False),
        ("time_us", (2**32 - 500_000 + 10_000 * ROWS) % 2**32, 0.01, False),
        ("Time", 45365 + ROWS / 48, 1800, True),
        ("Time", (45365 + ROWS / 144).round(6), 600, True),
        ("Date", 45365 + ROWS, 86400, True),
        ("time", 45365 + 0.007 * ROWS, 0.007, True),
        ("datetime", 45365 + 0.1 * ROWS, 0.1, True),
        ("time_of_day", 45365 + ROWS, 1, True),
        ("seconds_of_day", 45365 + ROWS, 1, False),
        ("time", run_together("12:58:30", "1s"), 1, True),
        ("time", run_together("23:59:50", "100ms"), 0.1, True),
        ("time", run_together("09:00", "1min"), 60, True),
        ("time", run_together("09:00", "30s"), 30, True),
        ("time_hhmmss", run_together("09:00", "100ms"), 0.1, False),
        ("time", ROWS[:100] / 2, 0.5, False),
        (
            "date",
            pd.date_range("2024-01-20", periods=50).strftime("%Y%m%d").astype(int),
            86400,
            False,
        ),
    ],
)
def test_the_unit_of_a_clock_is_found_and_a_guess_is_said(name, times, step, is_guess):
    data = read(log(times, name))
    assert data.schema.step == pytest.approx(step, rel=1e-3)
    assert (len(data), data.frames, data.schema.observations) == (1, len(times), ("x",))
    assert any("--time-unit" in note for note in data.notes) == is_guess


def test_the_option_sets_the_unit_and_a_model_remembers_it():
    first = read(log(20 * ROWS), ReadOptions(time_unit="ms"))
    assert first.schema.step == 0.02 and not any("--time-unit" in note for note in first.notes)
    assert read(log(20 * ROWS[:50]), like=first.schema).frames == 50
    with pytest.raises(SettingError, match="hhmmss"):
        ReadOptions(time_unit="weeks")


@pytest.mark.parametrize("saved", [None, "a.csv", "a.parquet"])
@pytest.mark.parametrize(
    ("index", "step"),
    [(pd.period_range("2024-01-01", periods=200, freq="h"), 3600), (ROWS / 4, 0.25)],
)
def test_an_index_of_times_needs_no_name(index, step, saved, tmp_path):
    source = pd.DataFrame({"x": np.sin(ROWS)}, index=index)
    if saved is not None:
        (source.to_csv if saved.endswith("csv") else source.to_parquet)(tmp_path / saved)
        source = tmp_path / saved
    schema = read(source).schema
    assert (schema.step, schema.observations) == (step, ("x",))


def wall_clock(start, zone, step):
    return pd.date_range(start, periods=len(ROWS), freq=step, tz=zone).tz_localize(None)


@pytest.mark.parametrize("step", ["1min", "15min", "1h"])
@pytest.mark.parametrize(
    ("start", "zone"), [("2024-10-27 01:00", "Europe/Berlin"), ("2023-11-05", "America/Chicago")]
)
def test_the_hour_when_clocks_go_back_is_read_in_order(write, start, zone, step):
    table = log(wall_clock(start, zone, step))
    readings = pd.concat(table.rename(columns={"x": "value"}).assign(tag=tag) for tag in "ab")
    for saved in (table, readings):
        (episode,) = read(write(saved.to_csv(index=False))).episodes
        assert np.allclose(episode.observations[:, 0], table["x"])
        assert np.array_equal(episode.times, pd.Timedelta(step).total_seconds() * ROWS)


def test_that_hour_is_left_out_once_sorting_has_mixed_it():
    table = log(wall_clock("2024-10-27 01:00", "Europe/Berlin", "1min"))
    data = read(table.sort_values("timestamp"))
    assert [(episode.times[0], len(episode)) for episode in data.episodes] == [(0, 60), (10800, 20)]


@pytest.mark.parametrize(
    ("times", "may_sort"),
    [
        (ROWS[::-1], True),
        (np.r_[0, 2, 1, ROWS[3:]], True),
        (np.r_[ROWS, ROWS + 0.5], False),
        (wall_clock("2024-10-27 01:00", "Europe/Berlin", "1min") + pd.Timedelta(days=60), False),
    ],
)
def test_sorting_is_advised_only_where_it_mixes_nothing(times, may_sort):
    with pytest.raises(DataError, match="backwards") as caught:
        read(log(times))
    assert ("sort" in str(caught.value)) == may_sort
