"""``warpband prach``."""

import typer

from warpband.cli._prach.conformance import conformance

app = typer.Typer(help="5G NR random access.")
app.command()(conformance)
