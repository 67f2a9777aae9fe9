"""When a cell's occasions come: TS 38.211 5.3.2 and Tables 6.3.3.2-2 to -4."""

import csv
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

from warpband._runtime import checks
from warpband._runtime.errors import InputError
from warpband.prach._config import Config
from warpband.prach._tables import BASE_RATE_HZ, FORMATS, LONG

SLOT_SYMBOLS = 14
LAST_INDEX = {"fdd": 255, "tdd": 262, "fr2": 255}
# Durations in samples at 30.72 MHz. The first symbol of each half millisecond is a little longer.
_FRAME, _HALF_MS, _SYMBOL, _BODY, _EXTRA = 307_200, 15_360, 2192, 2048, 16
_SPACINGS_HZ = {"fdd": (15_000, 30_000), "tdd": (15_000, 30_000), "fr2": (60_000, 120_000)}


class Timing(NamedTuple):
    """One occasion."""

    start_s: float
    """When its prefix begins."""
    prefix_s: float


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The format and the times that a ``prach-ConfigurationIndex`` stands for.

    Args:
        index: 0 to 255, and in "tdd" to 262.
        duplex: The table: "fdd" (also for a supplementary uplink) or "tdd" in FR1, or "fr2".

    >>> schedule = Schedule(index=159, duplex="tdd")
    >>> schedule.format, schedule.period_s
    ('B4', 0.01)
    """

    index: int
    duplex: str

    def __post_init__(self) -> None:
        duplex = checks.choice("duplex", str(self.duplex).lower(), _SPACINGS_HZ)
        index = checks.integer("the configuration index", self.index, 0, LAST_INDEX[duplex])
        self.__dict__.update(index=index, duplex=duplex)

    @property
    def format(self) -> str:
        """Of a mixed format such as A1/B1, the first: B1 differs only in its shorter prefix."""
        return self._row["format"].partition("/")[0]

    @property
    def period_s(self) -> float:
        """After how long the pattern repeats."""
        return int(self._row["x"]) / 100

    def occasions(self, config: Config) -> Iterator[Timing]:
        """Each occasion from the start of frame 0 on, without end.

        Those that a TDD pattern or a synchronisation block makes invalid are among them.
        """
        pattern = self._pattern(checks.instance("config", config, Config))
        period = int(self._row["x"]) * _FRAME
        return (
            Timing((turn * period + start) / BASE_RATE_HZ, prefix / BASE_RATE_HZ)
            for turn in itertools.count()
            for start, prefix in pattern
        )

    @property
    def _row(self) -> dict[str, str]:
        return _rows()[self.duplex, self.index]

    def _pattern(self, config: Config) -> list[tuple[float, float]]:
        """The start and the prefix of each occasion in one period."""
        row, spacings = self._row, _SPACINGS_HZ[self.duplex]
        name = f"configuration index {self.index} ({self.duplex})"
        if config.format != self.format:
            raise InputError(f"{name} has format {self.format}, got format {config.format}")
        spacing = spacings[0] if config.length == LONG else config.spacing_hz
        doubled = spacings.index(checks.choice(f"spacing_hz with {name}", spacing, spacings))
        halves = ((1,) if row["prach_slots"] == "1" else (0, 1)) if doubled else (0,)
        formats = [self.format] * (int(row["occasions"]) - 1) + [row["format"].split("/")[-1]]
        scale, pattern = spacing // 15_000, []
        for frame, slot, half, (n, kind) in itertools.product(
            row["y"].split(), row["slots"].split(), halves, enumerate(formats)
        ):
            symbol = SLOT_SYMBOLS * ((int(slot) << doubled) + half)
            symbol += int(row["starting_symbol"]) + n * duration_symbols(kind)
            start = symbol * _SYMBOL / scale + _EXTRA * -(-symbol // (7 * scale))
            prefix = FORMATS[kind].prefix / scale
            if config.length != LONG:
                end = start + prefix + config.symbols * _BODY / scale
                prefix += _EXTRA * (-start // _HALF_MS - -end // _HALF_MS)
            pattern.append((int(frame) * _FRAME + start, prefix))
        return pattern


def duration_symbols(format: str) -> int:
    """The symbols from one occasion of a short format to the next, with its guard time."""
    return {"C0": 2, "C2": 6}.get(format, FORMATS[format].symbols)


@functools.cache
def _rows() -> dict[tuple[str, int], dict[str, str]]:
    """An occasion lies in the frames n with n mod x in y; slots are of 15 kHz, or 60 kHz in FR2."""
    lines = resources.files(__package__).joinpath("configurations.csv").read_text().splitlines()
    return {(row["duplex"], int(row["index"])): row for row in csv.DictReader(lines)}
