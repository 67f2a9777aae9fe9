"""What a back end needs to know of a cell, the method's constants, and the result's layout.

Every number in capitals here is also a macro in the CUDA sources.
"""

import functools
from dataclasses import dataclass

import numpy as np

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray, read_only
from warpband._runtime.errors import InputError, Setting
from warpband.prach._config import Config
from warpband.prach._detection.thresholds import thresholds
from warpband.prach._fronthaul.packing import BLOCK_SUBCARRIERS, Packing
from warpband.prach._sequences import root_spectrum, roots_and_shifts
from warpband.prach._tables import DOPPLER_REACH, LONG, MAX_PORTS, PREAMBLES

ROW_LIMIT = 4 * MAX_PORTS
MAX_PATHS = 96
MAX_SEARCHES = 128
MAX_TRANSFORM = 16384

SAMPLE_TYPES = ("complex64", "bfloat16", "float16", "int16")
"""All but the first are I/Q pairs. They go by name, since bfloat16 is slow to import."""
COMPLEX64, BFLOAT16, FLOAT16, INT16, FIRST_PACKING = range(5)
PACKINGS = tuple(
    Packing(bits=bits, block_floating_point=exponent, first_subcarrier=first)
    for first in range(BLOCK_SUBCARRIERS)
    for exponent in (False, True)
    for bits in range(8, 17)
)
KINDS = {form: kind for kind, form in enumerate((*SAMPLE_TYPES, *PACKINGS))}
"""A number for each way in which samples may be stored."""
FORMAT = np.dtype([(name, "i1") for name in ("type", "bits", "has_exponent", "first_subcarrier")])
FORMATS = np.array(
    [(kind, 0, 0, 0) for kind in range(FIRST_PACKING)]
    + [(FIRST_PACKING, k.bits, k.block_floating_point, k.first_subcarrier) for k in PACKINGS],
    FORMAT,
)
"""Each kind as the kernels read it: ``Format`` in state.cuh."""

# Lags and delays are in sequence samples.
EARLY = 0.7  # A window opens this much before a punctual UE's peak.
SAME_LAG = 0.45  # A peak this close to an earlier path is what a stale fit of that has left.
SAME_PATH = 1.5  # Peaks this close are one path...
SIDE_LOBE = 3.5  # ...and so are peaks this close, if the later one is much weaker:
SIDE_LOBE_RATIO = 0.03
SKIRT = 0.5  # A UE's later path hides this share of its power over the squared distance.
IMAGE_MARGIN = 2.0  # Doppler images hide this many times their expected power...
IMAGE_WIDTH = 1.2  # ...up to this distance, and beyond it less and less...
IMAGE_REACH = 12  # ...as far as this.
CANCELLED_WIDTH = 3.6  # The width of what is left where a path's images have been cancelled.
IMAGE_LIMIT = 10.0  # A peak this far above the images that blanking saw is not one of them.
SMALL_CFO = 0.01  # In subcarriers. It stands for any CFO whose images overlap their path.
OVERLAP_DIMENSIONS = 12  # A root with such images is blanked only once its paths take these...
SHARED_DIMENSIONS = 18  # ...and any root among several UEs, these.
BLANKINGS = 3  # A root is blanked up to this many times in a row...
BLANKING_GAIN = 0.25  # ...while each leaves less than this share of the energy.
MIRROR_RATIO = 0.006  # The strongest I/Q image of a path, -22 dB...
MIRROR_REACH = 2  # ...where the PRACH's centre is up to this many half subcarriers off DC.
OUTLIER = 30.0  # A subcarrier this far above the geometric mean of all holds interference.
BAND = 16  # So does a band of this many subcarriers...
BAND_OUTLIER = 2.5  # ...this far above the geometric mean of all bands.
CLEAR = 2.0  # A peak with a lower metric waits until such bands are dropped.
CROWD_POWER = 3.0  # A residual this far above the symbols' own noise may be a crowd...
CROWD_SHARE = 0.003  # ...if it is more than this share of the strongest path, which that may leave.
CROWD_METRIC = 0.4  # A crowd's peaks are taken on trial from this metric on...
CROWD_DEBT = 3.0  # ...until their metrics lack this much in all.
DEBT_PENALTY = 1.6  # Paths whose debt stays unpaid face a threshold this much higher.
REFIT_GROWTH = 1.2  # Several UEs' paths are fitted again when they have grown by this factor.
FIT_DIMENSIONS = 2.0  # What a path's gain and delay take from the noise.
LOG_MEAN_BIAS = 0.44  # A sum of n noise powers has a geometric mean of about n less this.
MIN_ROTATION = 0.1  # Radians for each symbol. The mean for this CFO serves a smaller one as well.
SIGMAS = 4.0  # How far from chance a measurement must be before the detector acts on it.
DEGREE = 3  # A path is cancelled with its first two delay derivatives, if they stand out.
DEPENDENT = 1e-3  # A vector with less than this share outside others adds nothing to them.
SATURATION = 1e-4  # The share of a row's energy that is always counted as noise.
DEAD = 1e-9  # A row with less energy (a live port starts with about 1) is ignored.
MIN_FREEDOM = 16  # Subcarriers that must remain for an estimate of the noise.
REFINE_POINTS = 16  # The fine delay grid...
REFINE_SPAN = 0.65  # ...and how many transform bins it reaches to each side.

# FR2's offsets in the normal mode of TS 38.104 11.4.2.2.2, by spacing. FR1's allow any sum.
_TESTED_OFFSET_HZ = {60_000: 4000, 120_000: 7100, 480_000: 7100}

RESULT = np.dtype(
    [
        ("delay_s", np.float32, PREAMBLES),
        ("metric", np.float32, PREAMBLES),
        ("power_db", np.float32, PREAMBLES),
        ("detected", np.uint8, PREAMBLES),  # 0 or 1, which a batch returns as bool...
        ("found", np.uint64),  # ...and as bits, which are quicker to go through.
        ("rssi_db", np.float32),
        ("reports", np.int32),  # On CUDA: how many so far, negative while more may follow.
    ]
)
"""One occasion's: ``Result`` in state.cuh. CuPy has no records, so a batch's are rows of words."""
RESULT_WORDS = RESULT.itemsize // 4
COLUMNS = {
    name: slice(at // 4, (at + kind.itemsize) // 4) if kind.shape else at // 4
    for name, (kind, at, *_) in (RESULT.fields or {}).items()
    if kind.base == np.float32
}
"""Where each field of numbers lies in such a row."""
_OFFSETS = {name: at for name, (_, at, *_) in (RESULT.fields or {}).items()}
DETECTED = slice(_OFFSETS["detected"], _OFFSETS["found"])
"""Where the flags lie in the row's bytes."""

CELL = np.dtype(
    [
        ("root_count", np.int16),
        ("shift_step", np.int16),  # N_CS: 0 if a preamble has its root to itself.
        ("window", np.float32),  # The longest delay searched.
        ("floor", np.float32),  # The dynamic range, as a power ratio below 1.
        ("sample_s", np.float32),
        ("physical_root", np.int16, PREAMBLES),  # For each root: u.
        ("doppler_lag", np.int16, PREAMBLES),  # For each root: a CFO of one SCS, as a lag.
        ("root", np.int16, PREAMBLES),  # For each preamble: its root's place; -1 if not searched.
        ("shift", np.int16, PREAMBLES),  # For each preamble: its cyclic shift C_v.
        ("threshold", np.float32, ROW_LIMIT),  # The CFAR threshold, at [effective ports - 1].
    ]
)
"""The same layout as ``Cell`` in state.cuh."""


@dataclass(frozen=True)
class Shape:
    """The sizes, which cells with different roots can share."""

    length: int
    """L_RA."""
    ports: int
    """Each group of symbols that is added coherently counts as a port."""
    symbols: int
    reach: int
    """Doppler images searched to each side, in subcarriers."""
    transform_size: int

    @property
    def values(self) -> int:
        """Complex values in an occasion."""
        return self.ports * self.symbols * self.length

    @property
    def images(self) -> int:
        return 2 * self.reach + 1

    @property
    def max_rows(self) -> int:
        """Each port's mean over the symbols, and a second mean that follows a CFO."""
        return self.ports * (2 if self.symbols > 1 and 2 * self.ports <= ROW_LIMIT else 1)

    @property
    def blanking_size(self) -> int:
        """The points of the transforms that blank lags: a power of 4."""
        return next(size for size in (256, 1024, 4096) if size >= self.length)

    @property
    def image_ratio(self) -> float:
        """The power of the first Doppler image over the main peak's, at the largest CFO.

        That is half a subcarrier for the long formats, and a fifth of one for the short.
        """
        return 1.0 if self.length == LONG else 0.06


@dataclass(frozen=True, eq=False)
class Plan:
    """One cell's tables."""

    shape: Shape
    cell: HostArray
    """One record of ``CELL``."""
    roots: HostArray
    """complex128 ``[roots, length]`` of magnitude 1: the spectra of the roots that are searched."""


def coherent_symbols(config: Config, max_offset_hz: float | None) -> int:
    """How many symbols are added: the most whose sum keeps 3/4 of its power at that offset."""
    if config.restricted_set or config.spacing_hz == 1250:  # A usual CFO cancels any sum.
        return 1
    if max_offset_hz is None:
        max_offset_hz = _TESTED_OFFSET_HZ.get(config.spacing_hz, 0)
    cycles = max_offset_hz / config.spacing_hz
    counts = [count for count in range(1, config.symbols + 1) if config.symbols % count == 0]
    return max(count for count in counts if (np.sinc(count * cycles) / np.sinc(cycles)) ** 2 > 0.75)


@functools.lru_cache(maxsize=64)
def plan_for(
    config: Config,
    ports: int,
    false_alarm: float,
    dynamic_range_db: float,
    transform_size: int | None,
    max_offset_hz: float | None,
) -> Plan:
    length = config.length
    reach = DOPPLER_REACH[config.restricted_set]
    size = transform_size or 1 << int(1.75 * length).bit_length()
    symbols = coherent_symbols(config, max_offset_hz)
    groups = config.symbols // symbols
    if max_offset_hz is not None:
        checks.number("max_offset_hz", max_offset_hz, 0, (reach + 0.5) * config.spacing_hz)
    if ports * groups > ROW_LIMIT:
        raise InputError(
            Setting("max_offset_hz"),
            f" of {max_offset_hz:g} splits format {config.format} into {groups} groups of symbols, "
            f"which allows {ROW_LIMIT // groups} ports, got {ports}",
        )
    shape = Shape(length, ports * groups, symbols, reach, size)

    pairs = roots_and_shifts(config)
    roots = list(dict.fromkeys(pairs[index][0] for index in config.preambles))
    # TS 38.211 6.3.3.1: a preamble has N_CS lags to itself, or all L_RA if N_CS is 0.
    window = min((config.shift_step or length) - EARLY, config.prefix_s / config.sample_s + EARLY)
    cell = np.zeros(1, CELL)
    cell["root_count"] = len(roots)
    cell["shift_step"] = config.shift_step
    cell["window"] = window
    cell["sample_s"] = config.sample_s
    cell["floor"] = 10 ** (-dynamic_range_db / 10)
    cell["physical_root"][0, : len(roots)] = roots
    # The q of that clause, (q u) mod L_RA = 1, from which d_u follows.
    cell["doppler_lag"][0, : len(roots)] = [pow(root, -1, length) for root in roots]
    cell["shift"] = [shift for _, shift in pairs]
    cell["root"] = -1
    for index in config.preambles:
        cell["root"][0, index] = roots.index(pairs[index][0])

    # A peak belongs to the window that holds it, so adjoining windows are one stretch; and a set
    # of images is reported if its strongest lies in any image of a window.
    windows = len(config.preambles) * shape.images
    extent = windows * (window + EARLY)
    cell["threshold"][0, : shape.max_rows] = thresholds(
        false_alarm, shape.max_rows, shape.images, len(roots), extent
    )
    spectra = np.array([root_spectrum(length, root) for root in roots]) / np.sqrt(length)
    return Plan(shape, read_only(cell), read_only(spectra))
