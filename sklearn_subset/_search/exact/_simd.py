"""A vector loop for short rows.

LLVM's own vectoriser unrolls for long arrays and tests for overlap first. On the 20 to 60 values
of a node's rows that is 2.5 times slower than this, and 10 times slower in place.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._typing import Floats

WIDTH = 4
_VECTOR, _LANE = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


def padded_stacks(length: int, *shapes: tuple[int, int]) -> list[Floats]:
    """Allocate stacks of aligned rows, padded to whole vectors. Only `stack[0]` is set, to 0."""
    width = length + -length % WIDTH
    memory = np.empty(sum(map(math.prod, shapes)) * width + WIDTH)
    start = -(memory.__array_interface__["data"][0] // 8) % WIDTH
    stacks: list[Floats] = []
    for depth, n_rows in shapes:
        end = start + depth * n_rows * width
        stacks.append(memory[start:end].reshape(depth, n_rows, width))
        stacks[-1][0].fill(0)
        start = end
    return stacks


def _subtract_multiple(_: Any, target: Any, source: Any, factor: Any, row: Any, n: Any) -> Any:
    """In a kernel, set `target` to `source - factor * row` in `n` places, and in the padding."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = _starts(context, builder, signature, values, [0, 1, 3])
        factors, end = _spread(builder, values[2]), values[4]
        with cgutils.for_range_slice(builder, end.type(0), end, end.type(WIDTH)) as (i, _):
            out, left, right = (_chunk(builder, start, i) for start in starts)
            product = builder.fmul(factors, builder.load(right, align=8), flags=["contract"])
            result = builder.fsub(builder.load(left, align=8), product, flags=["contract"])
            builder.store(result, out, align=8)

    return types.void(target, source, types.float64, row, types.intp), generate


def _count_above(_: Any, values: Any, threshold: Any, n: Any) -> Any:
    """In a kernel, count the first `n` values of a padded row that are above a threshold."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (start,) = _starts(context, builder, signature, arguments, [0])
        thresholds, end = _spread(builder, arguments[1]), arguments[2]
        integers = ir.VectorType(end.type, WIDTH)
        counts = cgutils.alloca_once_value(builder, integers([0] * WIDTH))
        places = cgutils.alloca_once_value(builder, integers(list(range(WIDTH))))
        ends = _spread(builder, end)
        with cgutils.for_range_slice(builder, end.type(0), end, end.type(WIDTH)) as (i, _):
            chunk = builder.load(_chunk(builder, start, i), align=8)
            is_above = builder.fcmp_ordered(">", chunk, thresholds)
            is_inside = builder.icmp_signed("<", builder.load(places), ends)
            found = builder.zext(builder.and_(is_above, is_inside), integers)
            builder.store(builder.add(builder.load(counts), found), counts)
            builder.store(builder.add(builder.load(places), integers([WIDTH] * WIDTH)), places)
        lanes = [builder.extract_element(builder.load(counts), _LANE(i)) for i in range(WIDTH)]
        return reduce(builder.add, lanes)

    return types.intp(values, types.float64, types.intp), generate


def _starts(context: Any, builder: Any, signature: Any, arguments: Any, which: list[int]) -> Any:
    """Return where the data of some array arguments begin."""
    return [
        context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in which
    ]


def _chunk(builder: Any, start: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer())


def _spread(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, WIDTH)(None)
    for lane in range(WIDTH):
        vector = builder.insert_element(vector, scalar, _LANE(lane))
    return vector


subtract_multiple: Any = intrinsic(_subtract_multiple)
count_above: Any = intrinsic(_count_above)
