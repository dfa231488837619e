"""What loops need in LLVM's own terms, where the compiler's loop or branch would be overhead."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 16


def vector_at(
    context: Any, builder: Any, kinds: Any, given: Any, width: int = WIDTH
) -> tuple[Any, Any]:
    """A vector's address and type. `kinds` and `given` start with an array and an index."""
    data = context.make_array(kinds[0])(context, builder, given[0]).data
    first = builder.gep(data, [context.cast(builder, given[1], kinds[1], types.intp)])
    kind = ir.VectorType(context.get_data_type(kinds[0].dtype), width)
    return builder.bitcast(first, kind.as_pointer()), kind


@intrinsic  # type: ignore[untyped-decorator]
def add_vector(typing: Any, sums: Any, slot: Any, terms: Any, place: Any) -> Any:
    """sums[slot : slot + WIDTH] += terms[place : place + WIDTH], for whole numbers, unchecked."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address, kind = vector_at(context, builder, signature.args, given)
        source, other = vector_at(context, builder, signature.args[2:], given[2:])
        old = builder.load(address, typ=kind, align=4)
        new = builder.load(source, typ=other, align=4)
        if sums.dtype != terms.dtype:
            widens = sums.dtype.bitwidth > terms.dtype.bitwidth
            new = (builder.sext if widens else builder.trunc)(new, old.type)
        builder.store(builder.add(old, new), address, align=4)

    return types.void(sums, types.int64, terms, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def entry(typing: Any, values: Any, index: Any) -> Any:
    """`values[index]` of a contiguous array, or `values` itself if that is one number for all."""
    listed = isinstance(values, types.Array)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if not listed:
            return given[0]
        data = context.make_array(values)(context, builder, given[0]).data
        return builder.load(builder.gep(data, [given[1]]))

    return (values.dtype if listed else values)(values, index), build
