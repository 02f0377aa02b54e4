import numpy as np
import pytest

from rootcall.plugin import LogLine, Logs, SeriesTable
from rootcall.store import codec


@pytest.mark.parametrize("count", [3, codec.LARGE_BYTES // 16])
def test_small_and_large_data_come_back_whole_from_either_compressor(count):
    values = np.random.default_rng(0).normal(size=(4, count)).T
    table = SeriesTable(np.arange(4.0), [{"row": str(row)} for row in range(count)], values)
    read = codec.decode("series", codec.encode(table))
    assert read.labels == table.labels and np.array_equal(read.values, values)
    logs = Logs([LogLine(float(row), "cart", "é") for row in range(count)])
    assert codec.decode("logs", codec.encode(logs)).rows == logs.rows


def test_an_id_that_is_not_valid_unicode_is_kept():
    logs = Logs([LogLine(None, "cart", "paid", trace_id="ab\ud83d")])
    assert codec.decode("logs", codec.encode(logs)).rows == logs.rows
