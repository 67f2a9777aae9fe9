"""The options that say where occasions lie in a recording or on a fronthaul."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband._runtime.errors import InputError
from warpband.cli._prach.cell import cells, integers, only

if TYPE_CHECKING:
    from warpband.prach import Cell, Packing

Period = Annotated[
    float | None,
    typer.Option(
        "--period", help="Seconds between occasions. Default: as the configuration index has them."
    ),
]
Offset = Annotated[
    float | None,
    typer.Option(
        "--offset",
        help="When the first occasion's prefix begins, in seconds; with a configuration index "
        "and no --period, when frame 0 does. Default: 0.",
    ),
]
FirstBin = Annotated[
    int | None,
    typer.Option(
        "--first-bin",
        help="Recordings: subcarrier 0, in PRACH subcarriers from the centre. Default: by "
        "--frequency-start, else the occasion is centred.",
    ),
]
FrequencyStart = Annotated[
    int | None,
    typer.Option("--frequency-start", help="Recordings: msg1-FrequencyStart, in resource blocks."),
]
CarrierRbs = Annotated[
    int | None, typer.Option("--carrier-rbs", help="Recordings: the carrier's resource blocks.")
]
UplinkSpacing = Annotated[
    float | None,
    typer.Option("--uplink-spacing", help="The subcarrier spacing of the uplink data, in Hz."),
]
Compression = Annotated[
    str | None,
    typer.Option("--compression", help="Captures: bfp8 to bfp16, or none8 to none16."),
]
FirstSubcarrier = Annotated[
    int | None,
    typer.Option(
        "--first-subcarrier",
        help="Captures: the guard values before the sequence. Default: k-bar of TS 38.211.",
    ),
]
Eaxc = Annotated[
    str | None, typer.Option("--eaxc", help="Captures: each antenna's stream, such as 4,5.")
]

_PASSED_ON = ("ports", "config_index", "duplex", "format", "root_index", "restricted_set", "length")


def refuse_unused(kind: str, **options: object) -> None:
    """An option that would have no effect is more likely a mistake than meant."""
    given = [f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None]
    if given:
        raise InputError(f"{given[0]} does not apply to {kind}")


def cell_of(options: Mapping[str, Any]) -> "Cell":
    """The one cell that a command's options describe, given by their parameters' names."""
    described = cells(
        options["gnb_config"],
        options["cell_number"],
        preambles=options.get("preambles"),
        spacing_hz=options["spacing"],
        zero_correlation_zone=options["zone"],
        **{name: options[name] for name in _PASSED_ON},
    )
    settings = {
        "uplink_spacing_hz": options["uplink_spacing"],
        "frequency_start": options["frequency_start"],
        "carrier_rbs": options["carrier_rbs"],
        "compression_header": options.get("compression_header"),
    }
    if options["eaxc"] is not None:
        streams = tuple(integers("--eaxc", options["eaxc"], 0xFFFF))
        if options["ports"] not in (None, len(streams)):
            raise InputError(f"--ports is {options['ports']}, but --eaxc names {len(streams)}")
        settings |= {"eaxc": streams, "antennas": tuple(range(len(streams)))}
    given = {name: value for name, value in settings.items() if value is not None}
    return dataclasses.replace(only(described), **given)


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
