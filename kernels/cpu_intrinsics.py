"""Two things that LLVM can do on any processor, and that Numba has no words for."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)
VECTOR_WORDS = 8


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of bounds does nothing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, second_level, data = _WORD(0), _WORD(2), _WORD(1)
        builder.call(function, [address, read, second_level, data])

    return types.void(array, index), generate


@intrinsic
def store_rgb(typing: Any, words: Any, first: Any, out: Any, at: Any) -> Any:
    """Write `VECTOR_WORDS` words, from `words[first]` on, to `out[at]` as three bytes each."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        wide, narrow = (
            ir.VectorType(_BYTE, 4 * VECTOR_WORDS),
            ir.VectorType(_BYTE, 3 * VECTOR_WORDS),
        )
        source = builder.bitcast(_address(context, builder, words, *values[:2]), wide.as_pointer())
        target = builder.bitcast(_address(context, builder, out, *values[2:]), narrow.as_pointer())
        kept = ir.VectorType(_WORD, 3 * VECTOR_WORDS)(
            [i for i in range(4 * VECTOR_WORDS) if i % 4 < 3]
        )
        loaded = builder.load(source, align=1)
        builder.store(builder.shuffle_vector(loaded, loaded, kept), target, align=1)

    return types.void(words, first, out, at), generate
