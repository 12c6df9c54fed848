import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from hornbook._numerics.columns import MISSING, ROW, Columns


@pytest.mark.parametrize("n_rows", [1, 2, 17, 1024, 50_000])
def test_entries_are_a_stable_sort_with_flags(n_rows):
    random = default_rng(0)
    noise = random.normal(size=n_rows)
    far_from_the_least = np.r_[-1e18, noise[1:]]
    X = np.c_[
        noise,
        np.round(noise) * random.choice([0.0, 1.0], n_rows),
        1.7e9 + noise / 1000,
        far_from_the_least,
        np.r_[-1e6, noise[1:]],
        np.where(noise > 0, np.nan, np.round(noise, 1)) * random.choice([-1, 1], n_rows),
        random.choice([-1.7e308, 1.7e308, 1e308, 5e-324, np.nan, -np.nan], n_rows),
        np.full(n_rows, np.nan),
        np.full(n_rows, 7.0),
        *(np.where(abs(noise) < 1, usual, noise) for usual in (0.0, -9.0, 9.0, np.nan)),
        np.where(abs(noise) < 0.5, 0, np.sign(noise) * 1e12 + noise),
        noise * 5e-322,
        np.tanh(noise) * 1.7e308,
        noise > 1,
        noise < 1,
        random.choice([-0.0, 0.0, -3.0], n_rows),
        np.where(noise > 1, np.nan, 1.0),
        np.r_[noise[1:] > 0, 2.0],
        *(np.arange(n_rows)[::-1] % count for count in (99, 100, 101)),
    ]
    for column, entries in zip(X.T, Columns(X, None).sorted_entries(), strict=True):
        entries = entries[:n_rows]
        assert_array_equal(entries & ROW, np.argsort(column, kind="stable"))
        values = np.nan_to_num(np.sort(column), nan=np.inf)
        assert_array_equal(entries < 0, np.r_[True, values[1:] != values[:-1]])
        assert_array_equal(entries & MISSING > 0, values == np.inf)
