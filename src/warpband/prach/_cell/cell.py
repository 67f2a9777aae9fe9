"""What a base station's configuration says about one cell's random access."""

from dataclasses import dataclass

from warpband.prach._cell.schedule import Schedule
from warpband.prach._config import Config
from warpband.prach._fronthaul.packing import Packing


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A cell's PRACH and how it is received. What is not known is None."""

    config: Config
    antennas: tuple[int, ...] | None = None
    """The receive antennas that are searched, counted from 0."""
    schedule: Schedule | None = None
    pci: int | None = None
    uplink_spacing_hz: int | None = None
    carrier_rbs: int | None = None
    frequency_start: int | None = None
    """``msg1-FrequencyStart``; None where the base station chooses it as it starts."""
    sample_rate_hz: float | None = None
    """Of a split-8 radio."""
    eaxc: tuple[int, ...] | None = None
    """Of a split-7.2 radio, as are the fields below: the PRACH stream of each antenna."""
    packing: Packing | None = None
    compression_header: bool = False
    """Whether each user-plane section carries ``udCompHdr``."""
    radio: str | None = None
    """The radio's MAC address."""

    @property
    def ports(self) -> int:
        """How many antennas are searched."""
        return len(self.antennas or (0,))
