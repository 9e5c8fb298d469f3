"""Small matrix products on one thread, from a tile that lives in vector registers.

A recurrent step multiplies a few rows by the same weights thousands of times. BLAS would lay the
weights out anew for each call; here they are cut into panels once.
"""

from typing import Any

import torch.nn.functional as F
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from torch import Tensor

from lightning_attnsent.nn.kernels.runtime import Floats, inner

# 6 by COLUMNS sums fill 24 of the 32 registers of AVX-512 or NEON, and 12 of the 16 of AVX2.
_FEATURES = getattr(config, "CPU_FEATURES", None) or get_host_cpu_features()
COLUMNS = 64 if "+avx512f" in _FEATURES else 16


def padded(width: int) -> int:
    return width + -width % COLUMNS


def panels(matrix: Tensor) -> Tensor:
    """(depth, width) -> (panel, depth, COLUMNS), with the width padded by zeros."""
    if spare := padded(matrix.shape[1]) - matrix.shape[1]:
        matrix = F.pad(matrix, (0, spare))
    return matrix.unflatten(1, (-1, COLUMNS)).transpose(0, 1).contiguous()


@intrinsic(prefer_literal=True)
def _tile(_: Any, height: Any, out: Any, left: Any, right: Any, row: Any, panel: Any) -> Any:
    """out[row : row + height, the panel's columns] += left[row : row + height] @ right[panel]."""
    if not isinstance(height, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, out_array, left_array, right_array, top, which = arguments
        vector, lanes = (
            ir.VectorType(ir.FloatType(), COLUMNS),
            ir.VectorType(cgutils.int32_t, COLUMNS),
        )
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{COLUMNS}f32"
        )

        def at(kind: Any, value: Any, *index: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def wide(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        rows = [builder.add(top, top.type(i)) for i in range(height.literal_value)]
        column = builder.mul(which, which.type(COLUMNS))
        targets = [wide(at(out, out_array, i, column)) for i in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(t, align=4)) for t in targets]
        depth = builder.extract_value(
            context.make_array(left)(context, builder, left_array).shape, 1
        )
        with cgutils.for_range(builder, depth) as loop:
            weights = builder.load(
                wide(at(right, right_array, which, loop.index, top.type(0))), align=4
            )
            for i, total in zip(rows, sums, strict=True):
                scalar = builder.load(at(left, left_array, i, loop.index))
                first = builder.insert_element(vector(None), scalar, cgutils.int32_t(0))
                spread = builder.shuffle_vector(first, first, lanes(None))
                builder.store(
                    builder.call(multiply_add, [spread, weights, builder.load(total)]), total
                )
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(height, out, left, right, types.intp, types.intp), emit


@inner
def add_product(out: Floats, left: Floats, right: Floats, rows: int) -> None:
    """out[:rows] += left[:rows] @ right, with `right` in panels, which `out` is as wide as."""
    tile: Any = _tile
    for panel in range(right.shape[0]):
        row = 0
        while rows - row >= 6 and rows - row != 8:  # two tiles of 4 beat one of 6 and two of 1
            tile(6, out, left, right, row, panel)
            row += 6
        while rows - row >= 4:
            tile(4, out, left, right, row, panel)
            row += 4
        while row < rows:
            tile(1, out, left, right, row, panel)
            row += 1
