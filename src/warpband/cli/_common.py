"""Options and output that the commands share. Results go to standard output, the rest to error."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, TypeVar

import typer

T = TypeVar("T")

Backend = Annotated[
    str | None,
    typer.Option(help="auto, cuda, cpu or reference. Default: WARPBAND_BACKEND, else auto."),
]
Threads = Annotated[
    int | None, typer.Option(help="CPU threads. Default: WARPBAND_THREADS, else all cores.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Seed = Annotated[int, typer.Option(help="Of the random numbers.")]

_WIDTH_IN_A_FILE = 240


def print_json(value: object) -> None:
    """Strict JSON: what is not finite becomes null."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [plain(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(plain(value), indent=2))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are plain text. A heading that starts with ">" aligns its column to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.show_header = any(header)
    for name in header:
        justify: Any = "right" if name.startswith(">") else "left"
        table.add_column(name.removeprefix(">"), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    console.print(title, table)


def with_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar on standard error if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    # No thread of its own: that would take the GIL in the middle of a measurement.
    with Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(description, total=total)
        for item in items:
            progress.update(task, advance=1, refresh=True)
            yield item


def figure(value: float | None) -> str:
    """Three significant digits or more, and no exponent above 0.001."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
