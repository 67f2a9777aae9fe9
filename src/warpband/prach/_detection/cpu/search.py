"""The search for the highest peak, which leaves out the roots and lags that cannot matter.

Whatever its delay, a root times the conjugate of its neighbouring subcarrier is a tone. Its
frequency names the root, and its size is the share of the rows that the root explains. So one
transform shows the strong UEs of all roots, and only those roots need to be searched.

Weak UEs take a search of every root. Where the windows are narrow, that is a screen of the lags
near them, after which the best roots are searched at every lag.
"""

import math

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline
from warpband._runtime.cpu.simd import convert, load, mask_bits, reduce_max, splat, store, vmax
from warpband.prach._detection import plan as p
from warpband.prach._detection.cpu import state as st
from warpband.prach._detection.cpu import transform as tr
from warpband.prach._detection.cpu.state import LANES, ROWS, TAIL, WIDE, Record
from warpband.prach._detection.cpu.tables import Layout, Tables, Window
from warpband.prach._detection.cpu.transform import PROFILE

_SIGMAS = 3.0  # Noise moves a tone's size by less than this, and makes none as large.
_SUSPECT = 2.0  # A tone this far out may be a UE outside the windows. Noise makes one in 55.
_SCREEN_ERROR = 1.1  # The most that aliases take from a peak near the threshold.
_FEW_PATHS = 16  # With more, searching their roots one by one costs as much as searching all.


@helper
def _scan(
    s: Record, v: HostArray, work: HostArray, layout: Layout, ramps: HostArray, first_root: int
) -> None:
    """Search a layout's roots at every lag, and keep the peak if it is the highest so far.

    With a root's slot for ``ramps``, the layout for one root searches that root.
    """
    images = 2 * s.reach + 1
    size = len(layout.order)
    for group in range(len(layout.table) // images):
        for ramp in range(len(ramps)):
            accumulate = False
            for row in range(s.rows):
                for image in range(images if s.energy[row] > p.DEAD else 0):
                    table = layout.table[group * images + image]
                    begun = tr.fold(s, v, ROWS + row, s.energy[row], ramps, ramp, table, size, work)
                    tr.transform(work, tr.FIRST, size, begun, accumulate, False)
                    accumulate = True
            even = odd = splat(np.int32(0))
            for n in range(size):
                powers = tr.get(work, PROFILE + n)
                even, odd = vmax(even, powers[0]), vmax(odd, powers[1])
            highest = reduce_max(vmax(even, odd))
            if highest / tr.UNIT > s.peak:
                lanes = mask_bits(even == highest) | mask_bits(odd == highest) << LANES
                lane = n = 0
                while not lanes >> lane & 1:
                    lane += 1
                while work[np.uint64((PROFILE + n) * WIDE + lane)] != highest:
                    n += 1
                point = (layout.order[n] * len(ramps) + ramp) * layout.share + lane % layout.share
                s.peak = highest / tr.UNIT
                s.peak_root = first_root + (group * WIDE + lane) // layout.share
                s.peak_lag = point * s.length / (size * len(ramps) * layout.share)


@helper
def _scan_best(
    s: Record, v: HostArray, work: HostArray, one: Layout, roots: HostArray, least: float
) -> bool:
    """Search the roots whose bounds exceed ``least``, until the peak beats all. True if it does."""
    while True:
        root, bound = 0, 0.0
        for other in range(len(roots)):
            if s.bounds[other] > bound:
                root, bound = other, s.bounds[other]
        if bound <= max(s.peak, least):
            return bool(bound <= s.peak)
        _scan(s, v, work, one, roots[root : root + 1], root)
        s.bounds[root] = 0


@inline
def _grid_loss(s: Record, one: Layout) -> float:
    """The amplitude that is left half-way between two points of the grid."""
    angle = math.pi * s.length / (2 * len(one.order) * one.share)
    return float(math.sin(angle) / angle)


@inline
def highest_metric(s: Record, tables: Tables) -> float:
    """The most that refining can make of the state's peak, by Bernstein's inequality."""
    loss = math.cos(math.pi * s.span / p.REFINE_SPAN / 2) ** 2
    share = s.peak * s.length / (s.subcarriers * loss)
    threshold = tables.cell[0].threshold[st.live_rows(s) - 1]
    return float(s.subcarriers * share / (max(1 - share, 0.0) * threshold))


@helper
def _bound_by_tones(
    s: Record, v: HostArray, work: HostArray, one: Layout, tones: HostArray
) -> float:
    """Set the bounds. Returns the deviation of the noise in them, or 0 if tones cannot show."""
    st.clear(v, TAIL)
    for row in range(s.rows):
        weight = np.float32(1 / s.energy[row])
        at = 2 * (ROWS + row) * v.shape[2] + 1
        for n in range(0, v.shape[2] if s.energy[row] > p.DEAD else 0, LANES):
            after = load(v, at + n) * weight, load(v, at + n + v.shape[2]) * weight
            z = st.times_conjugate(after, st.get(v, ROWS + row, n))
            st.put(v, TAIL, n, st.plus(st.get(v, TAIL, n), z))
    energy = st.dot(v, TAIL, TAIL).real
    if 2 * energy * s.length < st.live_rows(s):  # Noise has twice this, unless it has gaps.
        return 0.0
    begun = tr.fold(s, v, TAIL, energy, one.ramps, 0, one.table[0], len(one.order), work)
    tr.transform(work, tr.FIRST, len(one.order), begun, False, False)
    noise = math.sqrt(energy) / _grid_loss(s, one)
    for root in range(len(tones)):
        size = math.sqrt(np.float32(work[tones[root]] * (s.length / tr.UNIT)))
        s.bounds[root] = (size + _SIGMAS) * noise
    return noise


@helper
def _bound_by_windows(s: Record, v: HostArray, work: HostArray, window: Window) -> None:
    """Bound the peaks near the windows, for the roots that have not been searched."""
    for group in range(len(window.table)):
        accumulate = False
        for row in range(s.rows):
            if s.energy[row] > p.DEAD:
                tr.decimate(s, v, row, window.centre, window.table[group], work)
                tr.transform(work, tr.SECOND, tr.SIZE, False, accumulate, True)
                tr.transform(work, tr.FIRST, tr.SIZE, False, accumulate, True)
                accumulate = True
        even = odd = st.zero()
        for half in range(2):
            for n in range(tr.SIZE):
                weight = window.weights[half, n]
                if weight:
                    powers = tr.get(work, PROFILE + half * tr.SECOND + n)
                    even = vmax(even, convert(powers[0], np.float32) * weight)
                    odd = vmax(odd, convert(powers[1], np.float32) * weight)
        store(v[TAIL], 0, even)
        store(v[TAIL], LANES, odd)
        for lane in range(WIDE):
            if s.bounds[group * WIDE + lane]:
                s.bounds[group * WIDE + lane] = _SCREEN_ERROR * v[TAIL, 0, lane]


@helper
def search(
    s: Record, v: HostArray, work: HostArray, tables: Tables, paths: HostArray, exhaustive: bool
) -> float:
    """Set the state's peak. Returns the marginal metric: the lowest that what was left out could
    raise to 1.

    A peak whose metric is closer to 1 than that, or higher without being taken, calls for an
    ``exhaustive`` search, which leaves out nothing.
    """
    one = tables.one
    s.peak = s.peak_root = -1
    noise = 0.0
    if len(tables.tones) and not exhaustive:
        noise = _bound_by_tones(s, v, work, one, tables.tones)
    if noise:
        # Where one UE lies outside the windows, there may be more whose tones do not show.
        narrow = len(tables.window.table) > 0 and s.path_count <= _FEW_PATHS
        for index in range(s.path_count):
            narrow = narrow and paths[index].preamble >= 0
        tone = _SUSPECT if narrow else _SIGMAS
        if _scan_best(s, v, work, one, tables.roots, (tone + _SIGMAS) * noise):
            return 1.0
        if narrow:
            _bound_by_windows(s, v, work, tables.window)
            for index in range(s.path_count):
                if s.bounds[paths[index].root]:  # A CFO puts images outside the window.
                    s.bounds[paths[index].root] = math.inf
            # A UE left outside the windows counts as noise, with at most its tone's bound.
            rows = st.live_rows(s)
            marginal = 1 - (_SUSPECT + _SIGMAS) * noise / rows
            threshold = tables.cell[0].threshold[rows - 1]
            least = marginal * threshold / s.length * _grid_loss(s, one) ** 2
            _scan_best(s, v, work, one, tables.roots, least)
            return marginal
    _scan(s, v, work, tables.every, tables.every.ramps, 0)
    return math.inf
