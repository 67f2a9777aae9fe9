"""The Viterbi algorithm with a job in each vector lane, compiled for one trellis."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline, kernel
from warpband._runtime.cpu.simd import Vector, load, mask_bits, select, splat, store, vmin
from warpband.trellis._decoding import cpu
from warpband.trellis._decoding.cpu import LANES, Workspace, unrolled, vectors
from warpband.trellis._decoding.graph import Graph
from warpband.trellis._decoding.soft import UNREACHABLE
from warpband.trellis._decoding.windows import UNKNOWN, Windows
from warpband.trellis._viterbi.cpu import across_states

_IDLE = -2  # In place of a state: the lane has nothing to do in this pass.


class Engine(cpu.Runner):
    dtype = np.uint8

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        is_few = len(values) * len(windows.table) <= LANES // 2
        if is_few and not windows.tail_biting and across_states.suits(self.graph):
            return across_states.decode(self.graph, values, windows)
        return super().__call__(values, windows)

    def scratch(self, span: int) -> Workspace:
        graph = self.graph
        survivors = np.empty((span, graph.states * (1 if _is_binary(graph) else LANES)), np.uint16)
        symbols = np.empty((LANES, span), np.uint8)
        pinned, state = np.empty((2, LANES), np.int32)
        metrics = vectors(2 * graph.states)
        gamma = vectors(len(graph.patterns) + 2 * graph.width)
        return survivors, symbols, pinned, state, metrics, gamma, vectors(graph.states), *vectors(2)

    def decode(self, tail_biting: bool, *arrays: HostArray) -> None:
        _decoder(self.graph, tail_biting)(*arrays)


def _is_binary(graph: Graph) -> bool:
    """Whether one bit names a survivor. Otherwise each lane stores its branch's index."""
    return graph.fan == 2 and graph.states % 2 == 0


@functools.cache
def _decoder(graph: Graph, tail_biting: bool) -> Callable[..., None]:
    states, k = graph.states, graph.input_bits
    sweep = _sweep(graph)
    trace = _trace(graph)

    @kernel
    def decode(
        staged: HostArray,
        jobs: HostArray,
        bits: HostArray,
        survivors: HostArray,
        symbols: HostArray,
        pinned: HostArray,
        state: HostArray,
        metrics: HostArray,
        gamma: HostArray,
        bounds: HostArray,
        best: HostArray,
        shifts: HostArray,
    ) -> None:
        """A tail-biting frame is first swept from all states at once. If the best path does not
        bite its tail, each state's metric ``bounds`` that of its tail-biting path from below, and
        states are ``pinned`` in that order until the bound passes the ``best`` such path."""
        for group in range(len(staged)):
            for lane in range(LANES):
                pinned[lane] = jobs[group, lane]["start"]
            first_pass = searching = True
            while searching:
                store(shifts, 0, sweep(staged[group], pinned, survivors, metrics, gamma))
                if first_pass:
                    _find_least(metrics, states, pinned)
                    for lane in range(LANES):
                        if jobs[group, lane]["end"] != UNKNOWN:
                            pinned[lane] = jobs[group, lane]["end"]
                if tail_biting and first_pass:
                    for each in range(states):
                        store(bounds, each * LANES, load(metrics, each * LANES) + load(shifts, 0))
                elif tail_biting:
                    _keep_improvements(metrics, shifts, pinned, best)
                for lane in range(LANES):
                    state[lane] = max(pinned[lane], 0)
                trace(survivors, state, symbols)
                for lane in range(LANES):
                    if pinned[lane] != _IDLE:
                        job = jobs[group, lane]
                        kept = symbols[lane, job["first"] : job["last"]]
                        target = bits[k * job["target"] :]
                        for i in range(k * len(kept)):
                            target[i] = kept[np.uint64(i // k)] >> (k - 1 - i % k) & 1
                searching = False
                if tail_biting:
                    for lane in range(LANES if first_pass else 0):
                        best[lane] = -np.inf if state[lane] == pinned[lane] else np.inf
                    searching = _pin_next_states(bounds, states, best, pinned)
                first_pass = False

    return decode


@inline
def _find_least(metrics: HostArray, states: int, found: HostArray) -> None:
    least, best = load(metrics, 0), splat(np.int32(0))
    for state in range(1, states):
        metric = load(metrics, state * LANES)
        best = select(metric < least, splat(np.int32(state)), best)
        least = vmin(metric, least)
    store(found, 0, best)


@inline
def _keep_improvements(metrics: Any, shifts: Any, pinned: HostArray, best: HostArray) -> None:
    """A lane whose tail-biting path is no better than its best one idles through the traceback."""
    for lane in range(LANES):
        if pinned[lane] != _IDLE:
            metric = metrics[pinned[lane], lane] + shifts[lane]
            if metric < best[lane]:
                best[lane] = metric
            else:
                pinned[lane] = _IDLE


@inline
def _pin_next_states(bounds: HostArray, states: int, best: HostArray, pinned: HostArray) -> bool:
    """Choose the state that each lane tries next, and say whether any lane has one."""
    _find_least(bounds, states, pinned)
    any_left = False
    for lane in range(LANES):
        if bounds[pinned[lane], lane] < best[lane]:
            bounds[pinned[lane], lane] = np.inf
            any_left = True
        else:
            pinned[lane] = _IDLE
    return any_left


def _sweep(graph: Graph) -> Callable[..., Vector]:
    states, width, patterns = graph.states, graph.width, graph.patterns
    is_binary = _is_binary(graph)
    advance = unrolled(_two_states(graph), states // 2, 128) if is_binary else _all_states(graph)

    @helper
    def sweep(
        values: HostArray,
        start: HostArray,
        survivors: HostArray,
        metrics: HostArray,
        gamma: HostArray,
    ) -> Vector:
        """Leave the final metrics in the first half of ``metrics``, less the returned shift."""
        half = states * LANES
        at = len(survivors) % 2 * half
        cpu.set_boundary(metrics, at, states, start)
        shift = splat(np.float32(0))
        for step in range(len(survivors)):
            cpu.branch_metrics(values, step, width, patterns, gamma)
            advance(0, metrics, at, half - at, gamma, survivors[step])
            at = half - at
            if (step + 1) % cpu.NORMALISE_EVERY == 0:
                shift = shift + cpu.normalise(metrics, at, states)
        return shift

    return sweep


def _two_states(graph: Graph) -> Callable[..., None]:
    """All loads come before the stores, so the compiler shares them within a butterfly."""
    source, label = graph.incoming.other, graph.incoming.label

    @inline
    def advance(pair: int, metrics: Any, old: int, new: int, gamma: Any, survivors: Any) -> None:
        b = 4 * pair
        w = load(metrics, old + source[b] * LANES) + load(gamma, label[b] * LANES)
        x = load(metrics, old + source[b + 1] * LANES) + load(gamma, label[b + 1] * LANES)
        y = load(metrics, old + source[b + 2] * LANES) + load(gamma, label[b + 2] * LANES)
        z = load(metrics, old + source[b + 3] * LANES) + load(gamma, label[b + 3] * LANES)
        store(metrics, new + 2 * pair * LANES, vmin(x, w))
        store(metrics, new + (2 * pair + 1) * LANES, vmin(z, y))
        survivors[np.uint64(2 * pair)] = mask_bits(x < w)
        survivors[np.uint64(2 * pair + 1)] = mask_bits(z < y)

    return advance


def _all_states(graph: Graph) -> Callable[..., None]:
    states = graph.states
    first, source, label, _ = graph.incoming

    @inline
    def advance(_: int, metrics: Any, old: int, new: int, gamma: Any, survivors: Any) -> None:
        for state in range(states):
            least, best = splat(np.float32(UNREACHABLE)), splat(np.int32(0))
            for b in range(first[state], first[state + 1]):
                metric = load(metrics, old + source[b] * LANES) + load(gamma, label[b] * LANES)
                best = select(metric < least, splat(np.int32(b)), best)
                least = vmin(metric, least)
            store(metrics, new + state * LANES, least)
            store(survivors, state * LANES, best)

    return advance


def _trace(graph: Graph) -> Callable[..., None]:
    _, source, _, symbol = graph.incoming
    binary = _is_binary(graph)

    @helper
    def trace(survivors: HostArray, state: HostArray, symbols: HostArray) -> None:
        """Follow each lane back from ``state``, and leave there the state that it came from."""
        for back in range(len(survivors)):
            step = np.uint64(len(survivors) - 1 - back)
            for lane in range(LANES):
                now = np.uint32(state[lane])
                if binary:
                    branch = np.uint32(2 * now + (survivors[step, now] >> lane & 1))
                else:
                    branch = survivors[step, np.uint32(now * LANES + lane)]
                state[lane] = source[branch]
                symbols[lane, step] = symbol[branch]

    return trace
