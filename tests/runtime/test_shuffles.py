import numpy as np
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from hornbook._runtime.jit import jit
from hornbook._runtime.shuffles import compress, store_where
from hornbook._runtime.simd import LANES32, load, store


@jit
def compress_and_overwrite(items, flags, compressed, overwritten):
    store(compressed, 0, compress(load(items, 0), flags))
    store_where(overwritten, 0, load(items, 0), flags)


def test_lanes_that_are_not_chosen_never_hold_stray_values():
    items = np.arange(1, LANES32 + 1, dtype=np.int32)
    for flags in [0, (1 << LANES32) - 1, *default_rng(0).integers(1 << LANES32, size=200)]:
        is_chosen = (flags >> np.arange(LANES32)) & 1 == 1
        compressed, overwritten = np.full((2, LANES32), -1, np.int32)
        compress_and_overwrite(items, flags, compressed, overwritten)
        assert_array_equal(compressed[: is_chosen.sum()], items[is_chosen])
        assert set(compressed) <= {0, *items}
        assert_array_equal(overwritten, np.where(is_chosen, items, -1))
