"""The options that describe a cell, which the PRACH commands share."""

import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband._runtime.errors import InputError

if TYPE_CHECKING:
    from warpband.prach import Cell

GnbConfig = Annotated[
    list[Path] | None,
    typer.Option(
        "--gnb-config",
        metavar="FILE",
        help="An OCUDU or srsRAN Project configuration; may repeat. Other options override it.",
    ),
]
CellNumber = Annotated[
    int | None, typer.Option("--cell", help="Which of its cells, counted from 0.")
]
Format = Annotated[str | None, typer.Option("--format", help="0 to 3, A1 to A3, B1 to B4, C0, C2.")]
ConfigIndex = Annotated[
    int | None,
    typer.Option(
        "--config-index", help="prach-ConfigurationIndex, which gives the format and the times."
    ),
]
Duplex = Annotated[str | None, typer.Option("--duplex", help="Its table: fdd, tdd or fr2.")]
RootIndex = Annotated[
    int | None, typer.Option("--root-index", "--root", help="prach-RootSequenceIndex.")
]
Zone = Annotated[
    int | None,
    typer.Option("--zero-correlation-zone", "--zcz", help="zeroCorrelationZoneConfig, 0 to 15."),
]
Spacing = Annotated[
    float | None,
    typer.Option("--spacing", help="The PRACH subcarrier spacing of a short format, in Hz."),
]
RestrictedSet = Annotated[str | None, typer.Option("--restricted-set", help="A or B.")]
Length = Annotated[
    int | None, typer.Option("--length", help="Of a short sequence: 139 (default), 571 or 1151.")
]
Preambles = Annotated[
    str | None, typer.Option("--preambles", help="Those to search, such as 0-51,60. Default: all.")
]
Ports = Annotated[int | None, typer.Option("--ports", help="How many antennas.")]

_REQUIRED = {"format": "--format", "root_index": "--root", "zero_correlation_zone": "--zcz"}


def cells(
    gnb_config: list[Path] | None,
    cell: int | None = None,
    *,
    ports: int | None = None,
    preambles: str | None = None,
    config_index: int | None = None,
    duplex: str | None = None,
    **settings: Any,
) -> list["Cell"]:
    """The cells that the options describe. ``settings`` are `Config`'s, and None if left out."""
    from warpband import prach
    from warpband._runtime import checks

    given = {name: value for name, value in settings.items() if value is not None}
    if preambles is not None:
        given["preambles"] = integers("--preambles", preambles, 63)
    if "restricted_set" in given:
        given["restricted_set"] = given["restricted_set"].upper()
    schedule = None
    if config_index is not None or duplex is not None:
        if config_index is None or duplex is None or gnb_config or "format" in given:
            raise InputError(
                "--config-index and --duplex go together, in place of --format or --gnb-config"
            )
        schedule = prach.Schedule(index=config_index, duplex=duplex)
        given["format"] = schedule.format
    if gnb_config:
        found = prach.read_gnb_config(*gnb_config)
        if cell is not None:
            found = [found[checks.integer("--cell", cell, 0, len(found) - 1)]]
        found = [_overridden(each, given) for each in found]
    elif cell is not None:
        raise InputError("--cell picks one of the cells of --gnb-config, which is missing")
    elif missing := [option for name, option in _REQUIRED.items() if name not in given]:
        raise InputError(f"the cell needs {', '.join(missing)}, or else --gnb-config")
    elif "spacing_hz" not in given and given["format"].upper()[:1] in ("A", "B", "C"):
        raise InputError("a short format needs --spacing, its subcarrier spacing in Hz: 30e3, say")
    else:
        found = [prach.Cell(config=prach.Config(**given), schedule=schedule)]
    if ports is None:
        return found
    antennas = tuple(range(checks.integer("--ports", ports, 1, prach.MAX_PORTS)))
    return [
        each
        if each.antennas == antennas
        else dataclasses.replace(each, antennas=antennas, eaxc=None)
        for each in found
    ]


def only(found: list["Cell"]) -> "Cell":
    """The cell of a command that works on one."""
    if len(found) > 1:
        listed = ", ".join(f"{i} (PCI {each.pci})" for i, each in enumerate(found))
        raise InputError(
            f"the configuration has {len(found)} cells; pick one with --cell: {listed}"
        )
    return found[0]


def integers(option: str, text: str, highest: int) -> list[int]:
    """Up to 64 numbers written like ``0-3,8``, in the order given."""
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[-1] > highest or len(numbers) + len(span) > 64:
            raise InputError(
                f"{option} must be up to 64 numbers from 0 to {highest}, such as 0-3,8, "
                f"got {text[:40]!r}"
            )
        numbers += span
    return numbers


def _overridden(cell: "Cell", given: dict[str, Any]) -> "Cell":
    if given.get("format", cell.config.format).upper() != cell.config.format:
        raise InputError(
            f"--format is {given['format']}, but the configuration's index has format "
            f"{cell.config.format}; leave one of them out"
        )
    return dataclasses.replace(cell, config=dataclasses.replace(cell.config, **given))
