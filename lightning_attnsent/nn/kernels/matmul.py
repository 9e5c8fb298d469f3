"""Small matrix products on one thread, from a tile that lives in vector registers.

A recurrent step multiplies a few rows by the same weights thousands of times. BLAS would lay the
weights out anew for each call; here they are copied once, into a `matrix` that fits the tile.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lightning_attnsent.nn.kernels.runtime import LINE, Floats, config, inner


def _has_avx512() -> bool:
    if config.CPU_FEATURES is None:  # NUMBA_CPU_NAME=generic makes it "", which means no features
        return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get("avx512f"))
    return "+avx512f" in config.CPU_FEATURES


# 6 by COLUMNS sums fill 24 of the 32 registers of AVX-512 or NEON, and 12 of the 16 of AVX2.
COLUMNS = 64 if _has_avx512() else 16
_BLOCK = 144  # rows, and terms of each sum, that are taken at once and so stay in the cache


@inner
def matrix(rows: int, columns: int) -> Floats:
    """Uninitialised work space. Each row starts a cache line, and has room for whole tiles and a
    spare line, which keeps the rows from competing for the same cache sets."""
    width = columns + -columns % COLUMNS + LINE
    space = np.empty(rows * width + LINE, np.float32)
    start = -(np.int64(space.ctypes.data) // 4) % LINE
    return space[start : start + rows * width].reshape(rows, width)


@inner
def zeros(rows: int, columns: int) -> Floats:
    result = matrix(rows, columns)
    for i in range(rows):
        for j in range(result.shape[1]):
            result[i, j] = 0
    return result


@intrinsic(prefer_literal=True)
def _tile(
    _: Any, height: Any, out: Any, left: Any, right: Any, row: Any, column: Any, add: Any
) -> Any:
    """`multiply` for `height` rows and COLUMNS columns of `out`, from (row, column) on."""
    if not isinstance(height, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, out_array, left_array, right_array, top, first, adding = arguments
        vector = ir.VectorType(ir.FloatType(), COLUMNS)
        lanes = ir.VectorType(cgutils.int32_t, COLUMNS)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{COLUMNS}f32"
        )

        def at(kind: Any, value: Any, *index: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def wide(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        rows = [builder.add(top, top.type(i)) for i in range(height.literal_value)]
        targets = [wide(at(out, out_array, i, first)) for i in rows]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        shape = context.make_array(left)(context, builder, left_array).shape
        with cgutils.for_range(builder, builder.extract_value(shape, 1)) as loop:
            weights = builder.load(wide(at(right, right_array, loop.index, first)), align=4)
            for i, total in zip(rows, sums, strict=True):
                scalar = builder.load(at(left, left_array, i, loop.index))
                alone = builder.insert_element(vector(None), scalar, cgutils.int32_t(0))
                spread = builder.shuffle_vector(alone, alone, lanes(None))
                builder.store(
                    builder.call(multiply_add, [spread, weights, builder.load(total)]), total
                )
        with builder.if_then(adding):
            for target, total in zip(targets, sums, strict=True):
                builder.store(
                    builder.fadd(builder.load(total), builder.load(target, align=4)), total
                )
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(height, out, left, right, types.intp, types.intp, types.boolean), emit


@inner
def multiply(out: Floats, left: Floats, right: Floats, add: bool) -> None:
    """Set the first rows of `out` to left @ right, or `add` to them. `out` and `right` come from
    `matrix`, and are equally wide. `left` is a slice of columns, as Numba would compile this
    again for a contiguous array."""
    tile: Any = _tile
    for top in range(0, len(left), _BLOCK):
        end = min(top + _BLOCK, len(left))
        for term in range(0, left.shape[1], _BLOCK):
            a, b, adding = left[:, term : term + _BLOCK], right[term:], add or term > 0
            for column in range(0, right.shape[1] - LINE, COLUMNS):
                row = top
                while row < end:
                    if end - row >= 6 and end - row != 8:  # two tiles of 4 beat 6 and 2
                        tile(6, out, a, b, row, column, adding)
                        row += 6
                    elif end - row >= 4:
                        tile(4, out, a, b, row, column, adding)
                        row += 4
                    elif end - row >= 2:
                        tile(2, out, a, b, row, column, adding)
                        row += 2
                    else:
                        tile(1, out, a, b, row, column, adding)
                        row += 1
