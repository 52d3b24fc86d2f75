"""A vector loop for short rows.

LLVM's own vectoriser unrolls for long arrays and tests for overlap first. On the 20 to 60 values
of a node's rows that is 2.5 times slower than this, and 10 times slower in place.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._typing import Floats

WIDTH = 4


def padded_stack(*shape: int) -> Floats:
    """Allocate aligned rows, padded for `subtract_multiple`. Only `array[0]` is set, to 0."""
    shape = (*shape[:-1], shape[-1] + -shape[-1] % WIDTH)
    memory = np.empty(math.prod(shape) + WIDTH)
    skip = -(memory.__array_interface__["data"][0] // 8) % WIDTH
    array = memory[skip : skip - WIDTH].reshape(shape)
    array[0] = 0
    return array


def _subtract_multiple(_: Any, target: Any, source: Any, factor: Any, row: Any, n: Any) -> Any:
    """In a kernel, set `target` to `source - factor * row` in `n` places, and in the padding."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), WIDTH)
        starts = [
            context.make_array(signature.args[i])(context, builder, values[i]).data
            for i in (0, 1, 3)
        ]
        factors = vector(None)
        for lane in range(WIDTH):
            factors = builder.insert_element(factors, values[2], ir.IntType(32)(lane))
        index_type = values[4].type
        loop = cgutils.for_range_slice(builder, index_type(0), values[4], index_type(WIDTH))
        with loop as (i, _):
            out, left, right = (
                builder.bitcast(builder.gep(s, [i]), vector.as_pointer()) for s in starts
            )
            product = builder.fmul(factors, builder.load(right, align=8), flags=["contract"])
            result = builder.fsub(builder.load(left, align=8), product, flags=["contract"])
            builder.store(result, out, align=8)

    return types.void(target, source, types.float64, row, types.intp), generate


subtract_multiple: Any = intrinsic(_subtract_multiple)
