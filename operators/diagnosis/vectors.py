"""Vectors of complex numbers for kernels, which stay in the processor's registers.

numba makes vector instructions only of plain loops over reals. These vectors have `+`, `-` and `*`, and the
right side may be a single number. Positions count items of a contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

LANES = 8  # numbers in a vector. A processor with narrow registers uses several for each.
_FUSED = ("contract",)


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` takes the arguments' types, and gives a signature and the function that builds the code."""
    return extending.intrinsic(define)


class _Vector(types.Type):
    """Real and imaginary parts take turns, as they do in an array."""

    def __init__(self, dtype: types.Complex) -> None:
        self.dtype = dtype
        self.layout = ir.VectorType(ir.FloatType() if dtype.bitwidth == 64 else ir.DoubleType(), 2 * LANES)
        super().__init__(f"vector({dtype})")


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.layout)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *given), align=4)

    return _Vector(array.dtype)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _pointer(context, builder, array, *given[:2]), align=4)

    return types.none(array, types.intp, _Vector(array.dtype)), build


@intrinsic
def times_i(_: Any, vector: Any, real: Any) -> Any:
    """The product with i times a real number, which is quicker than that with any complex one."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _times_i(builder, given[0], _repeated(builder, vector, given[1]))

    return vector(vector, vector.dtype.underlying_float), build


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """The columns of a tuple of LANES vectors."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        rows = [builder.extract_value(given[0], row) for row in range(LANES)]
        in_turns = [2 * (j // 2 + j % 2 * LANES) + part for j in range(2 * LANES) for part in (0, 1)]
        for _ in range(LANES.bit_length() - 1):
            rows = [
                _shuffle(builder, rows[row], half, rows[row + LANES // 2])
                for row in range(LANES // 2)
                for half in (in_turns[: 2 * LANES], in_turns[2 * LANES :])
            ]
        return context.make_tuple(builder, square, rows)

    return square(square), build


@extending.type_callable(operator.add)
@extending.type_callable(operator.sub)
@extending.type_callable(operator.mul)
def _result_type(_: Any) -> Any:
    return lambda left, right: left if isinstance(left, _Vector) else None


@extending.lower_builtin(operator.add, _Vector, _Vector)
def _add(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fadd(*given, flags=_FUSED)


@extending.lower_builtin(operator.sub, _Vector, _Vector)
def _subtract(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fsub(*given, flags=_FUSED)


@extending.lower_builtin(operator.mul, _Vector, types.Float)
def _scale(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    vector, real = signature.args
    factor = context.cast(builder, given[1], real, vector.dtype.underlying_float)
    return builder.fmul(given[0], _repeated(builder, vector, factor), flags=_FUSED)


@extending.lower_builtin(operator.mul, _Vector, _Vector)
@extending.lower_builtin(operator.mul, _Vector, types.Complex)
def _multiply(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    (vector, kind), (left, right) = signature.args, given
    if kind == vector:
        re, im = (_shuffle(builder, right, [j // 2 * 2 + part for j in range(2 * LANES)]) for part in (0, 1))
    else:
        re, im = (_repeated(builder, vector, builder.extract_value(right, part)) for part in (0, 1))
    return builder.fadd(builder.fmul(left, re, flags=_FUSED), _times_i(builder, left, im), flags=_FUSED)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    item = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(item, _Vector(kind.dtype).layout.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int], following: Any = None) -> Any:
    return builder.shuffle_vector(
        vector, following or vector, ir.VectorType(ir.IntType(32), len(order))(order)
    )


def _repeated(builder: Any, vector: _Vector, real: Any) -> Any:
    first = builder.insert_element(vector.layout(None), real, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * 2 * LANES)


def _times_i(builder: Any, vector: Any, reals: Any) -> Any:
    signed = builder.fmul(reals, vector.type([-1.0, 1.0] * LANES))
    return builder.fmul(_shuffle(builder, vector, [j ^ 1 for j in range(2 * LANES)]), signed, flags=_FUSED)
