"""``warpband demo``."""

import dataclasses

import typer

from warpband.cli import _common
from warpband.cli._common import Backend, Json, Seed, Threads
from warpband.cli._info import describe, machine


def demo(
    backend: Backend = None, threads: Threads = None, seed: Seed = 0, json: Json = False
) -> None:
    """Detect preambles, decode a transport block and linearise an array of amplifiers.

    Example: warpband demo --backend cpu
    """
    from warpband.bench._demo import SCENES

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
        _common.print_json(
            {"machine": facts} | {k: dataclasses.asdict(v) for k, v in scenes.items()}
        )
    if not all(scene.correct for scene in scenes.values()):
        raise typer.Exit(1)
