"""``warpband turbo``."""

import typer

from warpband.cli._turbo.study import study

app = typer.Typer(help="The LTE turbo code.")
app.command()(study)
