"""The predistorter on the CPU's vector units.

A tile of one branch's samples is unpacked into planes that stay in the first-level cache: real
part, imaginary part, its negative, and each power of the magnitude. Every term is then one load from
a plane and two multiply-adds, on four vectors at a time so that the multipliers' latency is hidden.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime import arrays, host, jit, threads
from warpband._runtime.arrays import INT16_FULL_SCALE, HostArray
from warpband._runtime.simd import (
    bitcast,
    convert,
    evens,
    fma,
    fnma,
    from_half,
    join,
    load,
    mask_bits,
    odds,
    reduce_sum,
    select,
    splat,
    sqrt,
    store,
    to_half,
    vmax,
    vmin,
    zip_high,
    zip_low,
)
from warpband.dpd import _samples
from warpband.dpd._basis import MAX_DELAY, MAX_LOOK_AHEAD, MAX_ORDER
from warpband.dpd._model import Model
from warpband.dpd._streaming._plan import Plan, Tables, plan_for

LANES = host.lanes(np.float32)
HALVES = host.converts_halves()
TILE = 512
ROW = TILE + MAX_DELAY + MAX_LOOK_AHEAD + 81  # Whole cache lines, and no two planes 4 KB apart.
SUM_RE, SUM_IM, ONES, ZEROS, RE, IM, MINUS_IM, POWERS = range(0, 8 * ROW, ROW)
COMPLEX64, FLOAT16, INT16 = range(3)
_TERMS_FOR_A_THREAD = 1 << 21


@jit.inline
def _load4(planes: Any, at: Any) -> Any:
    low = join(load(planes, at), load(planes, at + LANES))
    return join(low, join(load(planes, at + 2 * LANES), load(planes, at + 3 * LANES)))


@jit.inline
def _splat4(value: Any) -> Any:
    two = join(splat(value), splat(value))
    return join(two, two)


@jit.helper
def _unpack(
    words: Any, format: int, first: int, count: int, scale: Any, planes: Any, at: int, tail: Any
) -> None:
    """``count`` samples, from number ``first`` of an array of 32-bit words, into the planes."""
    size = 2 if format == COMPLEX64 else 1
    for n in range(0, count, LANES):
        offset = size * (first + n)
        if n + LANES <= count:
            low, high = load(words, offset), load(words, offset + (size - 1) * LANES)
        else:
            for i in range(size * (count - n)):
                tail[i] = words[offset + i]
            low, high = load(tail, 0), load(tail, LANES)
        if format == COMPLEX64:
            re, im = bitcast(evens(low, high), np.float32), bitcast(odds(low, high), np.float32)
        elif HALVES and format == FLOAT16:
            re, im = from_half(low), from_half(low >> 16)
        else:
            re = convert((low << 16) >> 16, np.float32) * (1 / INT16_FULL_SCALE)
            im = convert(low >> 16, np.float32) * (1 / INT16_FULL_SCALE)
        store(planes, RE + at + n, re * scale)
        store(planes, IM + at + n, im * scale)


@jit.helper
def _pack(
    planes: Any, limit: Any, words: Any, format: int, first: int, count: int, tail: Any
) -> Any:
    """Limit the sums and write them out. Returns how many int16 could not hold."""
    size = 2 if format == COMPLEX64 else 1
    clipped = splat(np.int32(0))
    for n in range(count, count + -count % LANES):
        planes[SUM_RE + n] = planes[SUM_IM + n] = 0
    for n in range(0, count, LANES):
        re, im = load(planes, SUM_RE + n), load(planes, SUM_IM + n)
        power = fma(re, re, im * im)
        over = power > limit * limit
        if mask_bits(over):
            shrink = select(over, limit / sqrt(power), 1)
            re, im = re * shrink, im * shrink
        if format == COMPLEX64:
            low, high = bitcast(zip_low(re, im), np.int32), bitcast(zip_high(re, im), np.int32)
        elif HALVES and format == FLOAT16:
            low = high = convert(to_half(re), np.int32) | (convert(to_half(im), np.int32) << 16)
        else:
            (i, i_clipped), (q, q_clipped) = _to_int16(re), _to_int16(im)
            clipped += i_clipped | q_clipped
            low = high = (i & 0xFFFF) | (q << 16)
        offset = size * (first + n)
        if n + LANES <= count:
            store(words, offset, low)
            store(words, offset + (size - 1) * LANES, high)
        else:
            store(tail, 0, low)
            store(tail, LANES, high)
            for k in range(size * (count - n)):
                words[offset + k] = tail[k]
    return reduce_sum(clipped)


@jit.inline
def _to_int16(part: Any) -> Any:
    """The nearest int16 (zero for NaN), and 1 in the lanes where it is further off than rounding."""
    value = part * INT16_FULL_SCALE
    inside = (value >= -INT16_FULL_SCALE - 0.5) & (value < INT16_FULL_SCALE - 0.5)
    held = vmin(vmax(select(value == value, value, 0), -INT16_FULL_SCALE), INT16_FULL_SCALE - 1)
    return convert(held, np.int32), select(inside, splat(np.int32(0)), 1)


@jit.helper
def _fill_powers(planes: Any, count: int, odd: bool, rungs: int) -> None:
    """Plane k of the powers gets ``|x|^(k+1)``, or ``|x|^(2k+2)`` where no power is odd."""
    for n in range(0, count, 4 * LANES):
        re, im = _load4(planes, RE + n), _load4(planes, IM + n)
        store(planes, MINUS_IM + n, 0 - im)
        base = fma(re, re, im * im)
        value = base = sqrt(base) if odd else base
        for rung in range(rungs):
            store(planes, POWERS + rung * ROW + n, value)
            value *= base


@functools.cache
def _summation(known_carriers: int, known_envelopes: int) -> Callable[..., None]:
    """Adds one branch to the sums. Given sizes, it is unrolled for carriers that are all alike."""

    @jit.kernel
    def add_branch(
        planes: Any, count: int, counts: Any, offsets: Any, table: Any, row: int, first: bool
    ) -> None:
        for n in range(0, count, 4 * LANES):
            sum_re = _load4(planes, (ZEROS if first else SUM_RE) + n)
            sum_im = _load4(planes, (ZEROS if first else SUM_IM) + n)
            slot, step = np.uint64(row), np.uint64(0)
            for carrier in range(known_carriers or len(counts)):
                gain_re, gain_im = _splat4(table[slot].real), _splat4(table[slot].imag)
                slot += np.uint64(1)
                for _ in range(known_envelopes if known_carriers else counts[carrier, 0]):
                    envelope = _load4(planes, offsets[step, 0] + n)
                    gain_re = fma(envelope, table[slot].real, gain_re)
                    gain_im = fma(envelope, table[slot].imag, gain_im)
                    slot += np.uint64(1)
                    step += np.uint64(1)
                for _ in range(0 if known_carriers else counts[carrier, 1] - 1):
                    re, im = (
                        _load4(planes, offsets[step, 0] + n),
                        _load4(planes, offsets[step, 1] + n),
                    )
                    gain_re, gain_im = (
                        fnma(gain_im, im, gain_re * re),
                        fma(gain_im, re, gain_re * im),
                    )
                    step += np.uint64(1)
                re, im = _load4(planes, offsets[step, 0] + n), _load4(planes, offsets[step, 1] + n)
                sum_re = fnma(gain_im, im, fma(gain_re, re, sum_re))
                sum_im = fma(gain_im, re, fma(gain_re, im, sum_im))
                step += np.uint64(1)
            store(planes, SUM_RE + n, sum_re)
            store(planes, SUM_IM + n, sum_im)

    return add_branch


@functools.cache
def _kernel(known_carriers: int, known_envelopes: int) -> Callable[..., int]:
    add_branch = _summation(known_carriers, known_envelopes)

    @jit.kernel
    def predistort(
        signals: Any, sizes: Any, program: Any, tables: Any, scratch: Any, start: int, stop: int
    ) -> int:
        """Tiles ``start`` to ``stop``, counted antenna by antenna."""
        source, history, sink = signals
        samples, source_format, sink_format, span, width = sizes
        counts, offsets, odd, rungs = program
        scale, table, sources, limits = tables
        planes, tail = scratch
        tiles, clipped = -(-samples // TILE), 0
        for tile in range(start, stop):
            antenna, begin = tile // tiles, tile % tiles * TILE
            count, old = min(TILE, samples - begin), max(span - begin, 0)
            for branch in range(sources.shape[1]):
                row = np.int64(sources[antenna, branch])
                if row < 0:
                    continue
                _unpack(history, np.int64(COMPLEX64), row * span, old, scale, planes, 0 * old, tail)
                first = row * samples + begin - span + old
                _unpack(source, source_format, first, span + count - old, scale, planes, old, tail)
                _fill_powers(planes, span + count, odd, rungs)
                at = (antenna * sources.shape[1] + branch) * width
                add_branch(planes, count, counts, offsets, table, at, branch == 0)
            first = antenna * samples + begin
            clipped += _pack(planes, limits[antenna], sink, sink_format, first, count, tail)
        return clipped

    return predistort


def _program(plan: Plan) -> tuple[HostArray, HostArray, bool, int]:
    """Each carrier's counts of envelopes and factors, and where in the planes each of them starts."""
    odd = any(power % 2 for power in plan.powers)
    stride = 1 if odd else 2
    counts, offsets = [], []
    for factors, envelopes in plan.carriers:
        counts.append((len(envelopes), max(len(factors), 1)))
        for age, power in envelopes:
            offsets.append((POWERS + (power // stride - 1) * ROW + plan.span - age, 0))
        for age, conjugate in factors:
            offsets.append(
                (RE + plan.span - age, (MINUS_IM if conjugate else IM) + plan.span - age)
            )
        if not factors:
            offsets.append((ONES, ZEROS))
    rungs = max(plan.powers, default=0) // stride
    return np.array(counts, np.int64), np.array(offsets, np.int64), odd, rungs


def _scratch() -> tuple[HostArray, HostArray]:
    planes = host.aligned_zeros(POWERS + MAX_ORDER * ROW, np.float32)
    planes[ONES : ONES + ROW] = 1
    return planes, np.zeros(2 * LANES, np.int32)


def _words(array: HostArray) -> HostArray:
    return array.reshape(-1).view(np.int32)


class Engine:
    def __init__(self, model: Model, thread_count: int) -> None:
        self._plan = plan_for(model.basis)
        self._program = _program(self._plan)
        counts = self._program[0]
        alike = (counts == (counts[0, 0], 1)).all() and self._plan.width <= 32
        self._kernel = _kernel(*((len(counts), int(counts[0, 0])) if alike else (0, 0)))
        self._threads = thread_count
        self._scratch: dict[int, tuple[HostArray, HostArray]] = defaultdict(_scratch)
        self.update(model)
        self.reset()
        self.clipped_samples = 0

    def update(self, model: Model) -> None:
        self._tables = Tables.of(model, self._plan)

    def reset(self) -> None:
        self._history = np.zeros((len(self._tables.sources), self._plan.span), np.complex64)

    def rehearse(self, rows: HostArray, out: HostArray) -> None:
        copy.copy(self).run(rows, out)

    def run(self, rows: HostArray, out: HostArray) -> None:
        if not HALVES and out.dtype == np.float16:
            wide = np.empty(out.shape[:2], np.complex64)
            self.run(rows, wide)
            _samples.encode(wide, out)
            return
        if _samples.format_of(rows) == "complex64" or (not HALVES and rows.dtype == np.float16):
            rows = _samples.decode(rows, np.complex64)
        rows = np.ascontiguousarray(rows)
        antennas, samples = rows.shape[:2]
        plan, model = self._plan, self._tables
        formats = (_samples.FORMATS.index(_samples.format_of(array)) for array in (rows, out))
        shared = (
            (arrays.read_only(_words(rows)), arrays.read_only(_words(self._history)), _words(out)),
            (samples, *formats, plan.span, plan.width),
            self._program,
            (np.float32(model.scale), model.coefficients.reshape(-1), model.sources, model.limits),
        )
        clipped: list[int] = []
        threads.split(
            lambda worker, *part: clipped.append(
                self._kernel(*shared, self._scratch[worker], *part)
            ),
            antennas * -(-samples // TILE),
            self._threads,
            -(-_TERMS_FOR_A_THREAD // (min(samples, TILE) * (model.coefficients[0].size + 8))),
        )
        self.clipped_samples += sum(clipped)
        newest = _samples.decode(rows[:, max(samples - plan.span, 0) :], np.complex64)
        self._history = np.concatenate([self._history[:, samples:], newest], axis=1)
