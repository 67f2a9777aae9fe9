"""Successive interference cancellation: the loop over each occasion's peaks, as in the reference.

Layout. ``s`` and ``v`` are the worker's state and vectors (state.py), ``f`` its lags (blanking.py),
and ``tables`` the cell's (tables.py). ``paths`` lists what has been cancelled.

Steps, for each occasion:

1. ``make_rows`` averages each port's symbols, and drops interference.
2. ``search`` finds the highest peak, and ``measure`` weighs it against the CFAR threshold.
3. Unless it stands out clearly, busy bands are dropped. If there were any, back to step 2.
4. ``_cancel_peak`` cancels a known path's Doppler images, or else the peak as a new path. If that
   is a known UE's, its root is blanked. Back to step 2.
5. Once no peak passes, ``_report`` gives each preamble its strongest path's delay.
"""

import math

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline, kernel
from warpband.prach._detection import plan as p
from warpband.prach._detection.cpu import blanking, owners
from warpband.prach._detection.cpu import state as st
from warpband.prach._detection.cpu.blanking import PROFILE
from warpband.prach._detection.cpu.cancellation import add_template, cancel, signal_taken
from warpband.prach._detection.cpu.peak import Peak, measure
from warpband.prach._detection.cpu.rows import drop_bands, drop_tones, make_rows
from warpband.prach._detection.cpu.search import highest_metric, search
from warpband.prach._detection.cpu.state import Record
from warpband.prach._detection.cpu.tables import Tables
from warpband.prach._tables import PREAMBLES

_OTHER = -1  # In the gate: a strong lag of another UE, whose main lobe must stay whole.


@helper
def _refit(
    s: Record, v: HostArray, cell: Record, roots: HostArray, paths: HostArray, judge: bool
) -> None:
    """Put each path back and fit it again, now that the others no longer disturb it."""
    s.paths_at_refit = s.path_count
    overfit = (1 - p.FIT_DIMENSIONS * s.path_count / s.subcarriers) ** 2
    for index in range(s.path_count):
        path = paths[index]
        st.make_template(s, v, roots, path.root, path.lag)
        add_template(s, v, path, 1.0)
        peak = measure(s, v, cell, roots, path.root, path.lag, 0)
        path.delay += peak.lag - path.lag
        path.lag = peak.lag
        path.power = peak.power
        if judge:
            path.metric = peak.metric * overfit / (1 if index < s.trusted else p.DEBT_PENALTY)
        st.make_template(s, v, roots, path.root, path.lag)
        path.energy = cancel(s, v, path) / st.visible(s, path.root)


@helper
def _power_near(f: HostArray, points: HostArray, point: int, reach: int) -> float:
    """The profile's highest at a point and its neighbours."""
    power = 0.0
    for near in range(point - reach, point + reach + 1):  # Reversing its bits twice gives it back.
        power = max(power, f[PROFILE, 0, points[near & len(points) - 1]])
    return power


@helper
def _blank(s: Record, v: HostArray, f: HostArray, tables: Tables, paths: HostArray) -> float:
    """Blank the strong lags that the paths of the peak's root explain. Returns their energy."""
    cell = tables.cell[0]
    root = s.peak_root
    points = tables.points
    spacing = s.length / len(points)
    blanking.make_profile(s, v, f, tables, root)
    step = cell.doppler_lag[root]
    k = math.ceil(p.SIDE_LOBE / owners.distance(s, step))
    for index in range(s.path_count):
        path = paths[index]
        if path.root == root:
            reach = round(path.width)
            above = _power_near(f, points, round((path.lag + k * step) / spacing), reach)
            below = _power_near(f, points, round((path.lag - k * step) / spacing), reach)
            path.images = max(path.images, min(above, below) * (k + s.largest_cfo) ** 2)
    count = others = 0
    for n in range(len(points)):
        if f[PROFILE, 1, n] > 1:
            excess = owners.excess(f[PROFILE, 0, n], f[PROFILE, 1, n])
            for index in range(s.path_count):
                path = paths[index]
                if path.root == root and owners.explains(
                    s, cell, path, points[n] * spacing, excess
                ):
                    count += 1
                    break
            else:
                f[PROFILE, 1, n] = _OTHER
                others += 1
    for n in range(len(points) if others else 0):
        for side in range(-1, 2 if f[PROFILE, 1, n] == _OTHER else -1, 2):
            neighbour = points[points[n] + side & len(points) - 1]
            if f[PROFILE, 1, neighbour] > 1:
                f[PROFILE, 1, neighbour] = 0
                count -= 1
    before = st.residual(s)
    blanking.subtract_gated(s, v, f, tables, root)
    dimensions = count * s.subcarriers / len(points)
    s.taken[root] += dimensions
    s.blanked += dimensions
    return signal_taken(s, before, dimensions)


@inline
def _add_path(s: Record, cell: Record, paths: HostArray, peak: Peak, owner: int) -> bool:
    """Record the peak as the last path. Returns whether its UE is a known one."""
    preamble, delay = owners.window(s, cell, s.peak_root, peak.lag)
    mirror = False
    for index in range(s.path_count):
        mirror |= owners.is_mirror(s, cell, peak, paths[index])
    if owner >= 0 and paths[owner].preamble != preamble:
        preamble, delay = paths[owner].preamble, math.nan
    elif mirror:
        preamble = -1
    known = owner >= 0
    for index in range(s.path_count):
        known |= paths[index].preamble == preamble >= 0
    path = paths[s.path_count]
    path.root = s.peak_root
    path.lag = peak.lag
    path.power = peak.power
    path.metric = peak.metric
    path.preamble = preamble
    path.delay = delay
    path.skirt = p.SKIRT * path.power * known
    path.images = path.cfo = path.spread = 0
    path.width = p.IMAGE_WIDTH
    path.blanked = False
    path.ghosts = path.power * (1 / math.sqrt(st.visible(s, path.root)) - 1) ** 2
    s.path_count += 1
    s.strongest = max(s.strongest, peak.power)
    s.on_trial |= peak.metric < 1
    s.debt = max(s.debt + 1 - peak.metric, 0.0)
    s.trusted = s.trusted if s.debt else s.path_count
    s.taken[path.root] += p.DEGREE
    return known


@helper
def _cancel_images(
    s: Record, v: HostArray, f: HostArray, tables: Tables, spare: Record, cfo: float
) -> float:
    """Cancel the Doppler images of TEMPLATE, by way of a ``spare`` path. Returns their energy."""
    blanking.spread_template(v, f, tables, cfo)
    return cancel(s, v, spare)


@helper
def _cancel_peak(
    s: Record, v: HostArray, f: HostArray, tables: Tables, paths: HostArray, peak: Peak
) -> bool:
    """Returns whether the paths are to be fitted again."""
    cell = tables.cell[0]
    root = s.peak_root
    blanked = False
    for index in range(s.path_count):
        if paths[index].root == root:
            blanked |= paths[index].blanked
            if s.ues > 1 and owners.distance(s, peak.lag - paths[index].lag) < p.SAME_LAG:
                return True
    owner = -1  # The path whose image it is, or else the first that explains it.
    k = 0
    excess = owners.excess(peak.power, peak.metric)
    for index in range(s.path_count):
        if paths[index].root == root and not k:
            k = owners.image_number(s, v, tables, peak, paths[index], blanked)
            if k or (owner < 0 and owners.explains(s, cell, paths[index], peak.lag, excess)):
                owner = index
    source = paths[max(owner, 0)]
    overlap = owners.distance(s, cell.doppler_lag[root]) < p.SIDE_LOBE
    if k and not source.cfo and (cell.shift_step or not overlap):
        ratio = math.sqrt(peak.power / source.power)
        source.cfo = p.SMALL_CFO if overlap else k * ratio / (1 + ratio)
        source.width = p.IMAGE_WIDTH if overlap else p.CANCELLED_WIDTH
        s.largest_cfo = max(s.largest_cfo, abs(source.cfo))
        st.make_template(s, v, tables.roots, root, source.lag)
        source.spread += _cancel_images(s, v, f, tables, paths[s.path_count], source.cfo)
        return False
    if k and not overlap:
        source.images = max(source.images, min(peak.power * k * k, s.image_ratio * source.power))
    path = paths[s.path_count]
    known = _add_path(s, cell, paths, peak, owner)
    st.make_template(s, v, tables.roots, root, path.lag)
    path.energy = cancel(s, v, path) / st.visible(s, path.root)
    s.ues += not known
    if owner >= 0 and source.cfo and cell.shift_step:
        path.spread += _cancel_images(s, v, f, tables, paths[s.path_count], source.cfo)
    alone = p.OVERLAP_DIMENSIONS if cell.shift_step and overlap else 0
    if known and not s.debt and s.taken[root] >= (p.SHARED_DIMENSIONS if s.ues > 1 else alone):
        path.blanked = True
        for _ in range(p.BLANKINGS):
            before = st.residual(s)
            path.spread += _blank(s, v, f, tables, paths)
            if st.residual(s) > p.BLANKING_GAIN * before:
                break
    return bool(s.ues > 1 and s.path_count > p.REFIT_GROWTH * s.paths_at_refit)


@inline
def _has_room(s: Record, cell: Record) -> bool:
    """Whether another path could be cancelled, and be within the dynamic range."""
    return bool(
        s.subcarriers >= p.MIN_FREEDOM + 2 * s.path_count
        and s.path_count < p.MAX_PATHS
        and st.residual(s) > cell.floor * s.strongest
    )


@inline
def _report(s: Record, cell: Record, paths: HostArray, result: Record) -> None:
    for preamble in range(PREAMBLES):
        result.delay_s[preamble] = math.nan
        result.power_db[preamble] = -math.inf
        result.metric[preamble] = 0
        result.detected[preamble] = False
    found = 0
    for index in range(s.path_count):
        path = paths[index]
        strongest = path.preamble >= 0 and path.metric >= 1 and not math.isnan(path.delay)
        energy = 0.0
        for other in range(s.path_count if strongest else 0):
            rival = paths[other]
            if rival.preamble == path.preamble:
                energy += rival.energy + rival.spread
                if rival.power > path.power and rival.metric >= 1 and not math.isnan(rival.delay):
                    strongest = False
        if strongest:
            found |= 1 << path.preamble
            result.detected[path.preamble] = True
            result.delay_s[path.preamble] = path.delay * cell.sample_s
            result.metric[path.preamble] = path.metric
            result.power_db[path.preamble] = 10 * math.log10(energy / s.subcarriers / s.live_ports)
    result.found = found


@kernel
def detect_each(
    data: HostArray,
    kind: int,
    results: HostArray,
    state: HostArray,
    paths: HostArray,
    v: HostArray,
    f: HostArray,
    work: HostArray,
    tables: Tables,
) -> None:
    """Fill a record of ``results`` for each occasion in ``data``, which is of one of ``KINDS``."""
    s = state[0]
    cell = tables.cell[0]
    for index in range(len(results)):
        for root in range(len(tables.roots)):
            s.taken[root] = 0
        s.path_count = s.trusted = s.ues = s.paths_at_refit = searches = 0
        s.strongest = s.largest_cfo = s.debt = s.blanked = 0
        s.on_trial = False
        energy = make_rows(s, v, data, kind, index * s.ports * s.symbols)
        exhaustive = False
        while energy > 0 and searches < p.MAX_SEARCHES and _has_room(s, cell):
            crowd = st.residual(s) > max(p.CROWD_POWER * s.noise, p.CROWD_SHARE * s.strongest)
            lowest = p.CROWD_METRIC if crowd and s.debt < p.CROWD_DEBT else 1.0
            marginal = search(s, v, work, tables, paths, exhaustive)
            peak = Peak(0.0, 0.0, 0.0, 0.0)
            if s.peak_root >= 0 and (marginal <= 1 or highest_metric(s, tables) >= lowest):
                peak = measure(s, v, cell, tables.roots, s.peak_root, s.peak_lag, s.reach)
            passes = peak.metric >= lowest and peak.power >= cell.floor * s.strongest
            if peak.metric < 2 - marginal if passes else peak.metric > marginal * lowest:
                exhaustive = True  # Too near the threshold for a short cut.
                continue
            searches += 1
            if peak.metric < p.CLEAR and drop_bands(s, v):
                continue
            if _cancel_peak(s, v, f, tables, paths, peak) if passes else s.on_trial:
                _refit(s, v, cell, tables.roots, paths, False)
            if not passes:
                break
            drop_tones(s, v)
        if s.on_trial:
            _refit(s, v, cell, tables.roots, paths, True)
        _report(s, cell, paths, results[index])
        results[index].rssi_db = 10 * math.log10(energy / (s.ports * s.symbols * s.length))
