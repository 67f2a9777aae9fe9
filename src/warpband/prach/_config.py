"""A cell's PRACH settings, checked against TS 38.211 6.3.3."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from warpband._runtime import checks
from warpband._runtime.errors import InputError
from warpband.prach import _tables
from warpband.prach._tables import FORMATS, LONG, PREAMBLES


@dataclass(frozen=True, init=False)
class Config:
    """The settings that fix a cell's 64 preambles, and which of them to search.

    Args:
        format: "0" to "3", "A1" to "A3", "B1" to "B4", "C0" or "C2".
        root_index: The logical root, ``prach-RootSequenceIndex``: 0 to ``length - 2``.
        zero_correlation_zone: ``zeroCorrelationZoneConfig``: 0 to 15.
        spacing_hz: The PRACH's own subcarrier spacing. Formats 0 to 3 imply it.
        restricted_set: None, or "A" or "B" with formats 0 to 3.
        length: 839 for formats 0 to 3, else 139 (the default), 571 or 1151.
        preambles: The indices to search, each from 0 to 63.

    >>> Config(format="0", root_index=22, zero_correlation_zone=1).shift_step
    13
    """

    format: str
    spacing_hz: int
    root_index: int
    zero_correlation_zone: int
    restricted_set: str | None
    length: int
    preambles: tuple[int, ...]

    def __init__(
        self,
        *,
        format: str | int,
        root_index: int,
        zero_correlation_zone: int,
        spacing_hz: float | None = None,
        restricted_set: str | None = None,
        length: int | None = None,
        preambles: Iterable[int] = range(PREAMBLES),
    ) -> None:
        name = checks.choice("format", str(format).upper(), FORMATS)
        size, spacing = _length_and_spacing(name, length, spacing_hz)
        restriction = checks.choice("restricted_set", restricted_set, (None, "A", "B"))
        if restriction and size != LONG:
            raise InputError(f"restricted_set exists only for formats 0 to 3, got format {name}")
        zone = checks.integer("zero_correlation_zone", zero_correlation_zone, 0, 15)
        if zone >= (defined := len(_shift_steps(size, spacing, restriction))):
            raise InputError(
                f"zero_correlation_zone {zone} is reserved for format {name} with restricted_set "
                f"{restriction}; 0 to {defined - 1} are accepted"
            )
        self.__dict__.update(
            format=name,
            spacing_hz=spacing,
            root_index=checks.integer("root_index", root_index, 0, size - 2),
            zero_correlation_zone=zone,
            restricted_set=restriction,
            length=size,
            preambles=_preambles(preambles),
        )

    @property
    def symbols(self) -> int:
        """How many times the sequence is repeated."""
        return FORMATS[self.format].symbols

    @property
    def shift_step(self) -> int:
        """N_CS, the cyclic shift between preambles in sequence samples; 0 for one to a root."""
        steps = _shift_steps(self.length, self.spacing_hz, self.restricted_set)
        return steps[self.zero_correlation_zone]

    @property
    def sample_s(self) -> float:
        """The duration of one sample of the sequence."""
        return 1 / (self.length * self.spacing_hz)

    @property
    def prefix_s(self) -> float:
        """The cyclic prefix, without the 16 samples that a half-millisecond boundary adds."""
        scale = 1 if self.length == LONG else 15_000 / self.spacing_hz
        return FORMATS[self.format].prefix * scale / _tables.BASE_RATE_HZ


def _shift_steps(length: int, spacing_hz: int, restricted_set: str | None) -> tuple[int, ...]:
    if length == LONG:
        return _tables.LONG_SHIFT_STEPS[spacing_hz, restricted_set]
    return _tables.SHORT_SHIFT_STEPS[length]


def _length_and_spacing(name: str, length: int | None, spacing_hz: float | None) -> tuple[int, int]:
    fixed = FORMATS[name].spacing_hz
    spacings = {LONG: (fixed,)} if fixed else _tables.SHORT_SPACINGS_HZ
    usual = next(iter(spacings))
    size = checks.choice(f"length of format {name}", usual if length is None else length, spacings)
    return size, checks.choice(
        f"spacing_hz (of the PRACH, not of the uplink data) for format {name} with length {size}",
        fixed if spacing_hz is None else spacing_hz,
        spacings[size],
    )


def _preambles(preambles: Iterable[int]) -> tuple[int, ...]:
    accepted = f"1 to {PREAMBLES} indices, such as range(0, 52)"
    try:
        listed = list(itertools.islice(preambles, 1024))
    except TypeError:
        raise checks.refusal("preambles", preambles, accepted) from None
    indices = {checks.integer("each of preambles", i, 0, PREAMBLES - 1) for i in listed}
    if not 0 < len(listed) < 1024:
        raise checks.refusal("preambles", preambles, accepted)
    return tuple(sorted(indices))
