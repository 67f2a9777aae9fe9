"""``warpband prach detect``."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated, Any

import typer

from warpband.cli import _common, _files
from warpband.cli._common import Backend, Json, Threads
from warpband.cli._prach import cell as options
from warpband.cli._prach import radio
from warpband.cli._report import ReportFile


def detect(
    context: typer.Context,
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
    from warpband.cli._prach import inputs, listing
    from warpband.prach._fronthaul.packets import is_capture

    _files.guard([report], [path, *(gnb_config or ())])
    cell = radio.cell_of(context.params)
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
        outcome, strongest = listing.collect(search, searched, cell, false_alarm)
    if json:
        _common.print_json(outcome)
    else:
        listing.show(outcome)
    if report:
        from warpband.cli._report.detect import add_plots

        facts = {"Input": path, "Back end": outcome["backend"]}
        with report.page("PRACH detection", facts) as page:
            page.add_section(listing.title(outcome))
            if strongest:
                add_plots(page, outcome, strongest, cell.config)
            if outcome["detections"]:
                page.add_table(*listing.table(outcome["detections"]))
            for remark in listing.remarks(outcome):
                page.add_text(remark)
