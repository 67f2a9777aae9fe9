"""16-bit Viterbi decoding on the CPU: a vector of path metrics takes two groups of staged jobs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu import host
from warpband._runtime.cpu.jit import helper, inline, kernel
from warpband._runtime.cpu.simd import (
    Vector,
    convert,
    join,
    load,
    local_vectors,
    mask_bits,
    select,
    splat,
    store,
    vabs,
    vmax,
    vmin,
)
from warpband._runtime.integers import ceil_div
from warpband.trellis._code import ConvolutionalCode, taps
from warpband.trellis._decoding import cpu
from warpband.trellis._decoding.cpu import LANES, Workspace, unrolled
from warpband.trellis._decoding.graph import Graph, graph_of
from warpband.trellis._decoding.soft import LARGEST, SMALLEST
from warpband.trellis._decoding.windows import UNKNOWN, Windows
from warpband.trellis._viterbi.fast.plan import (
    CELL,
    FAINT,
    GROUP,
    HEADROOM,
    MOST_CLIPPING,
    SLACK,
    UNFIT,
    Levels,
)

WIDE = 2 * LANES
_DECISIONS = (1 << GROUP) - 1
_Two = tuple[Vector, Vector]


class Engine(cpu.Runner):
    dtype = np.uint8
    together = 2
    checks_range = False
    marks_unfit = True

    def gains(self, values: HostArray, jobs: int) -> bool:
        return jobs > LANES // 2

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        self._scales = Levels.of(self.plan.convolutional).scales(values.dtype)
        return super().__call__(values, windows)

    def scratch(self, span: int) -> Workspace:
        graph = self.graph
        groups = ceil_div(span, GROUP)
        rounded = host.aligned_zeros((span, graph.width, WIDE), np.int16)
        decisions = host.aligned_zeros((groups, graph.states // 4, WIDE), np.uint16)
        metrics = host.aligned_zeros((2 * graph.states, WIDE), np.uint16)
        symbols = np.empty((WIDE, groups), np.uint32)
        state = np.empty(WIDE, np.uint16)
        return rounded, decisions, metrics, state, symbols, symbols.view(np.uint8)

    def decode(self, tail_biting: bool, *arrays: HostArray) -> None:
        _decoder(self.plan.convolutional)(self._scales, *arrays)


@functools.cache
def _decoder(code: ConvolutionalCode) -> Callable[..., None]:
    levels = Levels.of(code)
    full_scale = levels.full_scale
    sweep = _sweep(graph_of(code.trellis), levels.spread)
    trace = _trace(code)

    @kernel
    def decode(
        scales: bool,
        staged: HostArray,
        jobs: HostArray,
        bits: HostArray,
        rounded: HostArray,
        decisions: HostArray,
        metrics: HostArray,
        state: HostArray,
        symbols: HostArray,
        symbol_bytes: HostArray,
    ) -> None:
        lacking = -len(rounded) % GROUP
        for low in range(0, len(staged), 2):
            high = min(low + 1, len(staged) - 1)
            unfit = _round(staged[low], staged[high], full_scale if scales else 0, rounded)
            for lane in range(WIDE):
                job = jobs[low if lane < LANES else high, lane % LANES]
                state[lane] = job["start"] != UNKNOWN
            sweep(rounded, state, decisions, metrics)
            for lane in range(WIDE):
                job = jobs[low if lane < LANES else high, lane % LANES]
                if job["end"] != UNKNOWN:
                    state[lane] = job["end"]
            trace(decisions, state, symbols)
            for lane in range(WIDE):
                job = jobs[low if lane < LANES else high, lane % LANES]
                kept = symbol_bytes[lane, lacking + job["first"] : lacking + job["last"]]
                target = bits[job["target"] :]
                for i in range(len(kept)):
                    target[i] = kept[i]
                if unfit >> lane & 1:
                    target[0] = UNFIT

    return decode


@helper
def _round(low: HostArray, high: HostArray, full_scale: int, rounded: HostArray) -> int:
    """Scale each lane, unless ``full_scale`` is 0. Gives a bit for each lane that is unfit."""
    if not full_scale:
        for at in range(0, len(low), LANES):
            store(rounded, 2 * at, convert(join(load(low, at), load(high, at)), np.int32))
        return 0
    zero = join(splat(np.float32(0)), splat(np.float32(0)))
    peak = total = sent = worst = zero
    for at in range(0, len(low), LANES):
        size = vabs(join(load(low, at), load(high, at)))
        peak = vmax(peak, size)
        total += size
        sent += select(size > 0, zero + 1, 0)
    largest = vmin(vmax(HEADROOM * total / sent, peak / MOST_CLIPPING), peak)
    gain = full_scale / largest
    for first in range(0, len(low), CELL * LANES):
        balance = zero  # 3 * lost - sent
        for at in range(first, min(first + CELL * LANES, len(low)), LANES):
            value = join(load(low, at), load(high, at))
            scaled = value * gain
            off_centre = vabs(vabs(scaled) - (full_scale + 1 + FAINT) / 2)
            is_lost = off_centre > (full_scale + 1 - FAINT) / 2
            balance += select(value != 0, select(is_lost, zero + 2, -1), 0)
            clipped = vmin(vmax(scaled, -full_scale), full_scale)  # NaN becomes a number.
            store(rounded, 2 * at, convert(clipped, np.int32))
        worst = vmax(worst, balance)
    in_range = mask_bits(total / sent >= SMALLEST) & mask_bits(peak <= LARGEST)  # Not with a NaN
    return mask_bits(worst > SLACK) | ~in_range


def _sweep(graph: Graph, spread: int) -> Callable[..., None]:
    """Stores bound a single step. So four states at a time take two steps in registers."""
    states, width, patterns = graph.states, graph.width, graph.patterns
    labels = len(patterns)
    size = states * WIDE
    quarter = states // 4
    gamma_rows = 4 * labels + 2 * width
    # Each butterfly's rows of gamma, as offsets.
    rows = (graph.incoming.label.reshape(-1, 4) + np.array([0, labels, 0, labels])) * WIDE

    @inline
    def branch_metrics(rounded: Any, step: int, phase: int, base: Vector, gamma: Any) -> None:
        """``gamma`` has, for two steps, a row for each label and the same with the decision's
        mark. Scratch follows."""
        for j in range(width):
            value = load(rounded, (step * width + j) * WIDE) << GROUP
            store(gamma, (4 * labels + 2 * j) * WIDE, vmax(value, 0) - value)
            store(gamma, (4 * labels + 2 * j + 1) * WIDE, vmax(value, 0))
        for each in range(labels):
            metric = base
            for j in range(width):
                metric += load(gamma, (4 * labels + 2 * j + (patterns[each] >> j & 1)) * WIDE)
            at = (phase % 2 * 2 * labels + each) * WIDE
            store(gamma, at, metric)
            store(gamma, at + labels * WIDE, metric + (1 << phase))

    @inline
    def butterfly(index: int, lower: Vector, upper: Vector, gamma: Any, phase: int) -> _Two:
        """From states ``index`` and half the states higher, to ``2 * index`` and the next."""
        at = phase % 2 * 2 * labels * WIDE
        even = lower + load(gamma, at + rows[index, 0]), upper + load(gamma, at + rows[index, 1])
        odd = lower + load(gamma, at + rows[index, 2]), upper + load(gamma, at + rows[index, 3])
        return vmin(even[0], even[1]), vmin(odd[0], odd[1])

    @inline
    def two_steps(word: int, metrics: Any, old: int, gamma: Any) -> tuple[Vector, ...]:
        """The metrics of the four states from ``4 * word`` on."""
        at = old + word * WIDE
        low = butterfly(word, load(metrics, at), load(metrics, at + size // 2), gamma, 0)
        at += size // 4
        high = butterfly(word + quarter, load(metrics, at), load(metrics, at + size // 2), gamma, 0)
        first = butterfly(2 * word, low[0], high[0], gamma, 1)
        return first + butterfly(2 * word + 1, low[1], high[1], gamma, 1)

    @inline
    def end_group(word: int, four: tuple[Vector, ...], metrics: Any, words: Any) -> None:
        """Move the decisions out of the metrics."""
        packed = splat(np.uint16(0))
        for place in range(4):
            store(metrics, (4 * word + place) * WIDE, four[place] & ~_DECISIONS)
            packed |= (four[place] & _DECISIONS) << GROUP * place
        store(words, word * WIDE, packed)

    @inline
    def first_half(word: int, metrics: Any, gamma: Any) -> None:
        four = two_steps(word, metrics, 0, gamma)
        for place in range(4):
            store(metrics, size + (4 * word + place) * WIDE, four[place])

    @inline
    def second_half(word: int, metrics: Any, gamma: Any, words: Any) -> None:
        end_group(word, two_steps(word, metrics, size, gamma), metrics, words)

    first_halves = unrolled(first_half, quarter, quarter)
    second_halves = unrolled(second_half, quarter, quarter)

    @helper
    def begin(rounded: HostArray, known: Vector, metrics: Any, words: Any) -> None:
        """Set the first metrics, and take the steps of the short group one by one."""
        gamma = local_vectors(gamma_rows, np.uint16)
        count = len(rounded) % GROUP
        at = count % 2 * size
        for each in range(states):
            store(metrics, at + each * WIDE, known * (min(each, 1) * (spread + 1) << GROUP))
        for step in range(count):
            phase = GROUP - count + step
            branch_metrics(rounded, step, phase, splat(np.uint16(0)), gamma)
            for index in range(states // 2):
                lower = load(metrics, at + index * WIDE)
                upper = load(metrics, at + index * WIDE + size // 2)
                even, odd = butterfly(index, lower, upper, gamma, phase)
                store(metrics, size - at + 2 * index * WIDE, even)
                store(metrics, size - at + (2 * index + 1) * WIDE, odd)
            at = size - at
        for word in range(quarter if count else 0):
            at = 4 * word * WIDE
            low = load(metrics, at), load(metrics, at + WIDE)
            high = load(metrics, at + 2 * WIDE), load(metrics, at + 3 * WIDE)
            end_group(word, low + high, metrics, words)

    @helper
    def sweep(rounded: HostArray, state: HostArray, decisions: HostArray, metrics: Any) -> None:
        """``state`` comes as 1 where a lane starts in state 0, and leaves as its best one."""
        begin(rounded, load(state, 0), metrics, decisions[0])
        gamma = local_vectors(gamma_rows, np.uint16)
        zero = splat(np.uint16(0))
        for step in range(len(rounded) % GROUP, len(rounded), GROUP):
            # The group's first branches lower all metrics.
            excess = vmax(load(metrics, 0), spread << GROUP) - (spread << GROUP)
            branch_metrics(rounded, step, 0, zero - excess, gamma)
            branch_metrics(rounded, step + 1, 1, zero, gamma)
            first_halves(0, metrics, gamma)
            branch_metrics(rounded, step + 2, 2, zero, gamma)
            branch_metrics(rounded, step + 3, 3, zero, gamma)
            second_halves(0, metrics, gamma, decisions[np.uint64((step + GROUP - 1) // GROUP)])
        least, best = load(metrics, 0), splat(np.uint16(0))
        for each in range(1, states):
            metric = load(metrics, each * WIDE)
            best = select(metric < least, each, best)
            least = vmin(metric, least)
        store(state, 0, best)

    return sweep


def _trace(code: ConvolutionalCode) -> Callable[..., None]:
    memory = code.constraint_length - 1
    # For a group's decisions above its final state: its first state, and a byte for each bit.
    decisions, final = np.divmod(np.arange(1 << (GROUP + memory)), 1 << memory)
    ages = np.arange(GROUP)[::-1]
    entered = (decisions[:, None] >> ages[::-1] & 1) @ (1 << ages) << memory | final
    earlier = (entered >> GROUP).astype(np.uint8)
    bits = np.bitwise_count(entered[:, None] >> ages & taps(code)[1]) & 1
    messages = bits.astype(np.uint8).view(np.uint32).ravel()

    @helper
    def trace(decisions: HostArray, state: HostArray, symbols: HostArray) -> None:
        for back in range(len(decisions)):
            group = np.uint64(len(decisions) - 1 - back)
            for lane in range(WIDE):
                now = np.int64(state[lane])
                word = np.int64(decisions[group, np.uint64(now >> 2), lane])
                index = np.uint64((word >> GROUP * (now & 3) & _DECISIONS) << memory | now)
                state[lane] = earlier[index]
                symbols[lane, group] = messages[index]

    return trace
