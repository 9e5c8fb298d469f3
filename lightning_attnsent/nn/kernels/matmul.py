"""Small matrix products and transposes on one thread, from tiles that live in vector registers.

A recurrent step multiplies a few rows by the same weights thousands of times. BLAS would lay the
weights out anew for each call; here they are copied once, into a `matrix` that fits the tile.
"""

from functools import partial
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
_SQUARE = 16 if _has_avx512() else 8  # floats in a vector register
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


def _address(context: Any, builder: Any, kind: Any, value: Any, *index: Any) -> Any:
    """Emit the code that finds an item of the array `value`, whose Numba type is `kind`."""
    array = context.make_array(kind)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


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

        at = partial(_address, context, builder)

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


@intrinsic
def _transpose_square(_: Any, target: Any, source: Any, row: Any, column: Any) -> Any:
    """Copy the square at (row, column) of `source`, transposed, to (column, row) of `target`.
    In vector registers this is several times as fast as a loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_array, source_array, top, first = arguments
        vector, n = ir.VectorType(ir.FloatType(), _SQUARE), _SQUARE

        def line(kind: Any, value: Any, i: Any, below: int, j: Any) -> Any:
            pointer = _address(context, builder, kind, value, builder.add(i, i.type(below)), j)
            return builder.bitcast(pointer, vector.as_pointer())

        def interleave(a: Any, b: Any, start: int) -> Any:
            lanes = [start + k // 2 + k % 2 * n for k in range(n)]
            return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, n)(lanes))

        lines = [builder.load(line(source, source_array, top, k, first), align=4) for k in range(n)]
        for _ in range(n.bit_length() - 1):  # log2(n) perfect shuffles transpose a square
            lines = [
                interleave(lines[k // 2], lines[(k + n) // 2], k % 2 * n // 2) for k in range(n)
            ]
        for k, values in enumerate(lines):
            builder.store(values, line(target, target_array, first, k, top), align=4)

    return types.void(target, source, types.intp, types.intp), emit


@inner
def transpose(target: Floats, source: Floats, rows: int, columns: int) -> None:
    """Write the first `rows` and `columns` of `source` into `target`, transposed."""
    square: Any = _transpose_square
    whole_rows, whole_columns = rows - rows % _SQUARE, columns - columns % _SQUARE
    for j in range(0, whole_columns, _SQUARE):
        for i in range(0, whole_rows, _SQUARE):
            square(target, source, i, j)
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            target[j, i] = source[i, j]
