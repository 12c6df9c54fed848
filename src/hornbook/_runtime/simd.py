"""Portable SIMD values for kernels.

A value holds as many lanes as fit one register of the CPU that Numba compiles for: see
`lanes`. Values of one dtype combine with ``+ - * /``, and compare with
``< <= > >= == !=`` into masks, which combine with ``& |``. Loads and stores take a flat
offset into a contiguous array, and need a whole register's worth of items there. They
are checked when NUMBA_BOUNDSCHECK is set.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike


def _register_bytes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    enabled = features.split(",")
    return 64 if "+avx512f" in enabled else 32 if "+avx2" in enabled else 16


REGISTER_BYTES = _register_bytes()


def lanes(dtype: DTypeLike) -> int:
    """Return how many items of `dtype` one value holds."""
    return REGISTER_BYTES // np.dtype(dtype).itemsize


LANES32 = lanes(np.float32)
LANES64 = lanes(np.float64)


class Lanes(types.Type):
    """The Numba type of a SIMD value; a mask when `dtype` is boolean."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = types.unliteral(dtype)
        self.count = count or 8 * REGISTER_BYTES // self.dtype.bitwidth
        self.is_float = isinstance(self.dtype, types.Float)
        super().__init__(f"Lanes({self.dtype}, {self.count})")

    @property
    def suffix(self) -> str:
        """How the name of an LLVM intrinsic says that it takes this type."""
        return f"v{self.count}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value: Lanes) -> None:
        item = manager.lookup(value.dtype).get_value_type()
        super().__init__(manager, value, ir.VectorType(item, value.count))


def _compare(builder: Any, kind: Lanes, symbol: str, left: Any, right: Any) -> Any:
    if kind.is_float:
        # As in Python, NaN is unequal to everything and otherwise compares false.
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
    return compare(symbol, left, right)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result(left, right):  # type: ignore[no-untyped-def]  # Numba binds by signature.
        if isinstance(left, Lanes) and left == right:
            return Lanes(types.boolean, left.count) if gives_mask else left
        return None

    type_callable(function)(lambda context: result)
    lower_builtin(function, Lanes, Lanes)(
        lambda context, builder, signature, values: emit(builder, signature.args[0], *values)
    )


def _define_arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, kind: Lanes, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if kind.is_float else on_integers)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, kind: Lanes, left: Any, right: Any) -> Any:
        return _compare(builder, kind, symbol, left, right)

    _define_operator(getattr(operator, name), emit, gives_mask=True)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "sdiv")
_define_arithmetic("and", "and_", "and_")
_define_arithmetic("or", "or_", "or_")
_define_arithmetic("lshift", "shl", "shl")
_define_arithmetic("rshift", "ashr", "ashr")
_define_comparison("lt", "<")
_define_comparison("le", "<=")
_define_comparison("gt", ">")
_define_comparison("ge", ">=")
_define_comparison("eq", "==")
_define_comparison("ne", "!=")


def operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Return an intrinsic's result, from `emit(context, builder, *values)`."""
    return signature, lambda context, builder, _, values: emit(context, builder, *values)


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, kind: Lanes) -> Any:
    """Emit a pointer to the `kind.count` items of `array` that start at `at`."""
    fields = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        for index in (at, builder.add(at, at.type(kind.count - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    pointer = builder.gep(fields.data, [at])
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


def load_item(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    """Emit a load of the one item of `array` at the flat offset `at`."""
    pointer = address(context, builder, array_type, array, at, Lanes(array_type.dtype, 1))
    return builder.load(builder.bitcast(pointer, pointer.type.pointee.element.as_pointer()))


def shuffled(builder: Any, left: Any, right: Any, picks: Iterable[int]) -> Any:
    """Emit the lanes `picks` of `left` followed by `right`."""
    picks = list(picks)
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(picks))(picks))


def joined(builder: Any, parts: list[Any]) -> Any:
    """Emit the lanes of all `parts`, a power of two of them, as one value."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffled(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def masked_load(builder: Any, pointer: Any, count: Any, kind: Lanes) -> Any:
    """Emit a load of the first `count` lanes, with zeros in the rest."""
    vector = pointer.type.pointee
    limit = repeated(builder, count, kind.count)
    mask = builder.icmp_signed("<", limit.type(list(range(kind.count))), limit)
    name = f"llvm.masked.load.{kind.suffix}.p0"
    return call_llvm(builder, name, vector, pointer, ir.IntType(32)(1), mask, vector(None))


def repeated(builder: Any, item: Any, count: int) -> Any:
    """Emit `count` lanes that all hold `item`."""
    alone = ir.VectorType(item.type, 1)(ir.Undefined)
    alone = builder.insert_element(alone, item, ir.IntType(32)(0))
    return builder.shuffle_vector(alone, alone, ir.VectorType(ir.IntType(32), count)(None))


def loading(array: Any, kind: Lanes) -> Any:
    """Return the intrinsic's result that loads a `kind` from a contiguous array."""

    def emit(context: Any, builder: Any, data: Any, offset: Any) -> Any:
        return builder.load(address(context, builder, array, data, offset, kind), align=1)

    return operation(kind(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the items of a contiguous array from the flat offset `at` on."""
    return loading(array, Lanes(array.dtype))


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write `value` into a contiguous array from the flat offset `at` on."""

    def emit(context: Any, builder: Any, data: Any, offset: Any, items: Any) -> None:
        builder.store(items, address(context, builder, array, data, offset, value), align=1)

    fits = array.layout == "C" and array.mutable and array.dtype == value.dtype
    return operation(types.void(array, types.intp, value), emit) if fits else None


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane."""
    kind = Lanes(scalar)
    return operation(kind(kind.dtype), lambda _, builder, item: repeated(builder, item, kind.count))


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    """Return one lane."""
    return operation(
        value.dtype(value, types.intp), lambda _, builder, *values: builder.extract_element(*values)
    )


def _float_function(name: str, kind: Lanes, n_arguments: int) -> Any:
    full_name = f"llvm.{name}.{kind.suffix}"
    return operation(
        kind(*[kind] * n_arguments),
        lambda _, builder, *values: call_llvm(builder, full_name, values[0].type, *values),
    )


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, rounded once where the CPU can and twice elsewhere."""
    return _float_function("fmuladd", left, 3)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """Return each lane's square root."""
    return _float_function("sqrt", value, 1)


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    """Return each lane's magnitude."""
    return _float_function("fabs", value, 1)


def _choice(kind: Lanes, symbol: str) -> Any:
    def emit(_: Any, builder: Any, left: Any, right: Any) -> Any:
        return builder.select(_compare(builder, kind, symbol, left, right), left, right)

    return operation(kind(kind, kind), emit)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller of each pair of lanes; `right` if either is NaN."""
    return _choice(left, "<")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of each pair of lanes; `right` if either is NaN."""
    return _choice(left, ">")


@intrinsic
def where(_: Any, mask: Any, if_set: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""
    return operation(
        if_set(mask, if_set, if_set), lambda _, builder, *values: builder.select(*values)
    )


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer whose lowest bit is lane 0; zero if no lane is set."""

    def emit(_: Any, builder: Any, flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(mask.count)), ir.IntType(64))

    return operation(types.int64(mask), emit)


@intrinsic
def lowest_bit(_: Any, flags: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero integer."""
    return operation(
        types.int64(types.int64), lambda _, builder, value: builder.cttz(value, cgutils.true_bit)
    )


@intrinsic
def count_bits(_: Any, flags: Any) -> Any:
    """Return how many bits of an integer are set."""
    return operation(types.int64(types.int64), lambda _, builder, value: builder.ctpop(value))


def _fold(kind: Lanes, combine: Callable[..., Any]) -> Any:
    """Combine the halves until one lane is left: a fixed order, so a fixed rounding."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        width = kind.count
        while width := width // 2:
            halves = [shuffled(builder, value, value, range(at, at + width)) for at in (0, width)]
            value = combine(context, builder, None, halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return operation(kind.dtype(kind), emit)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    name = "fadd" if value.is_float else "add"
    return _fold(value, lambda _, builder, __, halves: getattr(builder, name)(*halves))


@intrinsic
def least(_: Any, value: Any) -> Any:
    """Return the smallest lane."""
    return _fold(value, _choice(value, "<")[1])


@intrinsic
def greatest(_: Any, value: Any) -> Any:
    """Return the largest lane."""
    return _fold(value, _choice(value, ">")[1])
