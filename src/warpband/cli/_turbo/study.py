"""``warpband turbo study``."""

import dataclasses
import itertools
from typing import Annotated, Any

import typer

from warpband.cli import _common, _progress
from warpband.cli._common import Backend, Json, Seed, figure
from warpband.cli._info import describe, machine
from warpband.cli._report import ReportFile, ran_on

_BRACKETS = "In brackets: the paper's figures, from a GTX 470."
_SCHEMES = (
    'The experiments are those of the paper "Parallelization techniques for implementing trellis '
    'algorithms on graphics processors". SL, FB and BM work on the states, both directions and the '
    "branch metrics in parallel. TS-n starts a subblock with n training stages, and NII from the "
    "last iteration's metrics."
)
_COLUMNS = {  # Each field of a point, with its heading and the factor to that unit.
    "bits_per_s": ("Mbit/s", 1e-6),
    "latency_s": ("latency ms", 1e3),
    "speedup": ("speed-up", 1),
    "ebn0_db": ("dB for BER 1e-5", 1),
    "ber_at_1_db": ("BER at 1 dB", 1),
}


def study(
    frames: Annotated[
        int | None, typer.Option(help="For each error rate. Default: 4096 on a GPU, else 256.")
    ] = None,
    seed: Seed = 0,
    report: ReportFile = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Measure throughput, latency and error rate of each parallel scheme, beside published ones.

    Example: warpband turbo study --frames 1024
    """
    from warpband import sim

    facts = machine(backend)
    running = sim.turbo_study(frames=frames, seed=seed, backend=backend)
    points = [dataclasses.asdict(point) for point in _progress.counting(running, "Measuring")]
    parts = {part: list(group) for part, group in itertools.groupby(points, lambda p: p["part"])}
    if json:
        _common.print_json({"machine": facts, "points": points})
    else:
        print(f"K = 6144, 6 iterations, on {describe(facts, facts['backend'])}.\n{_BRACKETS}\n")
        for part, members in parts.items():
            _common.print_table(_title(part), *_table(members))
    if report:
        from warpband.cli._report.study import add_plots

        with report.page("Parallel schemes of turbo decoding", ran_on(facts)) as page:
            page.add_text(f"K = 6144, 6 iterations. {_SCHEMES} {_BRACKETS}")
            for part, members in parts.items():
                page.add_section(_title(part))
                add_plots(page, part, members)
                page.add_table(*_table(members))


def _title(part: str) -> str:
    return part[0].upper() + part[1:]


def _table(points: list[dict[str, Any]]) -> tuple[list[str], list[list[object]]]:
    fields = [name for name in _COLUMNS if points[0][name] is not None]
    rows = []
    for point in points:
        cells = [point["scheme"], point["subblocks"], point["packets"]]
        for name in fields:
            factor, known = _COLUMNS[name][1], point["published"].get(name)
            cells.append(figure(factor * point[name]) + (f" ({factor * known:g})" if known else ""))
        rows.append(cells)
    return ["scheme", ">subblocks", ">packets", *(">" + _COLUMNS[name][0] for name in fields)], rows
