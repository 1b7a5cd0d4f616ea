"""The Gaussian kernel sum, which is both a KDE and an RBF SVM's decision function.

Points are held channel by channel in blocks that fit the L1 cache, so each inner loop runs over
adjacent points and LLVM vectorises it. Distances are taken as differences: the faster
|x|² - 2x·s + |s|² form loses float32's precision far from the origin.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from cytoarchive.threads import CORES, spread

BLOCK = 256  # points
STRIDE = 3  # channels a pass; with four centres that fills AVX2's registers
THREADED_FROM = 1_000_000  # pairs; below it, waking a thread costs more than it saves
HALF_LOG2_E_ROOT = (0.5 / np.log(2)) ** 0.5  # exp(-d²/2) = 2^-(d × this)²
UNDERFLOW = np.float32(100)  # 2^-100 counts as zero, which keeps slow subnormals out of the sums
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
    rounded = ROUNDER - x
    f = (ROUNDER - rounded) - x
    power = _times_power_of_two(np.float32(1) + f * (C1 + f * (C2 + f * (C3 + f * C4))), rounded)
    return power if x < UNDERFLOW else np.float32(0)


@compiled
def _padded(rows: NDArray, scale: NDArray, n_rows: int) -> NDArray:
    """Scaled rows, with zeros up to `n_rows` rows and a whole number of strides."""
    n, channels = rows.shape
    padded = np.zeros((n_rows, -(-channels // STRIDE) * STRIDE), np.float32)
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


@compiled
def _add_squares(total: np.float32, x: Any, centre: Any) -> np.float32:
    a, b, c = x[0] - centre[0], x[1] - centre[1], x[2] - centre[2]
    return total + a * a + b * b + c * c


@compiled
def _squared_distances(block: NDArray, centres: NDArray, j: int, out: NDArray) -> None:
    """From each point of the block to centres j to j + 3, as four runs of BLOCK in `out`."""
    zero = np.float32(0)
    for c in range(0, len(block), STRIDE):
        p = centres[j, c], centres[j, c + 1], centres[j, c + 2]
        q = centres[j + 1, c], centres[j + 1, c + 1], centres[j + 1, c + 2]
        r = centres[j + 2, c], centres[j + 2, c + 1], centres[j + 2, c + 2]
        s = centres[j + 3, c], centres[j + 3, c + 1], centres[j + 3, c + 2]
        for i in range(BLOCK):
            x = block[c, i], block[c + 1, i], block[c + 2, i]
            out[i] = _add_squares(out[i] if c else zero, x, p)
            out[BLOCK + i] = _add_squares(out[BLOCK + i] if c else zero, x, q)
            out[2 * BLOCK + i] = _add_squares(out[2 * BLOCK + i] if c else zero, x, r)
            out[3 * BLOCK + i] = _add_squares(out[3 * BLOCK + i] if c else zero, x, s)


@compiled
def _kernel_sum(points: NDArray, centres: NDArray, weights: NDArray, scale: NDArray) -> NDArray:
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
def _nearest(points: NDArray, centres: NDArray, scale: NDArray) -> tuple[NDArray, NDArray]:
    padded = _padded(centres, scale, -(-len(centres) // 4) * 4)
    for j in range(len(centres), len(padded)):
        padded[j, 0] = 1e18  # padding is nobody's nearest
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


def _float32(values: ArrayLike) -> NDArray:
    """One array type for the compiled code, so that it is compiled once."""
    array = np.ascontiguousarray(values, np.float32)
    return array if array.flags.writeable else array.copy()


def _checked(points: ArrayLike, centres: ArrayLike, unit: ArrayLike) -> tuple[NDArray, ...]:
    """The compiled loops check no bounds, so shapes are checked here."""
    x, s = _float32(points), _float32(centres)
    if x.ndim != 2 or s.ndim != 2 or x.shape[1] != s.shape[1] or not x.shape[1]:
        raise ValueError(f"points {x.shape} and centres {s.shape} need the same channels")
    return x, s, np.ones(x.shape[1], np.float32) / _float32(unit)


def kernel_sum(
    points: ArrayLike, centres: ArrayLike, weights: ArrayLike, bandwidth: ArrayLike = 1.0
) -> NDArray:
    """Σⱼ wⱼ exp(-½‖(x - sⱼ) / h‖²) at each point x, in float32.

    `points` is (n, d), `centres` (m, d), `weights` (m,), and `bandwidth` h a number or (d,).
    Values must be finite. The result does not depend on the number of threads.
    """
    x, s, scale = _checked(points, centres, bandwidth)
    w = _float32(weights).reshape(len(s))
    scale *= HALF_LOG2_E_ROOT
    if len(x) * len(s) < THREADED_FROM:
        return _kernel_sum(x, s, w, scale)
    step = -(-len(x) // (BLOCK * CORES * 2)) * BLOCK
    parts = (x[start : start + step] for start in range(0, len(x), step))
    return np.concatenate(spread(lambda part: _kernel_sum(part, s, w, scale), parts))


def nearest(
    points: ArrayLike, centres: ArrayLike, unit: ArrayLike = 1.0
) -> tuple[NDArray, NDArray]:
    """Each point's nearest centre and its squared distance, with channels measured in `unit`."""
    return _nearest(*_checked(points, centres, unit))
