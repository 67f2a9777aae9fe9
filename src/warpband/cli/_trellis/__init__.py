"""``warpband trellis``."""

import typer

from warpband.cli._trellis.ber import ber
from warpband.cli._trellis.coding import decode, encode

app = typer.Typer(help="Convolutional codes.")
app.command()(encode)
app.command()(decode)
app.command()(ber)
