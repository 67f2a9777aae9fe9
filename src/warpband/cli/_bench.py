"""``warpband bench``."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from warpband.cli import _common, _progress
from warpband.cli._common import Backend, Json, Threads, figure
from warpband.cli._info import describe, machine
from warpband.cli._report import ReportFile, Request

_GROUPS = {
    "main": "",
    "threads": ", on several threads",
    "growth": ", at ten times the work",
    "sweep": ", sweep",
}
_TITLES = {
    "ceilings": "The hardware's ceilings",
    "prach": "PRACH detection",
    "turbo": "Turbo decoding",
    "trellis": "Trellis algorithms",
    "dpd": "Predistortion",
}
_RATIO = "A ratio is the case's rate over that of the line it stands on."
_HEADER = ("case", ">median us", ">p99 us", ">rate", "", ">ratio", ">host MB", ">GPU MB", "")
_DETAILS = {
    "bit_error_rate": "BER {}",
    "frame_error_rate": "FER {}",
    "frames": "{} frames",
    "false_detections": "{} false detections",
    "msps_each_antenna": "{} MS/s each",
    "antennas_at_100_msps": "{} antennas at 100 MS/s",
    "antennas_at_500_msps": "{} at 500",
    "least_nmse_gain_db": "NMSE at least {} dB better",
    "time_growth": "time x {}",
    "memory_growth": "memory x {}",
}


def bench(
    block: Annotated[
        list[str] | None,
        typer.Option(help="ceilings, prach, turbo, trellis or dpd; may repeat. Default: all."),
    ] = None,
    sweeps: Annotated[
        bool, typer.Option("--sweeps", help="Also sweep antennas, orders, ports and batches.")
    ] = False,
    peer: Annotated[
        list[str] | None,
        typer.Option(metavar="COMMAND", help="A program to time on the same cases; may repeat."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to time each case.")] = 0.2,
    scale: Annotated[
        float, typer.Option(help="Multiplies batches and lengths: less for a small memory.")
    ] = 1.0,
    report: ReportFile = None,
    backend: Backend = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Measure speed and memory beside ceilings and baselines, checking each result first.

    Example: warpband bench --block turbo --backend cpu
    """
    from warpband import bench

    facts = machine(backend, threads)
    cases = bench.run(
        blocks=block or bench.BLOCKS,
        sweeps=sweeps,
        peers=peer or (),
        seconds=seconds,
        scale=scale,
        backend=backend,
        threads=threads,
    )
    rows = [dataclasses.asdict(row) for row in _progress.counting(cases, "Measuring")]
    result = {"version": bench.FORMAT_VERSION, "machine": facts, "rows": rows}
    if json:
        _common.print_json(result)
    else:
        for name, hardware in _hardware(facts).items():
            print(f"{name}: {hardware}")
        print(f"{_RATIO}\n")
        for table in _tables(rows):
            _common.print_table(*table)
    if report:
        _write_report(report, facts, rows)


def _hardware(facts: dict[str, Any]) -> dict[str, str]:
    return {name: describe(facts, name) for name in (facts["backend"], "cpu")}


def _write_report(request: Request, facts: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    from warpband.cli._report.bench import add_plots

    with request.page("Speed and memory", _hardware(facts)) as page:
        page.add_text(f"Every result was checked before it was timed. {_RATIO}")
        for block in dict.fromkeys(row["block"] for row in rows):
            own = [row for row in rows if row["block"] == block]
            page.add_section(_TITLES[block])
            add_plots(page, block, own)
            for title, header, cells in _tables(own):
                name = title.removeprefix(f"{block}, ")
                page.add_table(header, cells, title=name[0].upper() + name[1:])


def _tables(rows: list[dict[str, Any]]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    tables: dict[str, list[tuple[str, ...]]] = {}
    for row in rows:
        place = "data on the GPU" if row["data"] == "gpu" else "host to host"
        tables.setdefault(f"{row['block']}, {place}{_GROUPS[row['group']]}", []).extend(_lines(row))
    for title, lines in tables.items():
        used = [i for i, column in enumerate(zip(*lines, strict=True)) if any(column)]
        header, *cells = ([line[i] for i in used] for line in (_HEADER, *lines))
        yield title, header, cells


def _lines(row: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """The case, and under it what it was compared with."""

    def line(name: str, entry: dict[str, Any]) -> tuple[str, ...]:
        figures = entry["details"] | entry
        sizes = [figures.get(key, 0) for key in ("host_bytes", "gpu_bytes")]
        details = [text.format(figure(figures[k])) for k, text in _DETAILS.items() if k in figures]
        return (
            *(name, figure(1e6 * entry["median_s"]), figure(1e6 * entry["p99_s"])),
            *(figure(entry["rate"]), row["unit"], figure(entry.get("ratio"))),
            *(f"{size / 1e6:,.2f}" if size >= 5e3 else "" for size in sizes),
            ", ".join(details),
        )

    pinned = row["data"] == "pinned" and "pinned" not in row["case"]
    yield line(row["case"] + ", pinned" * pinned, row)
    for other in row["against"]:
        yield line(f"  {other['name']} ({other['kind']})", other)
    for note in row["notes"]:
        yield (f"  {note}", *[""] * (len(_HEADER) - 1))
