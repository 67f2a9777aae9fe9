"""The search over every root and lag.

A transform of ``256 Q`` points is ``Q`` transforms of 256, one for each phase of the output, of
the input turned for that phase and folded. The lanes of a vector hold different roots, and, where
there are too few of those, different phases. So the working set is the same for every size.
"""

import math

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.host import aligned_zeros
from warpband._runtime.jit import helper, inline
from warpband._runtime.simd import bitcast, load, mask_bits, reduce_max, splat, store, vmax
from warpband.prach._detection import _plan as p
from warpband.prach._detection._cpu import state as st
from warpband.prach._detection._cpu.state import LANES, ROWS, SPARE, Pair, Record

SIZE = 256
WORK_SIZE = 3 * SIZE * LANES
_PROFILE = 2 * SIZE * LANES  # Where the summed powers start in the work array.
_TWIDDLES = np.exp(2j * np.pi * np.arange(SIZE) / SIZE).astype(np.complex64)
_DIGITS_REVERSED = np.arange(SIZE).reshape(4, 4, 4, 4).T.ravel().copy()


def planar(values: HostArray, padded: int) -> HostArray:
    """Complex ``[count, length]`` in the layout of a worker's slots."""
    slots = aligned_zeros((len(values), 2, padded), np.float32)
    slots[:, :, : values.shape[1]] = np.stack([values.real, values.imag], axis=1)
    return slots


def tables(plan: p.Plan, padded: int) -> tuple[HostArray, HostArray, int]:
    """The conjugate roots by lane, each pass's turn, and how many lanes share a root.

    The transform's size is rounded up to a multiple of 256.
    """
    length, reach, count = plan.shape.length, plan.shape.reach, len(plan.roots)
    phases = -(-plan.shape.transform_size // SIZE)
    options = [1 << i for i in range(LANES.bit_length()) if phases % (1 << i) == 0]
    share = min(options, key=lambda lanes: -(-count * lanes // LANES) / lanes)
    turns = np.exp(2j * np.pi * np.outer(range(phases), range(length)) / (phases * SIZE))
    groups = -(-count * share // LANES)
    lanes = np.zeros((groups * LANES, plan.shape.images, length), complex)
    for image in range(-reach, reach + 1):
        turned = np.roll(plan.roots, image, axis=1).conj()[:, None] * turns[:share]
        lanes[: count * share, image + reach] = turned.reshape(-1, length)
    by_lane = lanes.reshape(groups, LANES, -1, length).transpose(0, 2, 3, 1)
    table = aligned_zeros((*by_lane.shape[:3], 2, LANES), np.float32)
    table[..., 0, :], table[..., 1, :] = by_lane.real, by_lane.imag
    return table, planar(turns[::share], padded), share


@inline
def _get(array: HostArray, n: int) -> Pair:
    return load(array, 2 * LANES * n), load(array, 2 * LANES * n + LANES)


@inline
def _put(array: HostArray, n: int, z: Pair) -> None:
    store(array, 2 * LANES * n, z[0])
    store(array, 2 * LANES * n + LANES, z[1])


@inline
def _butterfly(work: HostArray, n: int, stride: int) -> tuple[Pair, Pair, Pair, Pair]:
    a, b = _get(work, n), _get(work, n + stride)
    c, d = _get(work, n + 2 * stride), _get(work, n + 3 * stride)
    e, f = (a[0] + c[0], a[1] + c[1]), (a[0] - c[0], a[1] - c[1])
    g, h = (b[0] + d[0], b[1] + d[1]), (b[0] - d[0], b[1] - d[1])
    return (
        (e[0] + g[0], e[1] + g[1]),
        (f[0] - h[1], f[1] + h[0]),
        (e[0] - g[0], e[1] - g[1]),
        (f[0] + h[1], f[1] - h[0]),
    )


@inline
def _stage(work: HostArray, stride: int) -> None:
    step = SIZE // (4 * stride)
    for j in range(stride):
        first, second = st.spread(_TWIDDLES[j * step]), st.spread(_TWIDDLES[2 * j * step])
        third = st.spread(_TWIDDLES[3 * j * step])
        for group in range(step):
            n = j + 4 * stride * group
            z = _butterfly(work, n, stride)
            _put(work, n, z[0])
            _put(work, n + stride, st.times(z[1], first))
            _put(work, n + 2 * stride, st.times(z[2], second))
            _put(work, n + 3 * stride, st.times(z[3], third))


@helper
def _add_profile(v: HostArray, table: HostArray, first: int, work: HostArray, kept: float) -> None:
    """Correlate SPARE with the lanes' roots, and add the powers to ``kept`` times the profile."""
    length = table.shape[2]
    for n in range(min(length, SIZE)):
        value = splat(v[SPARE, 0, np.uint64(n)]), splat(v[SPARE, 1, np.uint64(n)])
        _put(work, n, st.times(_get(table, first + n), value))
    for n in range(length, SIZE):
        _put(work, n, (st.zero(), st.zero()))
    for n in range(SIZE, length):
        value = splat(v[SPARE, 0, np.uint64(n)]), splat(v[SPARE, 1, np.uint64(n)])
        fold = n & (SIZE - 1)
        _put(work, fold, st.times_plus(_get(table, first + n), value, _get(work, fold)))
    _stage(work, 64)
    _stage(work, 16)
    _stage(work, 4)
    for n in range(0, SIZE, 4):
        z = _butterfly(work, n, 1)
        for k in range(4):
            at = _PROFILE + (n + k) * LANES
            store(work, at, st.power(z[k]) + load(work, at) * kept)


@helper
def search(
    s: Record, v: HostArray, table: HostArray, turns: HostArray, share: int, work: HostArray
) -> tuple[int, float]:
    """The root and lag of the highest peak on the transform's grid."""
    groups, images = table.shape[0], table.shape[1]
    phases = len(turns) * share
    best, root, point = -1, 0, 0
    for group in range(groups):
        for turn in range(len(turns)):
            kept = 0.0
            for row in range(s.rows):
                if s.energy[row] <= p.DEAD:
                    continue
                weight = 1 / math.sqrt(s.energy[row])
                for n in range(0, v.shape[2], LANES):
                    z = st.times(st.get(v, ROWS + row, n), st.get(turns, turn, n))
                    st.put(v, SPARE, n, (z[0] * weight, z[1] * weight))
                for image in range(images):
                    _add_profile(v, table, (group * images + image) * s.length, work, kept)
                    kept = 1.0
            # Powers compare as integers, which leaves their lowest bits free for their place.
            top = splat(np.int32(0))
            for n in range(SIZE):
                top = vmax(top, bitcast(load(work, _PROFILE + n * LANES), np.int32) & -SIZE | n)
            highest = reduce_max(top)
            if highest > best:
                lane, lanes = 0, mask_bits(top == highest)
                while not lanes >> lane & 1:
                    lane += 1
                best, root = highest, (group * LANES + lane) // share
                point = _DIGITS_REVERSED[highest % SIZE] * phases + turn * share + lane % share
    return root, point * s.length / (SIZE * phases)
