"""A vector of 32-bit whole numbers as one value in compiled loops, with the usual operators.

A comparison gives −1 in the lanes where it holds and 0 elsewhere, and a plain number stands for
itself in every lane. LLVM splits a vector into what the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from simulator.vectors import WIDTH, vector_at

TILE = 4 * WIDTH  # lanes of a wide value, whose vectors need not wait on each other's results


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


def _vector(width: int) -> Any:
    return ir.VectorType(ir.IntType(32), width)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _vector(kind.width))


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, _Lanes):
        return value
    number, zeros = context.cast(builder, value, kind, types.int32), _vector(width)(None)
    one = builder.insert_element(zeros, number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, zeros)


def _define(operation: Any, emit: Any) -> None:
    @type_callable(operation)  # type: ignore[untyped-decorator]
    def typed(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Lanes) else None

    @lower_builtin(operation, _Lanes, _Lanes)  # type: ignore[untyped-decorator]
    @lower_builtin(operation, _Lanes, types.Integer)  # type: ignore[untyped-decorator]
    def lowered(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        left, right = signature.args
        return emit(builder, given[0], _spread(context, builder, given[1], right, left.width))


def _comparison(sign: str) -> Any:
    return lambda builder, a, b: builder.sext(builder.icmp_signed(sign, a, b), a.type)


def _choice(sign: str) -> Any:
    return lambda builder, a, b: builder.select(builder.icmp_signed(sign, a, b), a, b)


def at_most(values: Any, limit: Any) -> Any:
    """The smaller of the two in each lane. Only compiled loops can call it."""


def at_least(values: Any, limit: Any) -> Any:
    """The larger of the two in each lane. Only compiled loops can call it."""


def equal(values: Any, others: Any) -> Any:
    """The comparison for which Numba keeps `==` to itself. Only compiled loops can call it."""


for _operation, _emit in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
    operator.gt: _comparison(">"),
    operator.le: _comparison("<="),
    equal: _comparison("=="),
    at_most: _choice("<"),
    at_least: _choice(">"),
}.items():
    _define(_operation, _emit)


def _loader(width: int) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def load(typing: Any, array: Any, first: Any) -> Any:
        """array[first : first + width], unchecked, of signed numbers with at most 32 bits."""

        def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            address, kind = vector_at(context, builder, signature.args, given, width)
            found = builder.load(address, typ=kind, align=1)
            return found if kind == _vector(width) else builder.sext(found, _vector(width))

        return _Lanes(width)(array, first), build

    return load


load, load_tile = _loader(WIDTH), _loader(TILE)


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, first: Any, values: Any) -> Any:
    """array[first:] starts with these lanes, or with WIDTH times a number, unchecked."""
    width = values.width if isinstance(values, _Lanes) else WIDTH

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address, kind = vector_at(context, builder, signature.args, given, width)
        new = _spread(context, builder, given[2], values, width)
        builder.store(new if kind == new.type else builder.trunc(new, kind), address, align=1)

    return types.void(array, first, values), build


@intrinsic  # type: ignore[untyped-decorator]
def bits_of(typing: Any, values: Any) -> Any:
    """A number whose bit k is set if lane k is not 0."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        nonzero = builder.icmp_signed("!=", given[0], given[0].type(None))
        return builder.zext(builder.bitcast(nonzero, ir.IntType(values.width)), ir.IntType(64))

    return types.int64(values), build


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.ctpop(given[0])


@intrinsic  # type: ignore[untyped-decorator]
def quotient(typing: Any, values: Any, divisors: Any) -> Any:
    """Rounded towards zero. Processors divide only floats in lanes, and doubles are exact here."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        doubles = ir.VectorType(ir.DoubleType(), values.width)
        found = builder.fdiv(*(builder.sitofp(each, doubles) for each in given))
        return builder.fptosi(found, given[0].type)

    return values(values, divisors), build


@intrinsic  # type: ignore[untyped-decorator]
def total(typing: Any, values: Any) -> Any:
    """The sum of all lanes."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        wide = builder.sext(given[0], ir.VectorType(ir.IntType(64), values.width))
        kind, name = (
            ir.FunctionType(ir.IntType(64), [wide.type]),
            f"llvm.vector.reduce.add.v{wide.type.count}i64",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [wide])

    return types.int64(values), build
