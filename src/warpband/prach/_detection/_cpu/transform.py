"""Correlation at every lag in 16-bit integers, with a separate transform in each lane.

It only ranks peaks: one at the threshold comes out within about 0.3 % of its power. Nothing can
overflow, since the magnitudes in a row of unit energy add up to at most the root of its length.

``work`` is int32, and holds points of two vectors each: a transform's real and imaginary parts in
int16, or a profile's summed powers, those of the even lanes first.
"""

import math

import numpy as np

from warpband._runtime import simd
from warpband._runtime.arrays import HostArray
from warpband._runtime.jit import helper, inline
from warpband._runtime.simd import Vector, bitcast, convert, load, multiply_fractions, splat, store
from warpband.prach._detection._cpu import state as st
from warpband.prach._detection._cpu.state import LANES, SPARE, Pair

WIDE = 2 * LANES
MIN_SIZE, SIZE = 16, 256
DECIMATION, FILTER_ORDER = 4, 3

# Where two transforms and their profiles start, in points. The gaps keep them apart in the cache.
FIRST, SECOND, PROFILE, SECOND_PROFILE, _END = range(0, 5 * (SIZE + 8), SIZE + 8)
WORK_SIZE = _END * WIDE

ONE = 32767
_FULL = 30000  # The amplitude of a peak that explains a whole row...
UNIT = _FULL**2 / 32768  # ...and its power in a profile.
_BOOST = 4  # Products have two more bits until they are summed, which MIN_SIZE leaves room for.
_FILTER_LIMIT = ONE // DECIMATION**FILTER_ORDER - 4

_TURNS = np.exp(1j * np.pi * np.arange(2 * SIZE) / SIZE)
_TWIDDLES = np.rint([ONE * _TURNS.real, ONE * _TURNS.imag]).astype("i2").repeat(2, 1).view("i4")


def output_order(size: int) -> HostArray:
    """The output that each point of a transform ends up with."""
    radices = [2] * ((size.bit_length() - 1) % 2) + [4] * ((size.bit_length() - 1) // 2)
    return np.arange(size).reshape(radices[::-1]).T.ravel()


@inline
def get(array: HostArray, n: int) -> Pair:
    return load(array, WIDE * n), load(array, WIDE * n + LANES)


@inline
def _get(array: HostArray, n: int) -> Pair:
    z = get(array, n)
    return bitcast(z[0], np.int16), bitcast(z[1], np.int16)


@inline
def _put(work: HostArray, n: int, z: Pair) -> None:
    store(work, WIDE * n, bitcast(z[0], np.int32))
    store(work, WIDE * n + LANES, bitcast(z[1], np.int32))


@inline
def _plus(a: Pair, b: Pair) -> Pair:
    return a[0] + b[0], a[1] + b[1]


@inline
def _minus(a: Pair, b: Pair) -> Pair:
    return a[0] - b[0], a[1] - b[1]


@inline
def _times(a: Pair, b: Pair) -> Pair:
    return (
        multiply_fractions(a[0], b[0]) - multiply_fractions(a[1], b[1]),
        multiply_fractions(a[0], b[1]) + multiply_fractions(a[1], b[0]),
    )


@inline
def _scaled(z: Pair, fraction: int) -> Pair:
    return multiply_fractions(z[0], fraction), multiply_fractions(z[1], fraction)


@inline
def _spread(planes: HostArray, n: int) -> Pair:
    """A value of ``[2, count]`` words, each of which holds its int16 twice."""
    re, im = splat(planes[0, np.uint64(n)]), splat(planes[1, np.uint64(n)])
    return bitcast(re, np.int16), bitcast(im, np.int16)


@inline
def _twiddle(n: int) -> Pair:
    return _spread(_TWIDDLES, n)


@inline
def _twice(value: Vector) -> Vector:
    whole = convert(value, np.int32)
    return bitcast(whole << 16 | whole & 0xFFFF, np.float32)


@helper
def _quantise(v: HostArray, slot: int, factors: HostArray, factor: int, gain: float) -> None:
    """Put a slot times the conjugate of a factor into SPARE, in the form that ``_spread`` reads."""
    for n in range(0, v.shape[2], LANES):
        z = st.times_conjugate(st.get(v, slot, n), st.get(factors, factor, n))
        st.put(v, SPARE, n, (_twice(z[0] * gain), _twice(z[1] * gain)))


@inline
def _butterfly(work: HostArray, n: int, stride: int) -> tuple[Pair, Pair, Pair, Pair]:
    a, c = _get(work, n), _get(work, n + 2 * stride)
    b, d = _get(work, n + stride), _get(work, n + 3 * stride)
    e, f, g, h = _plus(a, c), _minus(a, c), _plus(b, d), _minus(b, d)
    return _plus(e, g), (f[0] - h[1], f[1] + h[0]), _minus(e, g), (f[0] + h[1], f[1] - h[0])


@inline
def _stage(work: HostArray, start: int, size: int, stride: int) -> None:
    step = SIZE // (2 * stride)
    for j in range(stride):
        first, second, third = _twiddle(j * step), _twiddle(2 * j * step), _twiddle(3 * j * step)
        n = start + j
        while n < start + size:
            z = _butterfly(work, n, stride)
            _put(work, n, z[0])
            _put(work, n + stride, _times(z[1], first))
            _put(work, n + 2 * stride, _times(z[2], second))
            _put(work, n + 3 * stride, _times(z[3], third))
            n += 4 * stride


@helper
def _add_powers(work: HostArray, start: int, size: int, keep: bool) -> None:
    """Transform the points from ``start`` on. Their powers add to their profile, or replace it."""
    if size & 0xAAAA:  # Not a power of 4.
        half, step = size // 2, 2 * SIZE // size
        for n in range(half):
            a, b = _get(work, start + n), _get(work, start + half + n)
            _put(work, start + n, _plus(a, b))
            _put(work, start + half + n, _times(_minus(a, b), _twiddle(n * step)))
    if size >= 256:
        _stage(work, start, size, 64)
    if size >= 64:
        _stage(work, start, size, 16)
    _stage(work, start, size, 4)
    for n in range(start, start + size, 4):
        z = _butterfly(work, n, 1)
        for k in range(4):
            re, im = z[k]
            both = bitcast(multiply_fractions(re, re) + multiply_fractions(im, im), np.int32)
            powers = both & 0xFFFF, both >> 16
            _put(
                work, PROFILE + n + k, _plus(powers, get(work, PROFILE + n + k)) if keep else powers
            )


@helper
def correlate(
    v: HostArray,
    slot: int,
    energy: float,
    factors: HostArray,
    factor: int,
    table: HostArray,
    size: int,
    work: HostArray,
    keep: bool,
) -> None:
    """Make or add to the profile of a slot at unit energy, times a factor's conjugate and a table.

    The products are folded into ``size`` points. The table lists each point's together.
    """
    length, values, at = len(table), v[SPARE], 0
    _quantise(v, slot, factors, factor, _BOOST * _FULL / math.sqrt(length * energy))
    for point in range(size):
        total, n = (splat(np.int16(0)), splat(np.int16(0))), point
        while n < length:
            total = _plus(total, _times(_get(table, at), _spread(values, n)))
            n, at = n + size, at + 1
        _put(work, FIRST + point, _scaled(total, 32768 // _BOOST))
    _add_powers(work, FIRST, size, keep)


@helper
def correlate_near(
    v: HostArray,
    slot: int,
    energy: float,
    centre: HostArray,
    length: int,
    table: HostArray,
    work: HostArray,
    keep: bool,
) -> None:
    """The same for the lags near a centre: the even and the odd of ``2 * SIZE`` in two profiles.

    The products are decimated by three running sums and three differences, which may wrap.
    """
    top = st.zero()
    for n in range(0, v.shape[2], LANES):
        top = simd.vmax(top, st.power(st.get(v, slot, n)))
    gain = _FILTER_LIMIT / math.sqrt(simd.reduce_max(top))
    _quantise(v, slot, centre, 0, gain)
    wanted = _FULL / math.sqrt(length * energy) / DECIMATION ** (FILTER_ORDER - 1)
    fraction = round(32768 * wanted / gain)
    zero = splat(np.int16(0)), splat(np.int16(0))
    once = twice = thrice = last = slope = bend = zero
    values, whole = v[SPARE], len(table) // DECIMATION
    for point in range(SIZE):
        for k in range(DECIMATION):
            if point < whole:
                n = DECIMATION * point + k
                once = _plus(once, _times(_get(table, n), _spread(values, n)))
            twice = _plus(twice, once)
            thrice = _plus(thrice, twice)
        first = _minus(thrice, last)
        second = _minus(first, slope)
        z = _scaled(_minus(second, bend), fraction)
        last, slope, bend = thrice, first, second
        _put(work, FIRST + point, z)
        _put(work, SECOND + point, _times(z, _twiddle(point)))
    _add_powers(work, SECOND, SIZE, keep)
    _add_powers(work, FIRST, SIZE, keep)
