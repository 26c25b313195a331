"""The machine operations of the tokenizer that Numba has no function for. LLVM compiles them for any processor."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types

BLOCK_BYTES = 64

_WORD, _DOUBLE_WORD, _BLOCK = ir.IntType(64), ir.IntType(128), ir.VectorType(ir.IntType(8), BLOCK_BYTES)

# A kernel calls an intrinsic without `typing_context`, which Numba's annotations do not express.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


def _emit_load(value_type: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Load an unaligned `value_type` from the byte array `arguments[0]` at the offset `arguments[1]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), value_type.as_pointer()), align=1)


@intrinsic
def load_word(typing_context: Any, text: Any, offset: Any) -> Any:
    """Return the eight bytes of `text` at `offset` as an integer."""
    return types.uint64(text, types.int64), partial(_emit_load, _WORD)


@intrinsic
def match_byte(typing_context: Any, text: Any, offset: Any, value: Any) -> Any:
    """Return an integer whose bit i is set if `text[offset + i]` is `value`, for BLOCK_BYTES bytes."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_lane = builder.insert_element(_BLOCK(None), arguments[2], _WORD(0))
        values = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), BLOCK_BYTES)(None))
        block = _emit_load(_BLOCK, context, builder, signature, arguments)
        return builder.bitcast(builder.icmp_unsigned("==", block, values), _WORD)

    return types.uint64(text, types.int64, types.uint8), emit_code


@intrinsic
def count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.cttz(words[0], ir.IntType(1)(0))


@intrinsic
def multiply_folded(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the XOR of the two halves of the 128-bit product."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(factor, _DOUBLE_WORD) for factor in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, _DOUBLE_WORD(64))), _WORD)

    return types.uint64(types.uint64, types.uint64), emit_code
