"""``warpband prach detect``."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband.cli import _common, _files
from warpband.cli._common import Backend, Json, Threads
from warpband.cli._prach import cell as options
from warpband.cli._prach import radio
from warpband.cli._report import ReportFile

if TYPE_CHECKING:
    from warpband.cli._prach.inputs import Search, Searched
    from warpband.prach import Cell

TABLE_ROWS = 1000
_COUNTS = ("lost", "repeated", "reordered", "dropped", "truncated")


def detect(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A fronthaul capture (pcap, pcapng), a recording, or occasions [..., ports, "
            "symbols, length] in .npy, .npz or .mat.",
        ),
    ],
    gnb_config: options.GnbConfig = None,
    cell_number: options.CellNumber = None,
    format: options.Format = None,
    config_index: options.ConfigIndex = None,
    duplex: options.Duplex = None,
    spacing: options.Spacing = None,
    root_index: options.RootIndex = None,
    zone: options.Zone = None,
    restricted_set: options.RestrictedSet = None,
    length: options.Length = None,
    preambles: options.Preambles = None,
    ports: options.Ports = None,
    uplink_spacing: radio.UplinkSpacing = None,
    period: radio.Period = None,
    offset: radio.Offset = None,
    start: Annotated[
        int | None,
        typer.Option(help="Recordings: the first sample after the prefix, in place of --offset."),
    ] = None,
    frequency_start: radio.FrequencyStart = None,
    carrier_rbs: radio.CarrierRbs = None,
    first_bin: radio.FirstBin = None,
    frequency_offset: Annotated[
        float | None, typer.Option(help="Recordings: a known offset to remove, in Hz.")
    ] = None,
    sample_rate: _files.SampleRate = None,
    dtype: _files.Dtype = None,
    channels: _files.Channels = None,
    variable: _files.Variable = None,
    eaxc: radio.Eaxc = None,
    compression: radio.Compression = None,
    first_subcarrier: radio.FirstSubcarrier = None,
    sender: Annotated[
        str | None,
        typer.Option("--radio", help="Captures: a radio's MAC address, where there are several."),
    ] = None,
    false_alarm: Annotated[
        float, typer.Option(help="The share of empty occasions that may give a detection.")
    ] = 1e-3,
    report: ReportFile = None,
    backend: Backend = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """List the preambles in a capture, a recording or an array, each with its time and delay.

    \b
    Example: warpband prach detect fronthaul.pcap --gnb-config gnb.yml
    Example: warpband prach detect rx.ci16 --sample-rate 30.72e6 --format 0 --root 0 --zcz 12
    """
    from warpband import io, prach
    from warpband.cli._prach import inputs
    from warpband.prach._fronthaul.packets import is_capture

    _files.guard([report], [path, *(gnb_config or ())])
    described = options.cells(
        gnb_config,
        cell_number,
        ports=ports,
        preambles=preambles,
        config_index=config_index,
        duplex=duplex,
        format=format,
        spacing_hz=spacing,
        root_index=root_index,
        zero_correlation_zone=zone,
        restricted_set=restricted_set,
        length=length,
    )
    cell = radio.updated(
        options.only(described),
        eaxc,
        uplink_spacing_hz=uplink_spacing,
        frequency_start=frequency_start,
        carrier_rbs=carrier_rbs,
    )
    of_captures = {"eaxc": eaxc, "compression": compression, "radio": sender}
    of_recordings = {
        "period": period,
        "offset": offset,
        "start": start,
        "first_bin": first_bin,
        "frequency_start": frequency_start,
        "frequency_offset": frequency_offset,
        "sample_rate": sample_rate,
        "dtype": dtype,
        "channels": channels,
    }
    settings: dict[str, Any] = {"false_alarm": false_alarm, "backend": backend, "threads": threads}
    search = inputs.Search(path, cell, functools.partial(prach.Detector, **settings))
    with contextlib.ExitStack() as stack:
        if is_capture(path):
            radio.refuse_unused("a capture", variable=variable, **of_recordings)
            searched = search.capture(compression, first_subcarrier, sender)
        elif (array := inputs.occasions_in(path, cell.config, variable)) is not None:
            radio.refuse_unused("occasions in the frequency domain", **of_captures, **of_recordings)
            searched = search.occasions(array, first_subcarrier)
        else:
            radio.refuse_unused("a recording", first_subcarrier=first_subcarrier, **of_captures)
            reader = io.open(
                path, dtype=dtype, sample_rate_hz=sample_rate, variable=variable, channels=channels
            )
            searched = search.recording(
                stack.enter_context(reader),
                period_s=period,
                offset_s=offset,
                start=start,
                first_bin=first_bin,
                frequency_offset_hz=frequency_offset or 0.0,
            )
        outcome, strongest = _outcome(search, searched, cell, false_alarm)
    if json:
        _common.print_json(outcome)
    else:
        _print(outcome)
    if report:
        from warpband.cli._report.detect import add_plots

        facts = {"Input": path, "Back end": outcome["backend"]}
        with report.page("PRACH detection", facts) as page:
            page.add_section(_title(outcome))
            if strongest:
                add_plots(page, outcome, strongest, cell.config)
            if outcome["detections"]:
                page.add_table(*_table(outcome["detections"]))
            for remark in _remarks(outcome):
                page.add_text(remark)


def _outcome(
    search: "Search", searched: Iterable["Searched"], cell: "Cell", false_alarm: float
) -> tuple[dict[str, Any], "Searched | None"]:
    """The result, and the occasion with the strongest preamble (or, with none, the most power)."""
    from warpband._runtime import checks

    spacings = {15_000 << numerology: numerology for numerology in range(7)}
    uplink = cell.uplink_spacing_hz
    numerology = uplink and spacings[checks.choice("--uplink-spacing", uplink, spacings)]
    detections: list[dict[str, Any]] = []
    strongest, best, count, invalid = None, (False, 0.0), 0, 0
    for count, each in enumerate(_common.with_progress(searched, "Occasions"), 1):
        found = each.result.detections
        invalid += not each.result.valid
        rank = bool(found), max((one.power_db for one in found), default=each.result.rssi_db)
        if each.result.valid and (strongest is None or rank > best):
            strongest, best = each, rank
        for one in found:
            detections.append({"occasion": count - 1, **each.place, **one._asdict()})
            if numerology is not None:
                detections[-1]["timing_advance"] = one.timing_advance(numerology)
    if invalid:
        search.notes.append(f"NaN or infinity in {invalid} occasions; nothing is detected there.")
    if count * false_alarm >= 0.5:
        search.notes.append(
            f"Noise alone may account for about {count * false_alarm:.0f} detections, with metrics "
            "near 1; --false-alarm lowers that."
        )
    outcome = {
        **search.facts,
        "config": dataclasses.asdict(cell.config),
        "timing_advance_step_s": uplink and 16 / 30.72e6 * 15_000 / uplink,
        "occasions": count,
        "detections": detections,
        "notes": search.notes,
    }
    return outcome, strongest


def _print(outcome: dict[str, Any]) -> None:
    if outcome["detections"]:
        _common.print_table(_title(outcome), *_table(outcome["detections"]))
    else:
        print(_title(outcome))
    for remark in _remarks(outcome):
        print(remark)


def _title(outcome: dict[str, Any]) -> str:
    config, rows = outcome["config"], outcome["detections"]
    return (
        f"{_counted(len(rows), 'preamble')} in {_counted(outcome['occasions'], 'occasion')}: "
        f"format {config['format']} at {config['spacing_hz'] / 1e3:g} kHz, "
        f"root {config['root_index']}, zcz {config['zero_correlation_zone']}, "
        f"{_counted(outcome['ports'], 'antenna')}"
    )


def _table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[object]]]:
    beside = any(row.get("frequency_index") for row in rows)
    cells = [_cells(row, beside) for row in rows[:TABLE_ROWS]]
    return [f">{name}" for name in cells[0]], [[*c.values()] for c in cells]


def _remarks(outcome: dict[str, Any]) -> Iterator[str]:
    rows = outcome["detections"]
    if len(rows) > TABLE_ROWS:
        yield f"These are the first {TABLE_ROWS}; --json lists all."
    if rows and (step_s := outcome["timing_advance_step_s"]):
        yield f"TA is the timing-advance command, in steps of {1e6 * step_s:.3g} us."
    if capture := outcome.get("capture"):
        yield (
            f"Radio {capture['radio']}, eAxC {','.join(map(str, capture['eaxc']))}, "
            f"{capture['compression']}: {_counted(capture['packets'], 'PRACH packet')}; "
            + ", ".join(f"{capture[name]} {name}" for name in _COUNTS)
            + f"; {_counted(capture['missing_symbols'], 'symbol')} missing."
        )
    yield from outcome["notes"]


def _cells(row: dict[str, Any], beside: bool) -> dict[str, object]:
    cells: dict[str, object] = {"occasion": row["occasion"]}
    if "time_s" in row:
        cells["time ms"] = f"{1e3 * row['time_s']:.3f}"
    if "frame" in row:
        cells["frame.sf.slot.sym"] = "{frame}.{subframe}.{slot}.{symbol}".format(**row)
    if beside:
        cells["FDM"] = row["frequency_index"]
    cells |= {"preamble": row["preamble"], "delay us": f"{1e6 * row['delay_s']:z.2f}"}
    if "timing_advance" in row:
        cells["TA"] = row["timing_advance"]
    return cells | {"power dB": f"{row['power_db']:z.1f}", "metric": f"{row['metric']:.1f}"}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
