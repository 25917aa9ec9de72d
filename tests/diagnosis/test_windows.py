"""A scanner's window means are the plain ones, however the rows arrive."""

import pickle
from itertools import chain

import numpy as np
import pytest

from whyworld.diagnosis.windows import Scanner

LENGTHS = np.array([1, 2, 6, 8, 20, 64, 512])
ROWS = 301


def scan(scores, cuts=(), coverage=1.0):
    """Return the means by length, start and stop."""
    scanner, found = Scanner(LENGTHS, np.full(scores.shape[1], coverage, float)), {}
    batches = chain.from_iterable(map(scanner.update, np.split(scores, cuts)))
    for level, starts, stops, means in chain(batches, scanner.unfinished()):
        for start, stop, own in zip(starts.tolist(), stops.tolist(), means, strict=True):
            key = int(LENGTHS[level]), start, stop
            assert key not in found
            found[key] = own
    return found


def noise(rows=ROWS, missing=0.0):
    random = np.random.default_rng(0)
    return np.where(random.random((rows, 2)) < missing, np.nan, random.normal(size=(rows, 2)))


def test_a_full_window_has_the_plain_mean_and_a_short_one_is_shrunk():
    scores = noise()
    found = scan(scores)
    assert {length for length, _, _ in found} == set(LENGTHS)
    for (length, start, stop), means in found.items():
        share = (stop - start) / length
        expected = scores[start:stop].mean(axis=0) * (np.sqrt(share) if share > 1 / 3 else np.nan)
        np.testing.assert_allclose(means, expected, atol=1e-12)


def test_the_windows_of_each_length_overlap_and_reach_the_last_row():
    found = scan(noise())
    for length in LENGTHS:
        stops = sorted(stop for own, _, stop in found if own == length)
        assert stops[-1] == ROWS and np.diff([0, *stops]).max() <= max(length // 2, 1)


@pytest.mark.parametrize(
    "cuts",
    [range(1, ROWS), range(7, ROWS, 7), [0, 0, 64, 64, 65, 300, ROWS]],
    ids=["single rows", "sevens", "some empty"],
)
def test_batching_changes_nothing(cuts):
    scores = noise(missing=0.3)
    whole, batched = scan(scores), scan(scores, [*cuts])
    assert batched.keys() == whole.keys()
    np.testing.assert_allclose([batched[key] for key in whole], [*whole.values()], atol=1e-12)


@pytest.mark.parametrize(("missing", "coverage"), [(0, 1), (0.5, 1), (0.75, 0.25)])
def test_missing_rows_leave_a_mean_no_noisier_than_a_usual_one(missing, coverage):
    found = scan(noise(20_000, missing), coverage=coverage)
    means = np.array([own for (length, _, _), own in found.items() if length == 64])
    assert np.isfinite(means).mean() > 0.95
    assert np.nanstd(means) * np.sqrt(64 * coverage) == pytest.approx(1, abs=0.1)


def test_memory_does_not_grow():
    scanner, sizes = Scanner(LENGTHS, np.ones(2)), []
    for rows in (1000, 20_000):
        assert [*scanner.update(noise(rows))]
        sizes.append(len(pickle.dumps(scanner)))
    assert sizes[1] == sizes[0]
