"""``warpband trellis ber``."""

from typing import Annotated

import typer

from warpband.cli import _ber
from warpband.cli._ber import Ebn0, FrameErrors, Frames
from warpband.cli._campaign import Checkpoint, Csv, Scheduler, Workers
from warpband.cli._common import Backend, Json, Seed, Threads
from warpband.cli._report import ReportFile
from warpband.cli._report.published import PublishedFile
from warpband.cli._trellis import code as options


def ber(
    block_size: Annotated[int, typer.Option(help="Message bits in a frame.")],
    ebn0: Ebn0,
    preset: options.Preset = None,
    rate: options.Rate = None,
    generators: options.Generators = None,
    constraint_length: options.ConstraintLength = None,
    termination: options.Termination = None,
    feedback: options.Feedback = None,
    puncturing: options.Puncturing = None,
    frames: Frames = None,
    frame_errors: FrameErrors = None,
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
    """Measure the Viterbi decoder's frame and bit error rates, with BPSK in white noise.

    \b
    Example: warpband trellis ber --generators 133,171 --block-size 1000 --ebn0 1:1:4
    """
    from warpband import sim

    code = options.build(
        preset, rate, generators, constraint_length, termination, feedback, puncturing
    )
    _ber.simulate(
        sim.trellis_ber,
        ebn0,
        frames,
        frame_errors,
        csv,
        json,
        report=report,
        published=published,
        block_size=block_size,
        code=code,
        seed=seed,
        checkpoint=checkpoint,
        workers=workers,
        scheduler=scheduler,
        backend=backend,
        threads=threads,
    )
