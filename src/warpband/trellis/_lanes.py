"""What the CPU decoders share: each lane of a float32 vector works on a job of its own.

That suits any trellis, since lanes never exchange values. A group is as many jobs as there are
lanes; the last group repeats the last job to fill up.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime import host
from warpband._runtime.arrays import HostArray
from warpband._runtime.jit import inline, kernel
from warpband._runtime.simd import Vector, load, splat, store, vmax, vmin
from warpband._runtime.threads import split
from warpband.trellis._graph import Graph
from warpband.trellis._soft import CERTAIN, LARGEST, SMALLEST, UNREACHABLE
from warpband.trellis._windows import BEGIN, OUT, UNKNOWN, Windows

LANES = host.lanes(np.float32)
_STAGED_VALUES = 1 << 16  # They stay in the second-level cache until they are decoded.
_BRANCHES_FOR_A_THREAD = 1 << 18
_TILE = 128


def run(
    decode: Callable[..., None],
    scratch: Callable[[], tuple[HostArray, ...]],
    graph: Graph,
    values: HostArray,
    windows: Windows,
    dtype: type,
    threads: int,
) -> HostArray | None:
    """Call ``decode(staged, rows, outs, results, *scratch())`` on a few groups at a time.

    ``staged`` is ``[groups, span * width * LANES]``, ``rows [groups, LANES, 6]`` comes from the
    table, and ``outs [groups, LANES]`` says at which step of the flat ``results`` a job's begin.
    """
    frames, steps, width = values.shape
    flat = np.ascontiguousarray(values).reshape(-1)
    flat.flags.writeable = False  # One signature, whether or not the caller's array is locked.
    results: HostArray = np.empty(frames * windows.results * graph.input_bits, dtype)
    jobs, size = frames * len(windows.table), windows.span * width * LANES
    groups = -(-jobs // LANES)
    at_once = min(max(_STAGED_VALUES // size, 1), groups)
    strays = []

    @functools.cache
    def workspace(worker: int) -> tuple[HostArray, ...]:
        staged = host.aligned_zeros((at_once, size), np.float32)
        rows, outs = np.empty((at_once, LANES, 6), np.int32), np.empty((at_once, LANES), np.int64)
        return staged, rows, outs, *scratch()

    def work(worker: int, start: int, stop: int) -> None:
        staged, rows, outs, *rest = workspace(worker)
        for group in range(start, stop, at_once):
            count = min(at_once, stop - group)
            part = staged[:count], rows[:count], outs[:count]
            if _stage(flat, steps, width, windows.table, windows.results, group, jobs, *part):
                strays.append(group)
                return
            decode(*part, results, *rest)

    grain = -(-_BRANCHES_FOR_A_THREAD // (windows.span * len(graph.incoming.other)))
    split(work, groups, threads, grain)
    return None if strays else results.reshape(frames, -1)


@kernel
def _stage(
    values: HostArray,
    steps: int,
    width: int,
    table: HostArray,
    results: int,
    first_group: int,
    jobs: int,
    staged: HostArray,
    rows: HostArray,
    outs: HostArray,
) -> bool:
    """Move jobs into lanes, and say whether a value is out of range."""
    count = staged.shape[1] // LANES
    strays = False
    for group in range(len(staged)):
        for tile in range(0, count, _TILE):
            for lane in range(LANES):
                job = min((first_group + group) * LANES + lane, jobs - 1)
                frame, window = job // len(table), job % len(table)
                if tile == 0:
                    outs[group, lane] = frame * results + table[window, OUT]
                    for column in range(6):
                        rows[group, lane, column] = table[window, column]
                begin = (frame * steps + table[window, BEGIN]) * width
                source = values[begin + tile : begin + min(tile + _TILE, count)]
                target = staged[group, tile * LANES + lane :]
                for i in range(len(source)):
                    size = abs(source[i] * np.float32(1))
                    fits = (size >= np.float32(SMALLEST)) & (size <= np.float32(LARGEST))
                    strays |= not (fits | (size == 0) | (size == np.float32(np.inf)))
                for i in range(len(source)):
                    target[np.uint64(i * LANES)] = source[i]
    return strays


@inline
def price_labels(values: HostArray, step: int, width: int, patterns: Any, costs: HostArray) -> None:
    """Fill ``costs [labels + 2 * width, LANES]``, whose last rows are scratch, for one step."""
    labels = len(patterns)
    for j in range(width):
        llr = load(values, (step * width + j) * LANES)
        store(costs, (labels + 2 * j) * LANES, vmin(vmax(0 - llr, 0), CERTAIN))
        store(costs, (labels + 2 * j + 1) * LANES, vmin(vmax(llr, 0), CERTAIN))
    for label in range(labels):
        cost = load(costs, (labels + (patterns[label] & 1)) * LANES)
        for j in range(1, width):
            cost = cost + load(costs, (labels + 2 * j + (patterns[label] >> j & 1)) * LANES)
        store(costs, label * LANES, cost)


@inline
def set_boundary(metrics: HostArray, at: int, states: int, known: HostArray) -> None:
    """The costs of being in each state, given a state or UNKNOWN for each lane."""
    for state in range(states):
        store(metrics, at + state * LANES, splat(np.float32(UNREACHABLE)))
    for lane in range(LANES):
        unknown = known[lane] == UNKNOWN
        for state in range(0 if unknown else known[lane], states if unknown else known[lane] + 1):
            metrics[at // LANES + state, lane] = 0


@inline
def normalise(metrics: HostArray, at: int, states: int) -> Vector:
    """Subtract the least cost from all, and return it."""
    least = load(metrics, at)
    for state in range(1, states):
        least = vmin(least, load(metrics, at + state * LANES))
    for state in range(states):
        offset = at + state * LANES
        store(metrics, offset, vmin(load(metrics, offset) - least, UNREACHABLE))
    return least
