"""``warpband prach generate``."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband.cli import _common, _files, _progress
from warpband.cli._common import HostBackend, Json, Seed
from warpband.cli._groups import with_groups
from warpband.cli._prach import radio
from warpband.cli._prach.cell import CellOptions

if TYPE_CHECKING:
    from warpband.prach import Cell
    from warpband.prach._cell.schedule import Timing

MAX_OCCASIONS = 1_000_000
MAX_ARRAY_VALUES = 1 << 26
_PERIOD_S, _SAMPLE_RATE_HZ, _FIRST_EAXC = 0.01, 30.72e6, 4


@with_groups
def generate(
    *,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="A capture (.pcap, .pcapng); occasions (.npy, .npz, .mat, with no --sample-rate); "
            "else a recording (.sigmf-meta, .cf32, .ci16, ...).",
        ),
    ],
    preamble: Annotated[
        list[int] | None, typer.Option(help="A UE's index, sent in every occasion; may repeat.")
    ] = None,
    delay: Annotated[
        list[float] | None, typer.Option(help="In seconds; once, or once for each UE.")
    ] = None,
    snr: Annotated[
        list[float] | None,
        typer.Option(help="In dB for each subcarrier; once, or for each UE. Default: no noise."),
    ] = None,
    count: Annotated[int, typer.Option(help="How many occasions.")] = 1,
    described: CellOptions,
    place: radio.RadioOptions,
    sample_rate: Annotated[
        float | None,
        typer.Option(help="Of a recording, in Hz. Default: the configuration's, else 30.72e6."),
    ] = None,
    output_dtype: _files.OutputDtype = None,
    compression_header: Annotated[
        bool | None,
        typer.Option("--compression-header", help="Captures: put udCompHdr in every section."),
    ] = None,
    vlan: Annotated[int | None, typer.Option(help="Captures: the VLAN. Default: none.")] = None,
    seed: Seed = 0,
    backend: HostBackend = None,
    json: Json = False,
) -> None:
    """Write preambles as a recording, as occasions, or as a fronthaul capture.

    \b
    Example: warpband prach generate -o test.pcap --gnb-config gnb.yml --preamble 7 --snr 0
    Example: warpband prach generate -o test.cf32 --format 0 --root 0 --zcz 12 --preamble 20
    """
    import numpy as np

    from warpband import io, prach
    from warpband._runtime import checks
    from warpband.cli._prach import inputs, signals
    from warpband.prach._fronthaul import packets

    cell = place.cell(described, compression_header=compression_header)
    _files.guard([output], described.gnb_config or ())
    config, suffix = cell.config, output.suffix.lower()
    ues = signals.ues_of(preamble or [], delay or [], snr or [])
    count = checks.integer("--count", count, 1, MAX_OCCASIONS)
    of_captures = {"eaxc": place.eaxc, "compression": place.compression, "vlan": vlan}
    of_captures |= {
        "compression_header": compression_header,
        "first_subcarrier": place.first_subcarrier,
    }
    of_recordings: dict[str, Any] = {
        "frequency_start": place.frequency_start,
        "first_bin": place.first_bin,
    }
    of_recordings |= {"sample_rate": sample_rate, "output_dtype": output_dtype}
    facts: dict[str, Any]
    if suffix in packets.SUFFIXES:
        radio.refuse_unused("a capture", **of_recordings)
        guard = radio.guard_of(cell, place.first_subcarrier)
        packing = radio.packing_of(cell, place.compression, guard) or prach.Packing(
            first_subcarrier=guard
        )
        streams = cell.eaxc or range(_FIRST_EAXC, _FIRST_EAXC + cell.ports)
        starts = (timing.start_s for timing in _timings(cell, place.period, place.offset, count))
        timed = zip(starts, signals.occasions(cell, ues, seed), strict=False)
        prach.write_capture(
            output,
            _progress.counting(timed, "Occasions", count),
            config,
            packing=packing,
            eaxc=streams,
            compression_header=cell.compression_header,
            vlan=vlan,
            **({"radio": cell.radio} if cell.radio else {}),
        )
        facts = {"kind": "capture", "eaxc": list(streams), "compression": str(packing)}
    elif suffix in inputs.ARRAY_SUFFIXES and sample_rate is None:
        kind = "occasions; --sample-rate makes it a recording"
        radio.refuse_unused(
            kind, period=place.period, offset=place.offset, **of_captures, **of_recordings
        )
        most = MAX_ARRAY_VALUES // (cell.ports * config.symbols * config.length)
        checks.integer("--count", count, 1, most)
        array = np.stack(list(itertools.islice(signals.occasions(cell, ues, seed), count)))
        io.write_array(output, array, variable="occasions")
        facts = {"kind": "occasions", "shape": list(array.shape)}
    else:
        radio.refuse_unused("a recording", **of_captures)
        rate = (cell.sample_rate_hz or _SAMPLE_RATE_HZ) if sample_rate is None else sample_rate
        recording = signals.Recording(
            cell, ues, rate, radio.first_bin_of(cell, place.first_bin), seed
        )
        pieces = recording.pieces(list(_timings(cell, place.period, place.offset, count)))
        with io.create(
            output, channels=cell.ports, sample_rate_hz=rate, dtype=output_dtype
        ) as file:
            for piece in _progress.counting(pieces, "Pieces"):
                file.write(piece)
        facts = {"kind": "recording", "sample_rate_hz": rate, "samples": file.length}
    facts = {"output": str(output), "occasions": count, "ports": cell.ports, **facts}
    facts["preambles"] = [ue.preamble for ue in ues]
    _common.print_facts(facts, json)


def _timings(
    cell: "Cell", period_s: float | None, offset_s: float | None, count: int
) -> Iterator["Timing"]:
    from warpband.prach._scan import timings

    schedule = cell.schedule if period_s is None else None
    period_s = _PERIOD_S if period_s is None and schedule is None else period_s
    every = timings(cell.config, period_s, schedule, offset_s or 0.0)
    return itertools.islice((timing for timing in every if timing.start_s >= 0), count)
