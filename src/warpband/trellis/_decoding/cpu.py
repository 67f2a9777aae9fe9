"""What the CPU decoders share: each lane of a float32 vector works on a job of its own.

That suits any trellis, since lanes never exchange values. A group is as many jobs as there are
lanes; the last group repeats the last job to fill up.
"""

import abc
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from warpband._runtime.arrays import HostArray, read_only
from warpband._runtime.cpu import host
from warpband._runtime.cpu.jit import inline, kernel
from warpband._runtime.cpu.simd import (
    Vector,
    join,
    load,
    load_as,
    prefetch,
    splat,
    store,
    vmax,
    vmin,
    zip_high,
    zip_low,
)
from warpband._runtime.cpu.threads import split
from warpband._runtime.integers import ceil_div
from warpband.trellis._decoding.plan import Plan
from warpband.trellis._decoding.soft import CERTAIN, LARGEST, SMALLEST, UNREACHABLE
from warpband.trellis._decoding.windows import UNKNOWN, WINDOW, Windows

Workspace: TypeAlias = tuple[HostArray, ...]

JOB = np.dtype([("source", np.int64), ("target", np.int64), *WINDOW.descr])
"""Its first value and its first step of the results, among those of all frames; and its window."""

LANES = host.lanes(np.float32)
NORMALISE_EVERY = 32  # Steps of the Viterbi algorithm.
_AHEAD = 64  # Values. A processor does not follow as many streams as there are lanes.
_STAGED_VALUES = 1 << 16  # They stay in the second-level cache until they are decoded.
_BRANCHES_FOR_A_THREAD = 1 << 18
_NODES_WORTH_KEEPING = 1 << 20  # Scratch for larger windows is freed after each call.


class Runner(abc.ABC):
    """An engine that stages a few groups at a time and hands them to a kernel."""

    dtype: type
    together = 1
    """The groups that the kernel works on at once."""
    checks_range = True
    """False if the kernel sees to values that are out of range."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan = plan
        self.graph = plan.graph
        self._threads = threads
        self._spare: list[Workspace] = []
        self._spare_span = 0

    @abc.abstractmethod
    def scratch(self, span: int) -> Workspace:
        """What the kernel needs for windows of ``span`` steps."""

    @abc.abstractmethod
    def decode(self, tail_biting: bool, *arrays: HostArray) -> bool | None:
        """Run the kernel on ``staged, jobs, results`` and the scratch. True if it gives up.

        ``staged`` is ``[groups, span * width * LANES]``, and ``jobs`` is ``[groups, LANES]``.
        """

    def warmup(self, dtype: Any) -> None:
        for frames in (1, LANES):  # Viterbi has another kernel for too few to fill the lanes.
            values = np.zeros((frames, 1, self.graph.width), dtype)
            self(values, Windows.whole(1, 1, UNKNOWN, UNKNOWN, tail_biting=False))
        if self.plan.tail_biting:
            self(values, Windows.from_each_state(1, 1))

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        frames, steps, width = values.shape
        # Locked, so that there is one signature whether or not the caller's array is.
        flat = read_only(np.ascontiguousarray(values).reshape(-1))
        results: HostArray = np.empty(frames * windows.results * self.graph.input_bits, self.dtype)
        count = frames * len(windows.table)
        layout = self.checks_range, steps, width, windows.table, windows.results
        out_of_range = []
        if self._spare_span != windows.span:
            self._spare_span = windows.span
            self._spare.clear()

        def work(worker: int, start: int, stop: int) -> None:
            try:
                workspace = self._spare.pop()
            except IndexError:
                workspace = self._workspace(windows.span)
            staged, jobs, *scratch = workspace
            for group in range(start, stop, len(jobs)):
                part = staged[: stop - group], jobs[: stop - group]
                is_extreme = _stage(flat, *layout, group, count, *part)
                if is_extreme or self.decode(windows.tail_biting, *part, results, *scratch):
                    out_of_range.append(group)
                    break
            self._spare.append(workspace)

        branches = windows.span * len(self.graph.incoming.other)
        grain = self.together * ceil_div(_BRANCHES_FOR_A_THREAD, branches)
        split(work, ceil_div(count, LANES), self._threads, grain)
        if windows.span * self.graph.states > _NODES_WORTH_KEEPING:
            self._spare.clear()
        return None if out_of_range else results.reshape(frames, -1)

    def _workspace(self, span: int) -> Workspace:
        size = span * self.graph.width * LANES
        groups = self.together * max(_STAGED_VALUES // (self.together * size), 1)
        staged = vectors(groups * size // LANES).reshape(groups, size)
        return staged, np.empty((groups, LANES), JOB), *self.scratch(span)


def vectors(count: int) -> HostArray:
    return host.aligned_zeros((count, LANES), np.float32)


def unrolled(body: Callable[..., None], count: int, most: int) -> Callable[..., None]:
    """A function that calls ``body(first + index, *arguments)`` for ``count`` indices.

    Up to ``most`` calls are in line. Where that is all of them, the compiler reads the tables.
    """
    if count == 1:
        return body
    size = min(count & -count, most, count // 2)
    part = unrolled(body, size, most)

    @inline
    def twice(first: int, *arguments: Any) -> None:
        part(first, *arguments)
        part(first + size, *arguments)

    @inline
    def looped(first: int, *arguments: Any) -> None:
        for index in range(0, count, size):
            part(first + index, *arguments)

    return twice if count == 2 * size and count <= most else looped


@inline
def is_out_of_range(value: Any) -> Any:
    if isinstance(value, (np.int8, np.int16)):
        return False
    size = abs(value)
    fits = (size >= np.float32(SMALLEST)) & (size <= np.float32(LARGEST))
    return not (fits | (size == np.float32(0)) | (size == np.float32(np.inf)))


def _interleaved(count: int) -> Callable[..., Vector]:
    """A function that interleaves a vector of each of ``count`` evenly spaced lanes' jobs."""

    @inline
    def one(values: HostArray, jobs: HostArray, lane: int, at: int) -> Vector:
        at += jobs[lane]["source"]
        prefetch(values, at + _AHEAD)
        return load_as(values, at, np.float32)

    half = one if count == 2 else _interleaved(count // 2)
    apart = LANES // count

    @inline
    def several(values: HostArray, jobs: HostArray, lane: int, at: int) -> Vector:
        even, odd = half(values, jobs, lane, at), half(values, jobs, lane + apart, at)
        return join(zip_low(even, odd), zip_high(even, odd))

    return several


_square = _interleaved(LANES)


@kernel
def _stage(
    values: HostArray,
    checks_range: bool,
    steps: int,
    width: int,
    table: HostArray,
    results: int,
    first_group: int,
    job_count: int,
    staged: HostArray,
    jobs: HostArray,
) -> bool:
    """Move jobs into lanes, and say whether a value is out of range."""
    count = staged.shape[1] // LANES
    whole = count - count % LANES
    out_of_range = False
    for group in range(len(staged)):
        target = staged[group]
        for lane in range(LANES):
            number = min((first_group + group) * LANES + lane, job_count - 1)
            frame = number // len(table)
            window = table[number % len(table)]
            job = jobs[group, lane]
            job["source"] = (frame * steps + window["begin"]) * width
            job["target"] = frame * results + window["out"]
            job["first"], job["last"] = window["first"], window["last"]
            job["start"], job["end"] = window["start"], window["end"]
            source = values[job["source"] : job["source"] + count]
            for i in range(len(source) if checks_range else 0):
                out_of_range |= is_out_of_range(source[i])
            for i in range(whole, count):
                target[i * LANES + lane] = source[i]
        for at in range(0, whole, LANES):
            store(target, at * LANES, _square(values, jobs[group], np.int64(0), at))
    return out_of_range


@inline
def branch_metrics(
    values: HostArray, step: int, width: int, patterns: Any, gamma: HostArray
) -> None:
    """Fill ``gamma [labels + 2 * width, LANES]``, whose last rows are scratch, for one step."""
    labels = len(patterns)
    for j in range(width):
        llr = load(values, (step * width + j) * LANES)
        store(gamma, (labels + 2 * j) * LANES, vmin(vmax(0 - llr, 0), CERTAIN))
        store(gamma, (labels + 2 * j + 1) * LANES, vmin(vmax(llr, 0), CERTAIN))
    for label in range(labels):
        metric = load(gamma, (labels + (patterns[label] & 1)) * LANES)
        for j in range(1, width):
            metric = metric + load(gamma, (labels + 2 * j + (patterns[label] >> j & 1)) * LANES)
        store(gamma, label * LANES, metric)


@inline
def set_boundary(metrics: HostArray, at: int, states: int, known: HostArray) -> None:
    """The metrics of being in each state, given a state or UNKNOWN for each lane."""
    for state in range(states):
        store(metrics, at + state * LANES, splat(np.float32(UNREACHABLE)))
    for lane in range(LANES):
        unknown = known[lane] == UNKNOWN
        for state in range(0 if unknown else known[lane], states if unknown else known[lane] + 1):
            metrics[at // LANES + state, lane] = 0


@inline
def normalise(metrics: HostArray, at: int, states: int) -> Vector:
    """Subtract the least metric from all, and return it."""
    least = load(metrics, at)
    for state in range(1, states):
        least = vmin(least, load(metrics, at + state * LANES))
    for state in range(states):
        offset = at + state * LANES
        store(metrics, offset, vmin(load(metrics, offset) - least, UNREACHABLE))
    return least
