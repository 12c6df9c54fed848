"""A hint to the compiler, for a helper with a loop that one kernel calls in many places."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from hornbook._runtime.simd import operation


@intrinsic
def never_inline(_: Any) -> Any:
    """Keep the calling function whole, so that it is optimised once and not at every call."""

    def emit(_: Any, builder: Any) -> None:
        builder.function.attributes.add("noinline")

    return operation(types.void(), emit)
