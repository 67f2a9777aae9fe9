"""The CPU back end: subblocks in the vector lanes, and threads over the batch."""

import functools
import math
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray, read_only
from warpband._runtime.host import aligned_zeros, lanes
from warpband._runtime.threads import split
from warpband.trellis._crc import remainders
from warpband.turbo._decoding._cpu import iteration, trellis
from warpband.turbo._decoding._plan import LLR_TYPES, HostEngine, Output, Plan
from warpband.turbo._interleaver import permutation

_BITS_FOR_A_THREAD = 1 << 14
_BITS_CONVERTED_AT_ONCE = 1 << 18
_LAYOUTS_KEPT = 64
_UNUSED = tuple(read_only(np.empty(0, dtype)) for dtype in LLR_TYPES)


class CpuEngine(HostEngine):
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._memory = functools.lru_cache(_LAYOUTS_KEPT * threads)(_worker_memory)

    def fill(self, plan: Plan, llr: HostArray, scale: float, out: Output) -> None:
        decode, settings, tables, together = _prepared(plan)
        dtype = llr.dtype if llr.dtype in LLR_TYPES else LLR_TYPES[0]
        kind = LLR_TYPES.index(dtype)
        soft = np.empty((len(llr), 0), np.float32) if out.llr is None else out.llr
        step = together * -(-_BITS_CONVERTED_AT_ONCE // (together * plan.size))

        def work(worker: int, start: int, stop: int) -> None:
            memory = self._memory(plan, worker)
            for first in range(start, stop, step):
                part = slice(first, min(first + step, stop))
                source = (*_UNUSED[:kind], _flat(llr[part], dtype), *_UNUSED[kind + 1 :])
                results = out.bits[part], out.status[part], soft[part]
                decode(source, scale, *results, settings, tables, memory)

        grain = together * -(-_BITS_FOR_A_THREAD // (together * plan.size))
        split(work, len(llr), self._threads, grain)


def _flat(llr: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Always read-only, so that read-only input does not compile a second kernel."""
    if not (llr.dtype == dtype and llr.flags.c_contiguous and llr.flags.aligned):
        with np.errstate(over="ignore"):
            llr = llr.astype(dtype, order="C")
    return read_only(llr.reshape(-1))


def _layout(plan: Plan) -> tuple[int, int]:
    """The lanes of a vector, and how many of them one block gets."""
    width = lanes(trellis.metric_type(plan.exact))
    return width, math.gcd(width, plan.subblocks)


@functools.lru_cache(maxsize=256)
def _prepared(plan: Plan) -> tuple[Any, tuple[int, int, bool, bool], tuple[HostArray, ...], int]:
    width, share = _layout(plan)
    whole, count = np.int32 if plan.exact else np.int16, plan.size // share
    lane = np.arange(width)
    places = permutation(plan.size).reshape(share, count).T[:, lane % share]
    towards = places // count + lane // share * share
    lane_of = np.array([towards, np.argsort(towards, axis=1)], whole, order="C")
    weights = np.empty((0, 2, width), whole)
    if plan.stop:
        weight = remainders(plan.stop, plan.size)[places]
        weights = np.array(np.stack([weight & 0xFFF, weight >> 12], axis=1), whole, order="C")
    borders = [np.roll(lane, 1), np.roll(lane, -1), lane % share == 0, lane % share == share - 1]
    tables = places[:, 0] % count, lane_of, weights, np.array(borders, whole)
    remember, scaled = plan.schedule.next_iteration_init, plan.algorithm == "scaled-max-log"
    settings = plan.iterations, plan.training, remember, scaled
    return iteration.decoder(plan.exact), settings, tables, width // share


def _worker_memory(plan: Plan, worker: int) -> tuple[HostArray, ...]:
    width, share = _layout(plan)
    dtype, values = trellis.metric_type(plan.exact), width // share * plan.size
    return (
        aligned_zeros((2, values + 2 * width), dtype),  # For transposing, with room for a tail.
        np.zeros(width // share),  # The blocks' gains.
        aligned_zeros((iteration.ARRAYS, values), dtype),
        aligned_zeros((2, 6, width), dtype),  # Each decoder's tail...
        aligned_zeros((2, 8, width), dtype),  # ...final metrics...
        aligned_zeros((2, 4, plan.subblocks // share, 8, width), dtype),  # ...and edge metrics.
        aligned_zeros((plan.length + 1, 8, width), dtype),  # A subblock's forward metrics.
        aligned_zeros((3, width), np.int32),  # Syndromes and ties.
    )
