"""The options that say where occasions lie in a recording or on a fronthaul."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband._runtime.errors import InputError
from warpband.cli._groups import flag, given
from warpband.cli._prach.cell import CellOptions, integers, only

if TYPE_CHECKING:
    from warpband.prach import Cell, Packing


@dataclass(frozen=True)
class RadioOptions:
    """What `detect` and `generate` both need to know of a radio, beside its cell."""

    uplink_spacing: Annotated[
        float | None,
        typer.Option(help="The subcarrier spacing of the uplink data, in Hz."),
    ] = None
    period: Annotated[
        float | None,
        typer.Option(
            help="Seconds between occasions. Default: as the configuration index has them."
        ),
    ] = None
    offset: Annotated[
        float | None,
        typer.Option(
            help="When the first occasion's prefix begins, in seconds; with a configuration index "
            "and no --period, when frame 0 does. Default: 0.",
        ),
    ] = None
    frequency_start: Annotated[
        int | None,
        typer.Option(help="Recordings: msg1-FrequencyStart, in resource blocks."),
    ] = None
    carrier_rbs: Annotated[
        int | None, typer.Option(help="Recordings: the carrier's resource blocks.")
    ] = None
    first_bin: Annotated[
        int | None,
        typer.Option(
            help="Recordings: subcarrier 0, in PRACH subcarriers from the centre. Default: by "
            "--frequency-start, else the occasion is centred.",
        ),
    ] = None
    eaxc: Annotated[
        str | None, typer.Option(help="Captures: each antenna's stream, such as 4,5.")
    ] = None
    compression: Annotated[
        str | None,
        typer.Option(help="Captures: bfp8 to bfp16, or none8 to none16."),
    ] = None
    first_subcarrier: Annotated[
        int | None,
        typer.Option(
            help="Captures: the guard values before the sequence. Default: k-bar of TS 38.211.",
        ),
    ] = None

    def cell(self, described: CellOptions, preambles: str | None = None, **settings: Any) -> "Cell":
        """The one cell that is described, with these options and any further ``settings``."""
        cell = only(described.cells(preambles))
        if self.eaxc is not None:
            streams = tuple(integers("--eaxc", self.eaxc, 0xFFFF))
            if described.ports not in (None, len(streams)):
                raise InputError(f"--ports is {described.ports}, but --eaxc names {len(streams)}")
            settings |= {"eaxc": streams, "antennas": tuple(range(len(streams)))}
        carrier = {"frequency_start": self.frequency_start, "carrier_rbs": self.carrier_rbs}
        return replace(cell, **given(uplink_spacing_hz=self.uplink_spacing, **carrier, **settings))


def refuse_unused(kind: str, **options: object) -> None:
    """An option that would have no effect is more likely a mistake than meant."""
    if names := list(given(**options)):
        raise InputError(f"{flag(names[0])} does not apply to {kind}")


def first_bin_of(cell: "Cell", first_bin: int | None) -> int | None:
    """None stands for the middle of the band."""
    from warpband import prach

    if first_bin is not None:
        return first_bin
    if cell.frequency_start is None:
        if cell.carrier_rbs is None:
            return None
        raise InputError(
            "the occasion's place in the carrier is not known: give --frequency-start "
            "(msg1-FrequencyStart in SIB1, which a gNB chooses itself unless "
            "prach_frequency_start is set), or --first-bin"
        )
    if cell.carrier_rbs is None or cell.uplink_spacing_hz is None:
        raise InputError("--frequency-start needs --carrier-rbs and --uplink-spacing")
    return prach.first_bin(
        cell.config,
        uplink_spacing_hz=cell.uplink_spacing_hz,
        carrier_rbs=cell.carrier_rbs,
        frequency_start=cell.frequency_start,
    )


def guard_of(cell: "Cell", first_subcarrier: int | None) -> int:
    from warpband.prach._fronthaul.packing import guard

    if first_subcarrier is not None:
        return first_subcarrier
    if cell.uplink_spacing_hz is None and cell.config.length == 839:
        raise InputError(
            f"on a fronthaul, format {cell.config.format} needs --uplink-spacing (15e3, 30e3 or "
            "60e3), which sets where the sequence begins, or --first-subcarrier"
        )
    return guard(cell.config, cell.uplink_spacing_hz)


def packing_of(cell: "Cell", compression: str | None, first_subcarrier: int) -> "Packing | None":
    """None where neither the option nor the configuration gives one."""
    from warpband._runtime import checks
    from warpband.prach._fronthaul.packing import packings

    named = {str(packing): packing for packing in packings(first_subcarrier)}
    name = (compression or str(cell.packing or "")).lower()
    if name and name not in named:
        raise checks.refusal("--compression", compression, "bfp8 to bfp16, or none8 to none16")
    return named.get(name)
