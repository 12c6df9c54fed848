"""Numba's disk cache, made safe to trust and quick to read.

It notices an edit to a kernel's own file, but not to a helper or a constant in another. So
each kernel's files are named after a hash of every source that a kernel can reach, and an edit
to any of them leaves the old files unused.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Layers above the learners. The import contracts keep kernels out of them.
_LAYERS_WITHOUT_KERNELS = {"cli", "report", "plots", "analysis", "modelfile", "tables"}


def cache_on_disk(kernel: Any) -> None:
    """Keep a kernel's compiled code for later processes, if Numba finds a writable folder."""
    kernel.py_func.__qualname__ += f"_{_sources_hash()}"
    # Before a mere load, Numba would search every installed package for extensions, and import
    # them. No kernel uses one, and the compiler makes that search too.
    kernel._compilation_chain_init_hook = lambda: None
    with suppress(RuntimeError):
        kernel._cache = _KernelCache(kernel.py_func)


@cache
def _sources_hash() -> str:
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(numba.__version__.encode())
    for folder, subfolders, names in os.walk(package):
        skipped = _LAYERS_WITHOUT_KERNELS if folder == str(package) else set()
        subfolders[:] = sorted(set(subfolders) - skipped - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py"):
                digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()[:12]


class _KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedEntries(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which takes far longer than the load.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _CheckedEntries:
    """A kernel's cache files, each of which says what signature and CPU it is for.

    Numba numbers the files as it saves them. Two processes that save different signatures at
    once can take the same number, and one would then run the other's code on its own arguments.
    """

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def save(self, key: Any, code: Any) -> None:
        self.files.save(key, (key, code))

    def load(self, key: Any) -> Any:
        saved_key, code = self.files.load(key) or (None, None)
        return code if saved_key == key else None
