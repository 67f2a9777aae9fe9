"""``warpband dpd``."""

import typer

from warpband.cli._dpd.deploy import apply, export
from warpband.cli._dpd.fit import fit

app = typer.Typer(help="Predistortion: from captures to a model, and from that to a signal.")
app.command()(fit)
app.command()(apply)
app.command()(export)
