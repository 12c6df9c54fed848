import numpy as np
import pytest
from scipy.stats import chisquare

from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick, scrambled


@jit
def scramble_all(numbers):
    for at in range(len(numbers)):
        numbers[at] = scrambled(numbers[at])


@pytest.mark.parametrize(
    "numbers", [np.arange(20_000), -np.arange(20_000) << 30, np.arange(20_000.0).view(np.int64)]
)
def test_regular_numbers_are_spread_evenly(numbers):
    scramble_all(numbers := numbers.copy())
    assert numbers.min() >= 0
    for shift in (0, 20, 54):
        assert chisquare(np.bincount(numbers >> shift & 255, minlength=256)).pvalue > 1e-4


def test_pick():
    smaller = jit(lambda one, other: pick(one < other, one, other))
    assert smaller(2, 3) == smaller(3, 2) == 2
