"""The one jit decorator."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast, overload

import numba
from numba.extending import overload as compiled_overload
from numba.extending import register_jitable

from hornbook._runtime.cache import cache_on_disk
from hornbook._runtime.pipelines import HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])


def _options(sums: bool) -> dict[str, Any]:
    # A flag left unstated would be inherited from whichever caller compiles first.
    fastmath = {"reassoc", "contract"} if sums else False
    return {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}


def _helper_options(sums: bool, inline: bool) -> dict[str, Any]:
    return {"forceinline": inline, "pipeline_class": HelperCompiler, **_options(sums)}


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


@contextmanager
def _interrupts_held() -> Iterator[None]:
    # Raised inside one of LLVM's callbacks, a KeyboardInterrupt is lost or crashes the process.
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def _call_in_large_frame(function: Callable[..., Any], *arguments: Any) -> Any:
    """Make CPython take one large piece of memory for all the frames of a call.

    It otherwise maps and unmaps a piece whenever the stack crosses a multiple of 16 kB, which
    the compiler's deep calls do tens of thousands of times.
    """
    return function(*arguments)


_call_in_large_frame.__code__ = _call_in_large_frame.__code__.replace(co_stacksize=1 << 16)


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
        return register_jitable(**_helper_options(sums, inline))(function)
    options = {"nogil": True, "_nrt": allocates, **_options(sums)}
    kernel = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    cache_on_disk(kernel)
    compile_quickly = _without_collections()(partial(_call_in_large_frame, kernel.compile))
    kernel.compile = _interrupts_held()(compile_quickly)
    return kernel


def method(name: str) -> Callable[..., Any]:
    """Return a helper that calls the method `name` of its first argument, a NamedTuple.

    This is how one kernel serves several metrics or criteria. The choice is made from the
    argument's type while compiling, so it is free at run time and, unlike a function
    argument, it hits the cache. The methods are plain functions, and are inlined.
    """

    def call(variant: Any, *arguments: Any) -> Any:
        return getattr(variant, name)(*arguments)

    @compiled_overload(call, jit_options=_helper_options(sums=False, inline=True), strict=False)
    def choose(variant: Any, *arguments: Any) -> Callable[..., Any]:
        return cast(Callable[..., Any], getattr(variant.instance_class, name))

    return call
