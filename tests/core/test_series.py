import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.series import median, quantile


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=30), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    assert quantile(values, share) == pytest.approx(np.quantile(values, share), abs=1e-3)
    assert median(values) == pytest.approx(np.median(values), abs=1e-3)


def test_a_gap_or_no_value_has_no_median():
    assert math.isnan(median([]))
    assert math.isnan(median([1.0, math.nan, 2.0]))
