"""Operations on single numbers that Numba has no safe spelling for."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from hornbook._runtime.simd import operation


@intrinsic
def scrambled(_: Any, number: Any) -> Any:
    """Return 62 bits that look unrelated to an integer, for hash tables and cheap draws.

    Numba tells LLVM that signed products never overflow, so a hash written with them can
    compile to anything. These wrap.
    """

    def emit(_: Any, builder: Any, bits: Any) -> Any:
        word = bits.type
        for shift in (32, 29):
            bits = builder.xor(bits, builder.lshr(bits, word(shift)))
            bits = builder.add(builder.mul(bits, word(6364136223846793005)), word(1 << 40))
        return builder.lshr(builder.xor(bits, builder.lshr(bits, word(32))), word(2))

    return operation(types.int64(types.int64), emit)


@intrinsic
def pick(_: Any, condition: Any, if_true: Any, otherwise: Any) -> Any:
    """Choose between two scalars without a branch, for a choice that the CPU cannot foresee."""

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        choice = builder.select(*values)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return operation(if_true(types.boolean, if_true, if_true), emit)
