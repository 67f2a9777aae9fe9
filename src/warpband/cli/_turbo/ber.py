"""``warpband turbo ber``."""

from typing import Annotated

import typer

from warpband.cli import _ber
from warpband.cli._ber import Ebn0, FrameErrors, Frames
from warpband.cli._campaign import Checkpoint, Csv, Scheduler, Workers
from warpband.cli._common import Backend, Json, Seed, Threads
from warpband.cli._report import ReportFile
from warpband.cli._report.published import PublishedFile


def ber(
    block_size: Annotated[int, typer.Option(help="K, from 40 to 6144.")],
    ebn0: Ebn0,
    frames: Frames = None,
    frame_errors: FrameErrors = None,
    iterations: Annotated[int, typer.Option(help="Full iterations.")] = 6,
    algorithm: Annotated[
        str, typer.Option(help="scaled-max-log, max-log or log-map.")
    ] = "scaled-max-log",
    subblocks: Annotated[
        int | None, typer.Option(help="Decoded at once; 1 for no windows. Default: tuned.")
    ] = None,
    training: Annotated[
        int | None, typer.Option(help="Stages on either side of a subblock. Default: tuned.")
    ] = None,
    seed: Seed = 0,
    checkpoint: Checkpoint = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    backend: Backend = None,
    threads: Threads = None,
    csv: Csv = None,
    report: ReportFile = None,
    published: PublishedFile = None,
    json: Json = False,
) -> None:
    """Measure frame and bit error rates, with BPSK in white noise.

    \b
    Example: warpband turbo ber --block-size 1024 --ebn0 0.6,0.8,1.0 --frames 2000
    """
    from warpband import sim, turbo

    _ber.simulate(
        sim.turbo_ber,
        ebn0,
        frames,
        frame_errors,
        csv,
        json,
        report=report,
        published=published,
        block_size=block_size,
        iterations=iterations,
        algorithm=algorithm,
        schedule=turbo.Schedule(subblocks=subblocks, training=training),
        seed=seed,
        checkpoint=checkpoint,
        workers=workers,
        scheduler=scheduler,
        backend=backend,
        threads=threads,
    )
