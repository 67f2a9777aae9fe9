"""The ``warpband`` command. Each command imports what it needs when it runs, so help is quick."""

import sys
from collections.abc import Sequence

import typer

from warpband._runtime.errors import BackendError, InputError
from warpband.cli import _bench, _demo, _info, _prach, _turbo

app = typer.Typer(
    help="Base-station signal processing on CUDA and on CPU vector units.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(_info.info)
app.command()(_demo.demo)
app.command()(_bench.bench)
app.add_typer(_prach.app, name="prach")
app.add_typer(_turbo.app, name="turbo")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one line that names the cause."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        status = app(words or ["--help"], prog_name="warpband", standalone_mode=False)
    except Exception as error:
        # Typer's usage errors have no public base class that all its versions share.
        usage = getattr(error, "format_message", None)
        if not (usage or isinstance(error, InputError | BackendError)):
            raise
        message = usage() if usage else str(error)
        print(f"warpband: {' '.join(message.split())}", file=sys.stderr)
        status = 2
    sys.exit(status or 0)
