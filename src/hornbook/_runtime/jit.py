"""The one jit decorator.

Numba's disk cache notices an edit to a kernel's own file, but not to a helper or a
constant in another. So each kernel's cache entry is named after a hash of every source
file that a kernel can reach, and an edit to any of them leaves the old entries unused.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.extending import overload as compiled_overload
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Layers above the learners. The import contracts keep kernels out of them.
_LAYERS_WITHOUT_KERNELS = {"cli", "report", "plots", "analysis", "modelfile", "tables"}


@cache
def _sources_hash() -> str:
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] not in _LAYERS_WITHOUT_KERNELS:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _options(sums: bool) -> dict[str, Any]:
    # A flag left unstated would be inherited from whichever caller compiles first.
    return {"fastmath": {"reassoc", "contract"} if sums else False, "error_model": "numpy"}


@contextmanager
def _without_collections() -> Iterator[None]:
    # The compiler makes so many objects that searching them for garbage takes a sixth of its time.
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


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


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(
    *, sums: bool = ..., helper: bool = ..., inline: bool = ..., allocates: bool = ...
) -> Callable[[Function], Function]: ...
def jit(
    function: Any = None,
    /,
    *,
    sums: bool = False,
    helper: bool = False,
    inline: bool = False,
    allocates: bool = True,
) -> Any:
    """Compile a kernel at its first call, free of the GIL and cached on disk if possible.

    Parameters
    ----------
    sums : bool
        Let the compiler reorder and fuse floating-point arithmetic, which vectorises sums.
    helper : bool
        Only other kernels call it, so it needs no Python wrapper and compiles sooner.
        Called from Python, it runs as plain Python.
    inline : bool
        A helper that is always inlined.
    allocates : bool
        False for a kernel that makes and returns no arrays. It and its helpers then skip the
        atomic reference counts on slices and tuples, and compile sooner.
    """
    if function is None:
        return partial(jit, sums=sums, helper=helper, inline=inline, allocates=allocates)
    if helper or inline:
        return register_jitable(forceinline=inline, **_options(sums))(function)
    function.__qualname__ += f"_{_sources_hash()}"
    compiler = partial(
        numba.njit, nogil=True, no_cfunc_wrapper=True, _nrt=allocates, **_options(sums)
    )
    try:
        kernel = compiler(cache=True)(function)
        kernel._cache._cache_file = _CheckedEntries(kernel._cache._cache_file)
    except RuntimeError:  # Numba found no writable folder.
        kernel = compiler(cache=False)(function)
    kernel.compile = _without_collections()(kernel.compile)
    return kernel


def method(name: str) -> Callable[..., Any]:
    """Return a helper that calls the method `name` of its first argument, a NamedTuple.

    This is how one kernel serves several metrics or criteria. The choice is made from the
    argument's type while compiling, so it is free at run time and, unlike a function
    argument, it hits the cache. The methods are plain functions, and are inlined.
    """

    def call(variant: Any, *arguments: Any) -> Any:
        return getattr(variant, name)(*arguments)

    options = {"forceinline": True, **_options(sums=False)}

    @compiled_overload(call, jit_options=options, strict=False)
    def choose(variant: Any, *arguments: Any) -> Callable[..., Any]:
        return cast(Callable[..., Any], getattr(variant.instance_class, name))

    return call
