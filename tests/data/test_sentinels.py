"""Error codes and half-written numbers are missing values, and real readings are not."""

import numpy as np
import pandas as pd
import pytest

import whyworld
from whyworld.data.sentinels import LASTING_ROWS, is_code
from whyworld.formats import reading

ROWS = 1000
ONE, SCATTERED, BLOCK = [500], list(range(5, ROWS, 20)), list(range(500, 550))
LASTING = list(range(500, 501 + LASTING_ROWS))


def log(centre=20.0, spread=1.0, decimals=3):
    random = np.random.default_rng(0)
    level = (centre + spread * random.normal(size=ROWS)).round(decimals)
    return pd.DataFrame({"valve": random.uniform(size=ROWS).round(3), "level": level})


def put(table, rows, value, column="level"):
    table = table.copy()
    table.loc[rows, column] = value
    return table


def read(source, *, judging=False):
    if not judging:
        return whyworld.read(source, actions="valve")
    return reading.read(source, like=read(log()).schema, judging=True)


def blanked(table, **options):
    return np.flatnonzero(np.isnan(read(table, **options).episodes[0].observations[:, 0])).tolist()


@pytest.mark.parametrize("judging", [False, True])
@pytest.mark.parametrize("rows", [ONE, SCATTERED, BLOCK], ids=["one", "scattered", "block"])
@pytest.mark.parametrize("code", [-9999, 9.9e37, -999.9, 65535])
def test_a_code_is_missing_with_a_note_and_nothing_else_is_touched(code, rows, judging):
    table = put(log(), rows, code)
    data = read(table, judging=judging)
    expected = put(table, rows, np.nan)["level"]
    np.testing.assert_allclose(data.episodes[0].observations[:, 0], expected, rtol=1e-6)
    assert any(f"taken as missing: {len(rows)} " in note for note in data.notes)
    assert (table.loc[rows, "level"] == code).all(), "the caller's table is left as it was"


def test_a_code_is_known_in_single_precision():
    assert blanked(put(log(), BLOCK, -9999.9).astype(np.float32), judging=True) == BLOCK


@pytest.mark.parametrize("rows", [ONE, SCATTERED], ids=["one", "scattered"])
def test_a_code_is_known_beside_readings_that_span_more_than_it(rows):
    power = log().assign(level=lambda table: 50_000 * table["valve"][::-1].to_numpy())
    assert blanked(put(power, rows, -9999)) == rows


def test_a_stream_knows_such_a_code_too():
    assert is_code(np.array([-9999.0, -9998, 65535]), 0, 50_000).tolist() == [True, False, False]


def test_a_code_is_known_in_a_coarse_or_short_log():
    assert blanked(put(log(decimals=0), ONE, -9999)) == ONE
    assert blanked(put(log()[:10], [4], 9.9e37)) == [4]


def test_a_loggers_own_code_is_missing_beside_another_glitch():
    table = put(put(log(), [100, 101, 300, 301], -5555), ONE, 7310)
    assert blanked(table, judging=True) == [100, 101, 300, 301, *ONE]


def test_a_lasting_code_is_a_fault_to_judge_but_nothing_to_learn_from():
    table = put(log(), LASTING, -9999)
    assert blanked(table, judging=True) == []
    assert blanked(table) == LASTING


@pytest.mark.parametrize("judging", [False, True])
def test_a_lasting_excursion_is_kept(judging):
    table = log()
    assert blanked(put(table, BLOCK, table["level"] + 500), judging=judging) == []
    assert blanked(put(table, LASTING, 500), judging=judging) == []


@pytest.mark.parametrize(
    ("code", "centre", "spread"),
    [(999, 995, 5), (999, 998, 0.5), (999, 960, 10), (-999, -995, 5), (-999, -965, 10)],
)
def test_a_reading_that_looks_like_a_code_is_kept_among_its_like(code, centre, spread):
    assert blanked(put(log(centre, spread, decimals=0), SCATTERED, code)) == []


def test_switches_and_huge_units_are_kept():
    assert blanked(put(log(0, 0), SCATTERED, 65535)) == []
    assert blanked(log(1e33, 1e32)) == []


def test_a_command_keeps_its_pulse_and_loses_its_code():
    table = put(put(log(), [100], 400, "valve"), ONE, -9999, "valve")
    valve = read(table).episodes[0].actions[:, 0]
    assert valve[[100, 500]] == pytest.approx([400, table["valve"][499]])


def test_a_lasting_code_in_a_command_is_no_command():
    data = read(put(log(), LASTING, -9999, "valve"), judging=True)
    assert np.nanmin(data.episodes[0].actions) >= 0


@pytest.mark.parametrize("written", ["1", "10", "101"])
def test_a_half_written_last_number_is_left_out(tmp_path, written):
    text = log(1013).to_csv(index=False)
    (path := tmp_path / "log.csv").write_text(text[: text.rindex(",") + 1] + written)
    data = read(path)
    assert np.nanmin(data.episodes[0].observations) > 1000
    assert any("cut off" in note for note in data.notes)


def test_a_whole_last_number_needs_no_line_break(tmp_path):
    (path := tmp_path / "log.csv").write_text(log(1013).to_csv(index=False).rstrip())
    assert read(path).frames == ROWS
