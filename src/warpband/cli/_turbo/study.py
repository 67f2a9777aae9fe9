"""``warpband turbo study``."""

import dataclasses
import itertools
from typing import Annotated

import typer

from warpband.cli import _common
from warpband.cli._common import Backend, Json, Seed, figure
from warpband.cli._info import describe, machine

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
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Measure throughput, latency and error rate of each parallel scheme, beside published ones.

    Example: warpband turbo study --frames 1024
    """
    from warpband import sim

    facts = machine(backend)
    running = sim.turbo_study(frames=frames, seed=seed, backend=backend)
    points = [dataclasses.asdict(point) for point in _common.with_progress(running, "Measuring")]
    if json:
        _common.print_json({"machine": facts, "points": points})
        return
    print(f"K = 6144, 6 iterations, on {describe(facts, facts['backend'])}.")
    print("In brackets: the paper's figures, from a GTX 470.\n")
    for part, group in itertools.groupby(points, lambda point: point["part"]):
        members = list(group)
        fields = [name for name in _COLUMNS if members[0][name] is not None]
        rows = []
        for point in members:
            cells = [point["scheme"], point["subblocks"], point["packets"]]
            for name in fields:
                factor, known = _COLUMNS[name][1], point["published"].get(name)
                cells.append(
                    figure(factor * point[name]) + (f" ({factor * known:g})" if known else "")
                )
            rows.append(cells)
        header = ["scheme", ">subblocks", ">packets", *(">" + _COLUMNS[name][0] for name in fields)]
        _common.print_table(part[0].upper() + part[1:], header, rows)
