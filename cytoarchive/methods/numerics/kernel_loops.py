"""The loops of `kernel`, compiled by Numba.

Points are held channel by channel in blocks that fit the L1 cache, so each inner loop runs over
adjacent points and LLVM vectorises it. Distances are taken as differences: the faster
|x|² - 2x·s + |s|² form loses float32's precision far from the origin.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

BLOCK = 256  # points; with ten channels, a block and its distances take 14 kB of the L1 cache
LANES = 16  # points at a time; with four centres, their sums fill half of AVX2's registers
FARTHEST = np.float32(100)  # no term is under 2^-100, which keeps slow subnormals out of the sums
ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
# 2^x on [-0.5, 0.5], fitted for relative error: at most 3e-6.
C1, C2, C3, C4 = map(np.float32, (0.69312419, 0.24024099, 0.05590642, 0.00958285))

as_instructions: Any = intrinsic
compiled = njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")


@as_instructions
def _times_power_of_two(_: Any, value: Any, rounded: Any) -> Any:
    """Add the integer in the low bits of `rounded` to the exponent of `value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = context.get_value_type(types.int32)
        bits, power = (builder.bitcast(argument, int32) for argument in arguments)
        return builder.bitcast(builder.add(bits, builder.shl(power, int32(23))), arguments[0].type)

    return types.float32(types.float32, types.float32), emit


@compiled
def _two_to_minus(x: np.float32) -> np.float32:
    x = min(x, FARTHEST)
    rounded = ROUNDER - x
    f = (ROUNDER - rounded) - x
    return _times_power_of_two(np.float32(1) + f * (C1 + f * (C2 + f * (C3 + f * C4))), rounded)


@compiled
def _padded(rows: NDArray, scale: NDArray, n_rows: int) -> NDArray:
    """Return the scaled rows, followed by rows of zeros up to `n_rows`."""
    n, channels = rows.shape
    padded = np.zeros((n_rows, channels), np.float32)
    for i in range(n):
        for c in range(channels):
            padded[i, c] = rows[i, c] * scale[c]
    return padded


@compiled
def _load_block(points: NDArray, scale: NDArray, start: int, block: NDArray) -> int:
    """Scale and transpose the points from `start` into `block`; return how many there were."""
    count = min(BLOCK, len(points) - start)
    for i in range(count):
        for c in range(points.shape[1]):
            block[c, i] = points[start + i, c] * scale[c]
    return count


@as_instructions
def _squared_distances(_: Any, block: Any, centres: Any, j: Any, out: Any) -> Any:
    """Write the squared distances from the block to centres j to j + 3, as four rows of `out`.

    It uses vectors, since LLVM will not keep sums in registers across a loop over channels.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block, centres, out = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 1, 3)
        )
        j, channels = arguments[2], builder.extract_value(block.shape, 0)
        integer, vector = j.type, ir.VectorType(ir.FloatType(), LANES)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def at(array: Any, row: Any, length: Any, offset: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, length), offset)])

        def lanes(array: Any, row: Any, start: Any) -> Any:
            return builder.bitcast(at(array, row, integer(BLOCK), start), vector.as_pointer())

        with cgutils.for_range_slice(builder, integer(0), integer(BLOCK), integer(LANES)) as (
            start,
            _,
        ):
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(4)]
            with cgutils.for_range(builder, channels) as channel:
                x = builder.load(lanes(block, channel.index, start), align=4)
                for k, total in enumerate(sums):
                    one = builder.load(
                        at(centres, builder.add(j, integer(k)), channels, channel.index)
                    )
                    one = builder.insert_element(vector(None), one, integer(0))
                    step = builder.fsub(x, builder.shuffle_vector(one, one, first_lane))
                    square = builder.fmul(step, step, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), square, flags=["contract"]), total
                    )
            for k, total in enumerate(sums):
                builder.store(builder.load(total), lanes(out, integer(k), start), align=4)
        return context.get_dummy_value()

    return types.none(block, centres, types.intp, out), emit


@compiled
def kernel_sum(points: NDArray, centres: NDArray, weights: NDArray, scale: NDArray) -> NDArray:
    padded = _padded(centres, scale, -(-len(centres) // 4) * 4)
    w = np.zeros(len(padded), np.float32)
    for j in range(len(weights)):
        w[j] = weights[j]
    block = np.zeros((padded.shape[1], BLOCK), np.float32)
    squares = np.empty(4 * BLOCK, np.float32)
    sums = np.empty(len(points), np.float32)
    for start in range(0, len(points), BLOCK):
        count = _load_block(points, scale, start, block)
        total = np.zeros(BLOCK, np.float32)
        for j in range(0, len(padded), 4):
            _squared_distances(block, padded, j, squares)
            w0, w1, w2, w3 = w[j], w[j + 1], w[j + 2], w[j + 3]
            for i in range(BLOCK):
                total[i] += (
                    w0 * _two_to_minus(squares[i])
                    + w1 * _two_to_minus(squares[BLOCK + i])
                    + w2 * _two_to_minus(squares[2 * BLOCK + i])
                    + w3 * _two_to_minus(squares[3 * BLOCK + i])
                )
        for i in range(count):
            sums[start + i] = total[i]
    return sums


@compiled
def kernel_sums(
    points: NDArray, centres: NDArray, weights: NDArray, ends: NDArray, scales: NDArray
) -> NDArray:
    sums, start = np.empty((len(ends), len(points)), np.float32), 0
    for n, end in enumerate(ends):
        row = kernel_sum(points, centres[start:end], weights[start:end], scales[n])
        for i in range(len(row)):
            sums[n, i] = row[i]
        start = end
    return sums


@compiled
def nearest(points: NDArray, centres: NDArray, scale: NDArray) -> tuple[NDArray, NDArray]:
    padded = _padded(centres, scale, -(-len(centres) // 4) * 4)
    for j in range(len(centres), len(padded)):
        padded[j, 0] = 1e18  # A padding row must never be the nearest.
    block = np.zeros((padded.shape[1], BLOCK), np.float32)
    squares = np.empty(4 * BLOCK, np.float32)
    found, distance = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    for start in range(0, len(points), BLOCK):
        count = _load_block(points, scale, start, block)
        best, least = np.zeros(BLOCK, np.int32), np.full(BLOCK, 1e35, np.float32)
        for j in range(0, len(padded), 4):
            _squared_distances(block, padded, j, squares)
            for i in range(BLOCK):
                index, square = best[i], least[i]
                for k in range(4):
                    index = np.int32(j + k) if squares[k * BLOCK + i] < square else index
                    square = min(square, squares[k * BLOCK + i])
                best[i], least[i] = index, square
        for i in range(count):
            found[start + i], distance[start + i] = best[i], least[i]
    return found, distance
