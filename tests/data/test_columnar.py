"""Arrow's tables in Python, partitioned folders, and Parquet's odder contents."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import whyworld

ROWS = np.arange(30)
LOG = pd.DataFrame({"time": ROWS / 2, "x": np.sin(ROWS), "gear": np.where(ROWS % 9 < 4, "a", "b")})


class Frame:
    """Offers what a Polars DataFrame does: names, and a stream whose text is in views."""

    columns = tuple(LOG)

    def __arrow_c_stream__(self, requested_schema=None):
        gear = pa.array(LOG["gear"].tolist(), pa.string_view())
        return pa.table(LOG).set_column(2, "gear", gear).__arrow_c_stream__(requested_schema)

    def __array__(self, *_, **__):
        return LOG.to_numpy()


@pytest.mark.parametrize("source", [pa.table(LOG), pa.record_batch(LOG), Frame()])
def test_an_arrow_table_reads_as_a_dataframe_does(source):
    found, expected = (whyworld.read(table, actions="gear") for table in (source, LOG))
    assert found.schema == expected.schema
    assert np.array_equal(found.episodes[0].observations, expected.episodes[0].observations)


def test_partitions_are_columns_that_options_may_name(tmp_path):
    parts = [LOG.assign(site=site, year=year) for site in ("north/1", "south") for year in (1, 2)]
    pd.concat(parts).to_parquet(tmp_path, partition_cols=["site", "year"], index=False)
    assert whyworld.read(tmp_path).schema.observations == ("x",)
    data = whyworld.read(tmp_path, environment="site", where="year > 1")
    assert (data.schema.environments, len(data)) == (("north/1", "south"), 2)


def test_a_nested_date_past_the_calendar_is_no_clock(tmp_path):
    far = pa.array(1_600_000_000_000_000_000 + ROWS, pa.timestamp("us", "UTC"))
    nested = pa.StructArray.from_arrays([far, pa.array(LOG["x"])], ["seen", "mean"])
    pq.write_table(pa.table({"stats": nested}), tmp_path / "a.parquet")
    with pytest.raises(whyworld.DataError, match="is empty"):
        whyworld.read(tmp_path / "a.parquet", time="stats.seen")
    assert whyworld.read(tmp_path / "a.parquet").schema.observations == ("stats.mean",)
