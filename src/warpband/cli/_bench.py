"""``warpband bench``."""

import dataclasses
from typing import Annotated

import typer

from warpband.cli import _common
from warpband.cli._common import Backend, Json, Threads, figure
from warpband.cli._info import describe, machine


def bench(
    block: Annotated[
        list[str] | None,
        typer.Option(help="prach, turbo, trellis or dpd; may repeat. Default: all."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to time each case.")] = 0.3,
    backend: Backend = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Measure speed, checking each result first.

    Example: warpband bench --block turbo --backend cpu --threads 1
    """
    from warpband import bench

    facts = machine(backend, threads)
    cases = bench.run(
        blocks=block or bench.BLOCKS, seconds=seconds, backend=backend, threads=threads
    )
    rows = list(_common.with_progress(cases, "Measuring"))
    if json:
        _common.print_json({"machine": facts, "rows": [dataclasses.asdict(row) for row in rows]})
        return
    _common.print_table(
        f"{facts['backend']}: {describe(facts, facts['backend'])}",
        ("block", "case", "data", ">median us", ">p99 us", ">rate", "", ""),
        (
            (
                *(row.block, row.case, row.data),
                *(figure(1e6 * row.median_s), figure(1e6 * row.p99_s), figure(row.rate), row.unit),
                ", ".join(f"{name} {figure(value)}" for name, value in row.details.items()),
            )
            for row in rows
        ),
    )
