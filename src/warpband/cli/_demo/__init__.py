"""``warpband demo``."""

from pathlib import Path
from typing import Annotated

import typer

from warpband._runtime.errors import InputError
from warpband.cli import _common, _report
from warpband.cli._common import Backend, Json, Seed, Threads
from warpband.cli._info import describe, machine

_REPORT = "warpband-demo.html"
_IN_JSON = ("title", "header", "rows", "correct", "speed")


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
    """Detect preambles, decode a transport block and linearise amplifiers; write a report.

    Example: warpband demo --backend cpu --report demo.html
    """
    from warpband.cli._demo.scenes import SCENES

    if report and no_report:
        raise InputError("give either --report or --no-report, not both")
    if not report and not no_report:
        report = _report.Request(Path(_REPORT)).check(context)
    facts = machine(backend, threads)
    if not json:
        print(f"Running on {facts['backend']}: {describe(facts, facts['backend'])}")
        typer.echo("The first run compiles its kernels, which takes up to a minute.\n", err=True)
    scenes = {}
    for name, play in SCENES.items():
        scene = scenes[name] = play(facts["backend"], threads, seed)
        if not json:
            _common.print_table(scene.title, scene.header, scene.rows)
            print(f" {'Correct' if scene.correct else 'WRONG'}. {scene.speed}\n", flush=True)
    if json:
        shown = {name: {key: vars(one)[key] for key in _IN_JSON} for name, one in scenes.items()}
        _common.print_json({"machine": facts} | shown)
    if report:
        typer.echo("Simulating the report's curves, and drawing it.", err=True)
        with report.page("Three signals through warpband", _report.ran_on(facts)) as page:
            page.add_headlines(dict(scene.headline for scene in scenes.values()))
            for scene in scenes.values():
                page.add_section(scene.title, passed=scene.correct)
                page.add_table(scene.header, scene.rows)
                page.add_text(scene.speed)
                scene.draw(page)
    if not all(scene.correct for scene in scenes.values()):
        raise typer.Exit(1)
