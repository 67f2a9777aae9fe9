"""``warpband demo``."""

from pathlib import Path
from typing import Annotated

import typer

from warpband._runtime.errors import InputError
from warpband._runtime.garbage import not_collecting
from warpband.cli import _common, _report
from warpband.cli._common import Backend, Json, Seed, Threads

_REPORT = "warpband-demo.html"
_IN_JSON = ("title", "header", "rows", "correct", "speed")


@not_collecting()
def demo(
    context: typer.Context,
    report: Annotated[
        _report.Request | None, _report.option(f"The page with the plots. Default: {_REPORT}.")
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no file.")] = False,
    backend: Backend = None,
    threads: Threads = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Detect preambles, decode LTE and NR data and linearise amplifiers; write a report.

    Example: warpband demo --backend cpu --report demo.html
    """
    import warpband.report
    from warpband._runtime.machine import in_use

    if report and no_report:
        raise InputError("give either --report or --no-report, not both")
    if not report and not no_report:
        report = _report.Request(Path(_REPORT)).check(context)
    machine = warpband.info(backend=backend, threads=threads)
    if not json:
        print(f"Running on {in_use(machine)}")
        typer.echo("The first run compiles its kernels, in up to half a minute.\n", err=True)

    def show(scene: warpband.report.Scene) -> None:
        _common.print_table(scene.title, scene.header, scene.rows)
        print(f" {'Correct' if scene.correct else 'WRONG'}. {scene.speed}\n", flush=True)

    scenes = warpband.report.demo(
        report,
        seed=seed,
        facts={"Command": report and report.command},
        progress=None if json else show,
        backend=backend,
        threads=threads,
    )
    if json:
        shown = {name: {key: vars(one)[key] for key in _IN_JSON} for name, one in scenes.items()}
        _common.print_json({"machine": machine} | shown)
    if report:
        report.announce()
    if not all(scene.correct for scene in scenes.values()):
        raise typer.Exit(1)
