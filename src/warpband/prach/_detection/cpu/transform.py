"""Correlation at every lag in 16-bit integers, with a separate inverse DFT in each lane.

Layout. ``work`` is an int32 array of points, each of two vectors. Before and during a transform a
point holds WIDE complex values in Q15, one for each lane: the real parts, then the imaginary. In a
power delay profile it holds their summed powers in int32: the even lanes, then the odd.

    FIRST: a transform | SECOND: another | FIRST + PROFILE: its profile | SECOND + PROFILE: its

Steps, for each row:

1. Quantise the row to Q15, and multiply it by a table that has a conjugate root in each lane.
2. Shorten the products to at most SIZE points: ``fold`` for a search of every lag, or ``decimate``
   for the lags near the windows.
3. ``transform`` them in place, by decimation in frequency, and add their powers to the profile.
   The lags are left in digit-reversed order, which ``output_order`` gives.

This only ranks peaks: one at the threshold comes out within about 0.3 % of its power. Nothing can
overflow, since the magnitudes in a row of unit energy add up to at most the root of its length.
"""

import math

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu import simd
from warpband._runtime.cpu.jit import helper, inline
from warpband._runtime.cpu.simd import Vector, bitcast, load, multiply_fractions, splat, store
from warpband.prach._detection.cpu import state as st
from warpband.prach._detection.cpu.state import LANES, ROWS, SPARE, WIDE, Pair, Record, minus, plus

MIN_SIZE, SIZE = 16, 256
_PART = 64  # Points that go through the last three stages together, and so stay in the cache.
DECIMATION = 4
FILTER_ORDER = 3  # Of the cascaded integrator-comb (CIC) filter.
NARROW = 0.14  # Within this share of the lags, aliases have under 0.5 % of their power.

# Where two transforms start, in points. The gap keeps them apart in the cache.
FIRST, SECOND = 0, SIZE + 8
PROFILE = 2 * SECOND  # How far behind a transform its profile lies.
WORK_SIZE = 2 * PROFILE * WIDE
_SUMS, _DIFFERENCES = st.SYMBOLS, st.SYMBOLS + 1  # Slots that are free once the rows are made.

ONE = 32767  # In Q15.
_FULL = 30000  # The amplitude of a peak that explains a whole row...
UNIT = _FULL**2 / 32768  # ...and its power in a profile.
BOOST = 4  # Products have two more bits until they are summed, which MIN_SIZE leaves room for.
_FILTER_LIMIT = ONE // DECIMATION**FILTER_ORDER - 4

_CIRCLE = np.exp(1j * np.pi * np.arange(2 * SIZE) / SIZE)
_TWIDDLES = np.rint([ONE * _CIRCLE.real, ONE * _CIRCLE.imag]).astype("i2").repeat(2, 1).view("i4")


def output_order(size: int) -> HostArray:
    """The output that each point of a transform ends up with."""
    radices = [2] * ((size.bit_length() - 1) % 2) + [4] * ((size.bit_length() - 1) // 2)
    return np.arange(size).reshape(radices[::-1]).T.ravel()


NEAR_LAGS = (2 * output_order(SIZE) + np.arange(2)[:, None] + SIZE) % (2 * SIZE) - SIZE
NEAR_GRID = 2 * SIZE * DECIMATION
"""The two profiles after ``decimate`` hold these points of a grid of this many."""
_WANTED = (abs(NEAR_LAGS) <= NARROW / 2 * NEAR_GRID).any(axis=0)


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
def _zero() -> Pair:
    return splat(np.int16(0)), splat(np.int16(0))


@inline
def _times(a: Pair, b: Pair) -> Pair:
    return (
        multiply_fractions(a[0], b[0]) - multiply_fractions(a[1], b[1]),
        multiply_fractions(a[0], b[1]) + multiply_fractions(a[1], b[0]),
    )


@inline
def _scaled(z: Pair, fraction: int | Vector) -> Pair:
    return multiply_fractions(z[0], fraction), multiply_fractions(z[1], fraction)


@inline
def _spread(planes: HostArray, n: int) -> Pair:
    """A value of ``[2, count]`` words, each of which holds its int16 twice."""
    re, im = splat(planes[0, np.uint64(n)]), splat(planes[1, np.uint64(n)])
    return bitcast(re, np.int16), bitcast(im, np.int16)


@inline
def _twice(value: Vector) -> Vector:
    """Each value as int16, in both halves of its word."""
    whole = simd.convert(value, np.int32)
    return bitcast(whole << 16 | whole & 0xFFFF, np.float32)


@inline
def _put_twice(v: HostArray, slot: int, n: int, z: Pair, gain: float) -> None:
    st.put(v, slot, n, (_twice(z[0] * gain), _twice(z[1] * gain)))


@helper
def _quantise(v: HostArray, slot: int, factors: HostArray, factor: int, gain: float) -> None:
    """Put a slot times the conjugate of a factor into SPARE, in the form that ``_spread`` reads."""
    for n in range(0, v.shape[2], LANES):
        z = st.times_conjugate(st.get(v, slot, n), st.get(factors, factor, n))
        _put_twice(v, SPARE, n, z, gain)


@inline
def _butterfly(work: HostArray, n: int, stride: int) -> tuple[Pair, Pair, Pair, Pair]:
    """The inverse DFT of four points that lie ``stride`` apart."""
    a, c = _get(work, n), _get(work, n + 2 * stride)
    return _dft_4(a, _get(work, n + stride), c, _get(work, n + 3 * stride))


@inline
def _dft_4(a: Pair, b: Pair, c: Pair, d: Pair) -> tuple[Pair, Pair, Pair, Pair]:
    even, odd = plus(a, c), plus(b, d)
    real, imaginary = minus(a, c), minus(b, d)  # What the first output has of 1 and of j.
    first = real[0] - imaginary[1], real[1] + imaginary[0]
    third = real[0] + imaginary[1], real[1] - imaginary[0]
    return plus(even, odd), first, minus(even, odd), third


@inline
def _radix_4_stage(work: HostArray, start: int, size: int, stride: int) -> None:
    step = SIZE // (2 * stride)
    for j in range(stride):
        first = _spread(_TWIDDLES, j * step)
        second = _spread(_TWIDDLES, 2 * j * step)
        third = _spread(_TWIDDLES, 3 * j * step)
        n = start + j
        while n < start + size:
            z = _butterfly(work, n, stride)
            _put(work, n, z[0])
            _put(work, n + stride, _times(z[1], first))
            _put(work, n + 2 * stride, _times(z[2], second))
            _put(work, n + 3 * stride, _times(z[3], third))
            n += 4 * stride


@inline
def _add_power(work: HostArray, n: int, z: Pair, accumulate: bool) -> None:
    both = bitcast(multiply_fractions(z[0], z[0]) + multiply_fractions(z[1], z[1]), np.int32)
    powers = both & 0xFFFF, both >> 16
    _put(work, n, plus(powers, get(work, n)) if accumulate else powers)


@helper
def transform(
    work: HostArray, start: int, size: int, begun: bool, accumulate: bool, near: bool
) -> None:
    """Transform the points from ``start`` on. Their powers add to their profile, or replace it.

    With ``near``, only those within NARROW do. If it is ``begun``, the first stage has been made.
    """
    if size & 0xAAAA:  # Not a power of 4: one stage of radix 2.
        half = size // 2
        step = 2 * SIZE // size
        for n in range(half):
            a, b = _get(work, start + n), _get(work, start + half + n)
            _put(work, start + n, plus(a, b))
            _put(work, start + half + n, _times(minus(a, b), _spread(_TWIDDLES, n * step)))
    if size >= 256 and not begun:
        _radix_4_stage(work, start, size, 64)
    part = min(size, _PART)
    for first in range(0, size, _PART):
        if size >= 64:
            _radix_4_stage(work, start + first, _PART, 16)
        _radix_4_stage(work, start + first, part, 4)
        for n in range(first, first + part, 4):  # The last stage has no twiddles.
            z = _butterfly(work, start + n, 1)
            at = PROFILE + start + n
            _add_power(work, at, z[0], accumulate)
            _add_power(work, at + 3, z[3], accumulate)
            if not near or _WANTED[np.uint64(n + 1)] or _WANTED[np.uint64(n + 2)]:
                _add_power(work, at + 1, z[1], accumulate)
                _add_power(work, at + 2, z[2], accumulate)


@inline
def _product(v: HostArray, slot: int, factors: HostArray, factor: int, n: int) -> Pair:
    if n >= v.shape[2]:
        return st.zero(), st.zero()
    return st.times_conjugate(st.get(v, slot, n), st.get(factors, factor, n))


@inline
def _plus_pair(total: Pair, sums: Pair, differences: Pair, phase: Pair) -> Pair:
    return plus(total, plus(_scaled(sums, phase[0]), _scaled(differences, phase[1])))


@helper
def _fold_ramps(
    v: HostArray,
    slot: int,
    ramps: HostArray,
    ramp: int,
    gain: float,
    table: HostArray,
    size: int,
    work: HostArray,
) -> None:
    """``fold`` by pure phase ramps, in half the multiplications.

    Terms a and b, equally far to each side of a point's middle one, have conjugate factors:

        a exp(jx) + b exp(-jx) = (a + b) cos(x) + j (a - b) sin(x)

    The table has each point's middle factor, and then exp(jx) for each pair, which all share.
    """
    middle = (len(table) - size) * size
    for n in range(0, size, LANES):
        _put_twice(v, SPARE, n, _product(v, slot, ramps, ramp, middle + n), gain)
        for apart in range(size, middle + 1, size):
            a = _product(v, slot, ramps, ramp, middle + n + apart)
            b = _product(v, slot, ramps, ramp, middle + n - apart)
            _put_twice(v, _SUMS, n + apart - size, plus(a, b), gain)
            _put_twice(v, _DIFFERENCES, n + apart - size, (b[1] - a[1], a[0] - b[0]), gain)
    middles, sums, differences = v[SPARE], v[_SUMS], v[_DIFFERENCES]
    for point in range(0, size, 2):  # Two at a time, which share their factors' loads.
        even, odd = _spread(middles, point), _spread(middles, point + 1)
        n = point
        for entry in range(size, len(table)):
            phase = _get(table, entry)
            even = _plus_pair(even, _spread(sums, n), _spread(differences, n), phase)
            odd = _plus_pair(odd, _spread(sums, n + 1), _spread(differences, n + 1), phase)
            n += size
        _put(work, FIRST + point, _times(even, _get(table, point)))
        _put(work, FIRST + point + 1, _times(odd, _get(table, point + 1)))


@helper
def fold(
    s: Record,
    v: HostArray,
    slot: int,
    energy: float,
    ramps: HostArray,
    ramp: int,
    table: HostArray,
    size: int,
    work: HostArray,
) -> bool:
    """Fill FIRST with a slot at unit energy, times a ramp's conjugate and a table.

    Point k gets the sum of the products at subcarriers k, k + size, k + 2 size and so on. The
    table lists each point's factors together. A shorter one is for ``_fold_ramps``.
    Returns whether the transform's first stage has been made too.
    """
    length = s.length
    values = v[SPARE]
    boost = BOOST if length > size else 1
    gain = boost * _FULL / math.sqrt(length * energy)
    if len(table) < length:
        _fold_ramps(v, slot, ramps, ramp, gain, table, size, work)
        return False
    _quantise(v, slot, ramps, ramp, gain)
    if length > size:
        entry = 0
        for point in range(size):
            total = _zero()
            n = point
            while n < length:
                total = plus(total, _times(_get(table, entry), _spread(values, n)))
                n += size
                entry += 1
            _put(work, FIRST + point, _scaled(total, 32768 // BOOST))
        return False
    # Length 139 in SIZE points leaves nothing to fold, and the first stage nearly half zeros.
    for n in range(_PART):
        a = _times(_get(table, n), _spread(values, n))
        b = _times(_get(table, n + _PART), _spread(values, n + _PART))
        c = _zero()
        if n + 2 * _PART < length:
            c = _times(_get(table, n + 2 * _PART), _spread(values, n + 2 * _PART))
        z = _dft_4(a, b, c, _zero())
        _put(work, FIRST + n, z[0])
        _put(work, FIRST + n + _PART, _times(z[1], _spread(_TWIDDLES, 2 * n)))
        _put(work, FIRST + n + 2 * _PART, _times(z[2], _spread(_TWIDDLES, 4 * n)))
        _put(work, FIRST + n + 3 * _PART, _times(z[3], _spread(_TWIDDLES, 6 * n)))
    return True


@helper
def decimate(
    s: Record, v: HostArray, row: int, centre: HostArray, table: HostArray, work: HostArray
) -> None:
    """Fill FIRST and SECOND, whose transforms then alternate over a row's lags near a centre.

    The row's products with the table go through a CIC filter, whose integrators may wrap.
    """
    top = st.zero()
    for n in range(0, v.shape[2], LANES):
        top = simd.vmax(top, st.power(st.get(v, ROWS + row, n)))
    gain = _FILTER_LIMIT / math.sqrt(simd.reduce_max(top))
    _quantise(v, ROWS + row, centre, 0, gain)
    wanted = _FULL / math.sqrt(s.length * s.energy[row]) / DECIMATION ** (FILTER_ORDER - 1)
    fraction = round(32768 * wanted / gain)
    integral_1 = integral_2 = integral_3 = delayed_1 = delayed_2 = delayed_3 = _zero()
    values = v[SPARE]
    whole = len(table) // DECIMATION
    for point in range(whole + FILTER_ORDER):
        for k in range(DECIMATION):
            if point < whole:
                n = DECIMATION * point + k
                integral_1 = plus(integral_1, _times(_get(table, n), _spread(values, n)))
            integral_2 = plus(integral_2, integral_1)
            integral_3 = plus(integral_3, integral_2)
        comb_1 = minus(integral_3, delayed_1)
        comb_2 = minus(comb_1, delayed_2)
        z = _scaled(minus(comb_2, delayed_3), fraction)
        delayed_1, delayed_2, delayed_3 = integral_3, comb_1, comb_2
        _put(work, FIRST + point, z)
        _put(work, SECOND + point, _times(z, _spread(_TWIDDLES, point)))  # Half a bin later.
    for point in range(whole + FILTER_ORDER, SIZE):
        _put(work, FIRST + point, _zero())
        _put(work, SECOND + point, _zero())
