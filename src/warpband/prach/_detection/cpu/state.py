"""A worker's memory, and the vector operations on it.

``s`` is one record of ``STATE``. ``v`` is float32 ``[slots, 2, padded]``: complex vectors over the
subcarriers, real parts first, with zeros past the sequence's length.
"""

import cmath
import math
from typing import Any, TypeAlias

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.host import lanes
from warpband._runtime.cpu.jit import helper, inline
from warpband._runtime.cpu.simd import (
    Vector,
    bitcast,
    convert,
    fma,
    fnma,
    join,
    load,
    reduce_sum,
    splat,
    store,
)
from warpband.prach._detection import plan as p
from warpband.prach._tables import PREAMBLES

Record: TypeAlias = Any
Pair: TypeAlias = tuple[Vector, Vector]

LANES = lanes(np.float32)
WIDE = 2 * LANES
MOMENTS = 8
MAX_IMAGES = 5

# Slots of v. AXIS holds the mask of the subcarriers in use, then their frequencies.
AXIS, TEMPLATE, TAIL, SPARE, SYMBOLS = range(5)
ROWS = SYMBOLS + 12

PATH = np.dtype(
    [
        *((name, "f8") for name in ("lag", "power", "metric", "delay", "skirt", "images")),
        *((name, "f8") for name in ("width", "ghosts", "cfo", "energy", "spread")),
        *((name, "i8") for name in ("root", "preamble")),
        ("blanked", "?"),
        ("gains", "c8", (p.ROW_LIMIT, p.DEGREE)),  # Each row's polynomial in frequency.
    ],
    align=True,
)
"""The reference's ``_Path`` says what these hold."""
SHAPE_FIELDS = ("length", "ports", "symbols", "max_rows", "reach")
STATE = np.dtype(
    [
        *((name, "i8") for name in SHAPE_FIELDS),
        ("image_ratio", "f8"),
        ("span", "f8"),  # How far refinement looks to each side, in samples.
        ("rows", "i8"),
        ("live_ports", "i8"),
        ("subcarriers", "i8"),  # How many the mask keeps.
        *((name, "i8") for name in ("path_count", "trusted", "ues", "paths_at_refit")),
        ("on_trial", "?"),
        *((name, "f8") for name in ("strongest", "largest_cfo", "debt", "noise", "blanked")),
        ("peak", "f8"),  # The highest of this search so far, as the rows' summed share...
        ("peak_root", "i8"),  # ...its root, or -1...
        ("peak_lag", "f8"),  # ...and its lag.
        ("bounds", "f8", PREAMBLES),  # The most that each root's peak can be; 0 once searched.
        ("scale", "f8", p.ROW_LIMIT),  # The power that one unit of a row's energy stands for.
        ("energy", "f8", p.ROW_LIMIT),
        ("taken", "f8", PREAMBLES),  # The dimensions cancelled on each root.
        ("amplitude", "c16", (MAX_IMAGES, p.ROW_LIMIT)),
        ("moments", "c8", (MAX_IMAGES, p.ROW_LIMIT, MOMENTS)),
    ],
    align=True,
)


@inline
def get(v: HostArray, slot: int, n: int) -> Pair:
    at = 2 * slot * v.shape[2] + n
    return load(v, at), load(v, at + v.shape[2])


@inline
def get_two(v: HostArray, slot: int, n: int) -> Pair:
    """WIDE values, which keep two chains of a sum going at once."""
    low, high = get(v, slot, n), get(v, slot, n + LANES)
    return join(low[0], high[0]), join(low[1], high[1])


@inline
def put(v: HostArray, slot: int, n: int, z: Pair) -> None:
    at = 2 * slot * v.shape[2] + n
    store(v, at, z[0])
    store(v, at + v.shape[2], z[1])


@inline
def zero() -> Vector:
    return splat(np.float32(0))


@inline
def spread_two(z: complex) -> Pair:
    re, im = splat(np.float32(z.real)), splat(np.float32(z.imag))
    return join(re, re), join(im, im)


@inline
def plus(a: Pair, b: Pair) -> Pair:
    return a[0] + b[0], a[1] + b[1]


@inline
def minus(a: Pair, b: Pair) -> Pair:
    return a[0] - b[0], a[1] - b[1]


@inline
def plus_multiple(total: Pair, z: Pair, factor: Vector) -> Pair:
    return fma(z[0], factor, total[0]), fma(z[1], factor, total[1])


@inline
def times(a: Pair, b: Pair) -> Pair:
    return fnma(a[1], b[1], a[0] * b[0]), fma(a[1], b[0], a[0] * b[1])


@inline
def times_plus(a: Pair, b: Pair, c: Pair) -> Pair:
    return fnma(a[1], b[1], fma(a[0], b[0], c[0])), fma(a[1], b[0], fma(a[0], b[1], c[1]))


@inline
def times_conjugate(a: Pair, b: Pair) -> Pair:
    return fma(a[1], b[1], a[0] * b[0]), fnma(a[0], b[1], a[1] * b[0])


@inline
def power(z: Pair) -> Vector:
    return fma(z[0], z[0], z[1] * z[1])


@inline
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@helper
def dot(v: HostArray, a: int, b: int) -> complex:
    """The sum of ``a`` times the conjugate of ``b``."""
    total = spread_two(0j)
    for n in range(0, v.shape[2], WIDE):
        total = plus(total, times_conjugate(get_two(v, a, n), get_two(v, b, n)))
    return complex(np.float64(reduce_sum(total[0])), np.float64(reduce_sum(total[1])))


@helper
def add_multiple(v: HostArray, target: int, factor: complex, source: int) -> float:
    """Add a multiple of one slot to another. Returns the energy of the result."""
    weight = spread_two(factor)
    energy = join(zero(), zero())
    for n in range(0, v.shape[2], WIDE):
        z = times_plus(get_two(v, source, n), weight, get_two(v, target, n))
        put(v, target, n, z)
        energy += power(z)
    return float(reduce_sum(energy))


@helper
def set_multiple(v: HostArray, target: int, factor: float, source: int) -> float:
    """Set one slot to a multiple of another, or of itself. Returns the energy of the result."""
    energy = join(zero(), zero())
    for n in range(0, v.shape[2], WIDE):
        re, im = get_two(v, source, n)
        z = re * factor, im * factor
        put(v, target, n, z)
        energy += power(z)
    return float(reduce_sum(energy))


@helper
def clear(v: HostArray, slot: int) -> None:
    for n in range(0, v.shape[2], LANES):
        put(v, slot, n, (zero(), zero()))


@helper
def make_template(s: Record, v: HostArray, roots: HostArray, root: int, lag: float) -> None:
    """Put a root at ``lag`` into TEMPLATE."""
    angle = -2 * math.pi * lag / s.length
    phase = cmath.rect(1.0, -angle * (s.length - 1) / 2)
    step = cmath.rect(1.0, angle)
    for lane in range(WIDE):
        v[TEMPLATE, 0, lane], v[TEMPLATE, 1, lane] = phase.real, phase.imag
        phase *= step
    ramp = get_two(v, TEMPLATE, 0)
    stride = spread_two(cmath.rect(1.0, angle * WIDE))
    for n in range(0, v.shape[2], WIDE):
        put(v, TEMPLATE, n, times(get_two(roots, root, n), ramp))
        ramp = times(ramp, stride)


@inline
def log2(value: Vector) -> Vector:
    """Right on average: a float's bits, read as an integer, are nearly its scaled logarithm."""
    return fma(convert(bitcast(value + 1e-30, np.int32), np.float32), 2.0**-23, 0.0573 - 127)


@inline
def chance_level(terms: int) -> float:
    """What a sum of this many noise powers of mean 1 passes about once in a thousand."""
    return terms + 3 * math.sqrt(terms) + 3


@inline
def visible(s: Record, root: int) -> float:
    """The share of a path's power that shows, after other roots have been blanked."""
    return float(1 - min(max((s.blanked - s.taken[root]) / s.subcarriers, 0.0), 0.5)) ** 2


@helper
def live_rows(s: Record) -> int:
    count = 0
    for row in range(s.rows):
        count += s.energy[row] > p.DEAD
    return count


@helper
def residual(s: Record) -> float:
    """The live rows' energy, in true units."""
    energy = 0.0
    for row in range(s.rows):
        if s.energy[row] > p.DEAD:
            energy += s.energy[row] * s.scale[row]
    return energy
