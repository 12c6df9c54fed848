"""What keeps a fit to a memory-mapped file within bounded private memory."""

import math
import mmap
import tempfile
from contextlib import suppress

import numpy as np

from hornbook._runtime.arrays import Array, Indices

MOST_BYTES = 1 << 27
"""The most that a fit holds for the rows of a mapped file."""


def spare_bytes(array: object) -> float:
    """Return how much may be held for an array's rows: any amount, unless it is mapped."""
    if isinstance(array, np.ndarray):
        return spare_bytes(array.base)
    if isinstance(array, memoryview):
        return spare_bytes(array.obj)
    return MOST_BYTES if isinstance(array, mmap.mmap) else math.inf


def room_for_labels(X: Array) -> Indices:
    """Return room for a label a row: for a long mapped X, in a nameless file if one can be had."""
    if 4 * len(X) > spare_bytes(X):
        with suppress(OSError), tempfile.TemporaryFile() as file:
            # Writing the file out makes a full disk an error now, instead of a signal later.
            for start in range(0, len(X), 1 << 20):
                file.write(bytes(4 * min(1 << 20, len(X) - start)))
            file.flush()
            # Not a `np.memmap`: joblib would send its workers the file's name instead of the rows.
            return np.frombuffer(mmap.mmap(file.fileno(), 0), np.int32)
    return np.empty(len(X), np.int32)
