"""Disturbances are read as the last actions, and a model remembers which they are."""

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import SettingError
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read

ROWS = np.arange(30)
LOG = pd.DataFrame({"wind": np.sin(ROWS), "x": np.cos(ROWS), "valve": ROWS % 7 / 7})
OPTIONS = ReadOptions(actions="valve", disturbances="wind")


def roles(data):
    return data.schema.observations, data.schema.actions, data.schema.disturbances


def test_disturbances_follow_the_actions():
    data = read(LOG, OPTIONS)
    assert roles(data) == (("x",), ("valve", "wind"), ("wind",))
    assert np.allclose(data.episodes[0].actions, LOG[["valve", "wind"]])
    assert roles(read(data)) == roles(data)


@pytest.mark.parametrize(
    ("renames", "options"),
    [
        ({}, {}),
        ({"valve": "tap"}, {"actions": "tap"}),
        ({"wind": "gust"}, {"disturbances": "gust"}),
        ({}, {"actions": "valve,wind"}),
    ],
)
def test_a_model_remembers_its_disturbances(renames, options):
    first = read(LOG, OPTIONS)
    later = read(LOG.rename(columns=renames), ReadOptions(**options), like=first.schema)
    assert roles(later) == roles(first)
    assert np.array_equal(later.episodes[0].actions, first.episodes[0].actions)


def test_a_disturbance_may_be_a_column_of_an_array():
    arrays = {"observations": LOG[["wind", "x"]].to_numpy(), "actions": LOG[["valve"]].to_numpy()}
    assert roles(read(arrays, ReadOptions(disturbances="o1"))) == (("o2",), ("a1", "o1"), ("o1",))


def test_a_category_is_named_by_its_parts():
    log = LOG.assign(sky=np.array(["sun", "rain", "snow"])[ROWS // 10])
    schema = read(log, ReadOptions(disturbances="sky")).schema
    assert schema.disturbances == schema.actions
    assert len(schema.actions) == 3
    assert schema.in_columns().disturbances == ("sky",)


def test_a_column_is_not_both_an_action_and_a_disturbance():
    with pytest.raises(SettingError, match="another role"):
        read(LOG, ReadOptions(actions="wind", disturbances="wind"))
