"""The threads' workers, with their tables and memory."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from warpband._fec.crc import remainders
from warpband._fec.decoding import LLR_TYPES, Output, converted, kernel_type
from warpband._runtime.arrays import HostArray, read_only
from warpband._runtime.cpu.host import aligned_zeros, lanes
from warpband._runtime.cpu.jit import entry_point
from warpband._runtime.cpu.simd import prepare_orders
from warpband._runtime.cpu.threads import split
from warpband._runtime.integers import ceil_div
from warpband.turbo._decoding.cpu.iteration import ARRAYS, Group, Scratch, decoder
from warpband.turbo._decoding.cpu.scaling import FLOATS
from warpband.turbo._decoding.cpu.trellis import STORED, Shape, metric_type, overlaps
from warpband.turbo._decoding.plan import Plan
from warpband.turbo._interleaver import permutation

_BITS_FOR_A_THREAD = 1 << 14
_BITS_AT_ONCE = 1 << 20  # Enough to hide Python, and few to convert.
_UNUSED = tuple(read_only(np.empty(0, dtype)) for dtype in LLR_TYPES)
_KINDS = {dtype: kind for kind, dtype in enumerate(LLR_TYPES)}
_NO_LLRS = np.empty((0, 0), np.float32)

_kernels: dict[bool, Callable[..., None]] = {}
"""Every plan has the same types. Asking Numba again would wait for any thread that compiles."""


class Engine:
    def __init__(self, plan: Plan, threads: int) -> None:
        self._size = plan.size
        self._threads = threads
        self._workers: dict[int, Worker] = defaultdict(lambda: Worker(plan))

    def decode(self, llr: HostArray, scale: float, soft: bool) -> Output:
        out = Output.empty(len(llr), self._size, np.float32 if soft else None)
        own = self._workers[0]
        if len(llr) <= own.grain:
            own.decode(llr, scale, out)
            return out

        def work(thread: int, start: int, stop: int) -> None:
            worker = self._workers[thread]
            for first in range(start, stop, worker.step):
                part = slice(first, min(first + worker.step, stop))
                worker.decode(llr[part], scale, out.part(part))

        split(work, len(llr), self._threads, own.grain)
        return out


class Worker:
    """A plan's kernel, with the memory of one thread."""

    def __init__(self, plan: Plan) -> None:
        width, share = _layout(plan)
        together = width // share  # Blocks in a vector.
        self.grain = together * ceil_div(_BITS_FOR_A_THREAD, together * plan.size)
        self.step = together * ceil_div(_BITS_AT_ONCE, together * plan.size)
        self._fixed = *_shape_and_tables(plan), _memory(plan)
        if plan.exact not in _kernels:
            # The input is declared read-only, and may then be writable or not.
            example = _UNUSED, 1.0, *Output.empty(0, plan.size, np.float32)
            _kernels[plan.exact] = entry_point(decoder(plan.exact), *example, *self._fixed)
        self._kernel = _kernels[plan.exact]

    def decode(self, llr: HostArray, scale: float, out: Output) -> None:
        if not (llr.dtype in _KINDS and llr.flags.aligned):
            llr = converted(llr, kernel_type(llr))
        source = list(_UNUSED)
        source[_KINDS[llr.dtype]] = llr.ravel()
        soft = _NO_LLRS if out.llr is None else out.llr
        self._kernel(tuple(source), scale, out.bits, out.status, soft, *self._fixed)


def _layout(plan: Plan) -> tuple[int, int]:
    """The lanes of a vector, and how many of them one block gets."""
    width = lanes(metric_type(plan.exact))
    share = math.gcd(width, plan.subblocks)
    while plan.size // share < FLOATS:  # Too few rows to transpose.
        share //= 2
    return width, share


@functools.lru_cache(maxsize=256)
def _shape_and_tables(plan: Plan) -> tuple[Shape, tuple[HostArray, ...]]:
    width, share = _layout(plan)
    whole = np.int32 if plan.exact else np.int16
    count = plan.size // share
    lane = np.arange(width)
    places = permutation(plan.size).reshape(share, count).T[:, lane % share]
    towards = places // count + lane // share * share
    natural_rows = places[:, 0] % count
    inner_rows = np.argsort(natural_rows)
    # For each decoder: where its rows go in the other's input, and the order of their lanes there.
    targets = np.array([inner_rows, natural_rows], np.uint32) * np.uint32(width)
    orders = np.array([towards[inner_rows], np.argsort(towards, axis=1)], whole, order="C")
    weights = np.empty((0, 2, width), whole)
    if plan.stop:
        weight = remainders(plan.stop, plan.size)[places]
        weights = np.array(np.stack([weight & 0xFFF, weight >> 12], axis=1), whole, order="C")
    borders = [np.roll(lane, 1), np.roll(lane, -1), lane % share == 0, lane % share == share - 1]
    vectors = map(_aligned, (prepare_orders(orders), weights, np.array(borders, whole)))
    shape = plan.length, plan.training, plan.schedule.next_iteration_init
    return shape, (targets, *vectors, np.array(plan.factors))


def _aligned(table: HostArray) -> HostArray:
    copy = aligned_zeros(table.shape, table.dtype)
    copy[...] = table
    return copy


def _memory(plan: Plan) -> tuple[tuple[Group, Group], Scratch, HostArray, bool]:
    width, share = _layout(plan)
    dtype = metric_type(plan.exact)
    values = width // share * plan.size
    parts = plan.subblocks // share

    def group() -> Group:
        rows = aligned_zeros((ARRAYS, values), dtype)
        finals = aligned_zeros((2, STORED, width), dtype)
        edges = aligned_zeros((2, 4, parts, STORED, width), dtype)
        return np.zeros(width // share), rows, finals, edges

    overlap = overlaps(plan.exact) and parts == 1
    first = group()
    results = aligned_zeros(values, dtype)
    scratch = results, aligned_zeros((2, 6, width), dtype), aligned_zeros((3, width), np.int32)
    alphas = aligned_zeros((plan.length, STORED, width), dtype)  # A subblock's forward metrics.
    return (first, group() if overlap else first), scratch, alphas, overlap
