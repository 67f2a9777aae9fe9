"""Whose a peak or a lag is. reference/paths.py gives the reasons."""

import math

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline
from warpband.prach._detection import plan as p
from warpband.prach._detection.cpu import state as st
from warpband.prach._detection.cpu.peak import Peak, measure
from warpband.prach._detection.cpu.state import Record
from warpband.prach._detection.cpu.tables import Tables
from warpband.prach._tables import PREAMBLES


@inline
def distance(s: Record, lag: float) -> float:
    """From zero, around the circle of L_RA lags."""
    return float(abs(lag - s.length * np.rint(lag / s.length)))


@inline
def excess(power: float, metric: float) -> float:
    """The least power that, with noise up to the threshold, makes a peak of this power."""
    return power * (1 - 1 / math.sqrt(max(metric, 1.0))) ** 2


@helper
def explains(s: Record, cell: Record, path: Record, lag: float, power: float) -> bool:
    """Whether this much power at a lag of the path's root may come from the path's UE."""
    if path.preamble >= 0 and cell.shift_step == 0:
        return True
    late = path.delay + lag - path.lag + p.EARLY
    if late - s.length * np.floor(late / s.length) < cell.window + p.EARLY:
        return True
    apart = distance(s, lag - path.lag)
    if apart < (p.SIDE_LOBE if power < p.SIDE_LOBE_RATIO * path.power else p.SAME_PATH):
        return True
    left = power - path.ghosts - path.skirt / apart**2
    if left < 0:
        return True
    limit = p.IMAGE_MARGIN * path.images / left
    falling = 1 / path.width**2
    u = cell.physical_root[path.root]
    image = (round(lag - path.lag) - p.IMAGE_REACH) * u % s.length  # The image at each whole lag.
    for away in range(-p.IMAGE_REACH, p.IMAGE_REACH + 1 if limit > 1 else -p.IMAGE_REACH):
        k = min(image, s.length - image)
        if 0 < k * k * max(away * away * falling, 1.0) < limit:
            return True
        image += u - s.length * (image + u >= s.length)
    return False


@inline
def is_mirror(s: Record, cell: Record, peak: Peak, path: Record) -> bool:
    """Whether the peak is a receiver's I/Q image of the path: on root L_RA - u, d_u later."""
    u = cell.physical_root[path.root]
    return bool(
        u + cell.physical_root[s.peak_root] == s.length
        and peak.power < p.MIRROR_RATIO * path.power
        and distance(s, np.rint(peak.lag - path.lag) * u - 1) <= p.MIRROR_REACH
    )


@helper
def image_number(
    s: Record, v: HostArray, tables: Tables, peak: Peak, path: Record, blanked: bool
) -> int:
    """Which of a path's nearest Doppler images the peak is; 0 if it may be another UE."""
    step = tables.cell[0].doppler_lag[path.root]
    ratio = peak.power / path.power
    if ratio > s.image_ratio or peak.metric < 1:
        return 0
    if s.rows == s.live_ports and peak.power * s.symbols > s.noise:
        return 0
    certain = path.cfo != 0 or distance(s, step) < p.SIDE_LOBE
    nearest, offset = 0, p.SIDE_LOBE if certain else p.SAME_PATH
    for k in (1, -1, 2, -2):
        own = distance(s, peak.lag - path.lag - k * step)
        if own < offset and (abs(k) == 1 or (certain and not blanked)):
            nearest, offset = k, own
    if certain or not nearest:
        return nearest
    if s.ues == 1 and 0 < p.IMAGE_LIMIT * path.images < peak.power:
        return 0
    expected = 1 / (1 + 2 * math.sqrt(ratio)) ** 2
    rows = st.live_rows(s)
    noisy = expected * peak.snr < p.SIGMAS**2 * math.sqrt(rows)
    if ratio < 0.8 and (noisy or blanked or distance(s, 2 * step) < p.SIDE_LOBE):
        return nearest
    opposite = measure(s, v, tables.cell[0], tables.roots, path.root, path.lag - nearest * step, 0)
    return nearest if opposite.power > (expected / 4 + rows / peak.snr) * peak.power else 0


@inline
def window(s: Record, cell: Record, root: int, lag: float) -> tuple[int, float]:
    """The preamble whose window holds a lag, and the delay in it; or -1 and NaN."""
    for preamble in range(PREAMBLES):
        for image in range(-s.reach, s.reach + 1 if cell.root[preamble] == root else -s.reach):
            # The lag is the delay less C_v (TS 38.211 6.3.3.1).
            late = lag + cell.shift[preamble] - image * cell.doppler_lag[root]
            delay = late - s.length * np.floor((late + p.EARLY) / s.length)
            if delay < cell.window:
                return preamble, delay
    return -1, math.nan
