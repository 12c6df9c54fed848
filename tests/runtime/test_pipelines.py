import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbook._runtime.jit import jit


@jit(allocates=False)
def extremes(one, other):
    return min(one, other), max(one, other), max(one, other, 2)


@jit
def doubled_tail(values):
    tail = values[1:]
    return tail + tail


@pytest.mark.parametrize("pair", [(3, -1), (1, 2.5), (np.nan, 1.0), (1.0, np.nan)])
def test_min_and_max_choose_as_python_does(pair):
    assert_array_equal(extremes(*pair), extremes.py_func(*pair))


def test_a_kernel_that_allocates_keeps_no_reference():
    values = np.arange(4.0)
    doubled_tail(values)
    before = sys.getrefcount(values)
    assert doubled_tail(values).tolist() == [2, 4, 6]
    assert sys.getrefcount(values) == before
