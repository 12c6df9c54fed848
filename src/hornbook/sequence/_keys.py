"""Pairs of indices packed into single integers, which NumPy sorts and searches quickly."""

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask

# Up to this many, the steps of packing cost more than a slower sort does.
_FEW = 500


def keys(major: Indices, minor: Indices) -> Indices:
    """Pack pairs into integers that sort as the pairs do. A minor of -1 matches no other."""
    return (major.astype(np.int64) << 32) + minor


def unpacked(packed: Indices) -> tuple[Indices, Indices]:
    """Undo `keys`."""
    return packed >> 32, packed & 0xFFFFFFFF


def find(sorted_keys: Indices, wanted: Indices) -> tuple[Indices, Mask]:
    """Return where each wanted key is, and whether it is there at all."""
    places = np.minimum(np.searchsorted(sorted_keys, wanted), len(sorted_keys) - 1)
    return places, sorted_keys[places] == wanted


def grouped(items: Indices, groups: Indices) -> Array:
    """Return the items in order of their groups, and in their present order within each."""
    if len(items) < _FEW:
        return items[groups.argsort(kind="stable")]
    return items[unpacked(np.sort(keys(groups, np.arange(len(items)))))[1]]


def group_starts(groups: Indices, n_groups: int) -> Indices:
    """Return where each group starts once they are in order, and where the last one ends."""
    return np.bincount(groups + 1, minlength=n_groups + 1).cumsum()
