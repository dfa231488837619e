"""What loops need in LLVM's own terms, where the compiler's loop or branch would be overhead."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 16


@intrinsic  # type: ignore[untyped-decorator]
def add_vector(typing: Any, sums: Any, slot: Any, terms: Any, place: Any) -> Any:
    """sums[slot : slot + WIDTH] += terms[place : place + WIDTH], for whole numbers, unchecked."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def load(array_type: Any, array: Any, index: Any) -> tuple[Any, Any]:
            first = builder.gep(
                context.make_array(array_type)(context, builder, array).data, [index]
            )
            kind = ir.VectorType(context.get_data_type(array_type.dtype), WIDTH)
            address = builder.bitcast(first, kind.as_pointer())
            return address, builder.load(address, typ=kind, align=4)

        (address, old), (_, new) = load(sums, *given[:2]), load(terms, *given[2:])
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
