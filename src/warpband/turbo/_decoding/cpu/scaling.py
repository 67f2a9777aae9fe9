"""Reading a block's LLRs, and finding their typical magnitude."""

from typing import TypeAlias

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.host import lanes
from warpband._runtime.cpu.jit import helper, inline
from warpband._runtime.cpu.simd import (
    Vector,
    bitcast,
    fma,
    join,
    load,
    load_as,
    prefetch,
    reduce_max,
    reduce_sum,
    select,
    splat,
    vabs,
    vmax,
    vmin,
)
from warpband.turbo._decoding.plan import MIN_MAGNITUDE, STRETCH, UNEVEN

Source: TypeAlias = tuple[HostArray, HostArray, HostArray]
"""The input, flat, in the place of its type among ``LLR_TYPES``; the other two are empty."""

FLOATS = lanes(np.float32)
_LANE = np.arange(FLOATS, dtype=np.int32)
_AHEAD = 256  # Values.
_INFINITY_BITS = 0x7F800000
_ROUNDER = 1.5 * 2**23  # Adding this leaves the nearest integer in a float32's low bits.


@inline
def _values(source: Source, at: int) -> Vector:
    if len(source[0]):
        return load(source[0], at)
    if len(source[1]):
        return load_as(source[1], at, np.float32)
    return load_as(source[2], at, np.float32)


@inline
def _magnitude_bits(source: Source, first: int, start: int, count: int) -> Vector:
    """Of the values from ``start`` on, with zeros for those past ``count``."""
    if start + FLOATS <= count:
        return bitcast(vabs(_values(source, first + start)), np.int32)
    bits = bitcast(vabs(_values(source, first + count - FLOATS)), np.int32)
    return select(load(_LANE, 0) >= start + FLOATS - count, bits, 0)


@inline
def _two_vectors(source: Source, at: int) -> Vector:
    return join(_values(source, at), _values(source, at + FLOATS))


@inline
def _sums(source: Source, first: int, count: int, finite_only: bool) -> tuple[float, int, int]:
    """Of the magnitudes: their sum, how many are not zero, and eight times their exponents' sum."""
    whole = (count - 1) // (2 * FLOATS) * (2 * FLOATS)
    bits = bitcast(vabs(_two_vectors(source, first + count - 2 * FLOATS)), np.int32)
    lane = join(load(_LANE, 0), load(_LANE, 0) + FLOATS)
    bits = select(lane >= whole + 2 * FLOATS - count, bits, 0)
    if finite_only:
        bits = select(bits < _INFINITY_BITS, bits, 0)
    total, known, exponents = bitcast(bits, np.float32), vmin(bits, 1), bits >> 20
    for at in range(first, first + whole, 2 * FLOATS):
        prefetch(source[0], at + _AHEAD)
        prefetch(source[0], at + _AHEAD + FLOATS)
        bits = bitcast(vabs(_two_vectors(source, at)), np.int32)
        if finite_only:
            bits = select(bits < _INFINITY_BITS, bits, 0)
        total += bitcast(bits, np.float32)
        known += vmin(bits, 1)
        exponents += bits >> 20
    return reduce_sum(total), reduce_sum(known), reduce_sum(exponents)


@helper
def typical_magnitude(source: Source, first: int, size: int) -> tuple[float, bool]:
    """The typical magnitude of a block's finite values that are not zero, and if none is NaN."""
    count = 3 * (size + 4)
    total, used, exponents = _sums(source, first, count, False)
    valid = not np.isnan(total)
    if not np.isfinite(total):
        total, used, exponents = _sums(source, first, count, True)
    if used == 0:
        return 1.0, valid
    mean = total / used
    geometric = 2.0 ** (exponents / (8 * used) - 127)
    if mean <= UNEVEN * geometric:
        return max(mean, MIN_MAGNITUDE), valid
    bound = 0  # The upper bits of the largest magnitude that enough values reach.
    for bit in range(30, 21, -1):
        above = splat(np.int32(0))
        for start in range(0, count, FLOATS):
            bits = _magnitude_bits(source, first, start, count)
            above += select(
                (bits >= (bound | 1 << bit)) & (bits < _INFINITY_BITS), vmin(bits, 1), 0
            )
        if reduce_sum(above) >= min(size, (used + 1) // 2):
            bound |= 1 << bit
    reached = reduce_max(bitcast(splat(np.int32(bound)), np.float32))
    return max(min(reached, geometric), reached / STRETCH, MIN_MAGNITUDE), valid


@inline
def _numbers(source: Source, at: int, has_nan: bool) -> Vector:
    value = _values(source, at)
    return select(value == value, value, 0) if has_nan else value


@inline
def scaled(source: Source, at: int, gain: float, limit: float, has_nan: bool) -> Vector:
    """Values times ``gain``, within ``limit``. NaN, if any, becomes 0."""
    return vmax(vmin(_numbers(source, at, has_nan) * gain, limit), -limit)


@inline
def rounded(source: Source, at: int, gain: float, limit: float, has_nan: bool) -> Vector:
    """The same as integers, in the low 16 bits of int32 lanes."""
    value = fma(_numbers(source, at, has_nan), gain, _ROUNDER)
    return bitcast(vmax(vmin(value, _ROUNDER + limit), _ROUNDER - limit), np.int32)
