"""Text tables. They are parsed once, in batches, into a temporary file that is read in pieces."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from warpband._runtime import tables
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband._runtime.files import replacing
from warpband.io import _layout, _names, _raw
from warpband.io._source import CHANNELS, VARIABLE, Description, Request, Source
from warpband.io._variables import Variable, mapped, stacked

_PROBE_LINES, _PROBE_CHARACTERS = 2000, 1 << 22
_BATCH_CELLS = 1 << 16
_MIN_COUNTED = 3
_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Table:
    names: list[str] | None
    """Of the columns; for a table that lies on its side, of the rows."""
    first: list[list[str]]
    rows: Iterator[_Row]
    width: int


def source(request: Request) -> Source:
    table = _open(request)
    if table.names or request.variable:
        matrix, choice = _by_name(request, table)
        return stacked([[_column(matrix, k) for k in places] for places in choice])
    matrix = _unnamed(request, table)
    if matrix.shape[1] > matrix.shape[0] and request.channels != matrix.shape[1] > 2:
        matrix = _transposed(matrix)
    length, width = matrix.shape
    channels = request.channels or (width if matrix.is_complex else 1)
    if width == channels:
        return stacked([[_column(matrix, k)] for k in range(width)])
    if width != 2 * channels:
        raise InputError(
            f"it has {width} columns of {length} numbers and no header; give those of I and Q, "
            f"such as '2,3', with {VARIABLE}, or the number of channels with {CHANNELS}"
        )
    return stacked([[_column(matrix, k), _column(matrix, k + 1)] for k in range(0, width, 2)])


def array(request: Request) -> HostArray:
    table = _open(request)
    if request.variable or _names.pairs(table.names or []):
        matrix, choice = _by_name(request, table)
        values = matrix.whole()
        parts = [[values[:, k] for k in places] for places in choice]
        return np.stack([p[0] if len(p) == 1 else p[0] + 1j * p[1] for p in parts], axis=1)
    if table.names is None:
        return _unnamed(request, table).whole()
    kept = [k for k, name in enumerate(table.names) if not _names.is_counter(name)]
    return _parse(request, table, kept or list(range(table.width))).whole()


def _open(request: Request) -> _Table:
    lines = request.resources.enter_context(contextlib.closing(tables.lines(request.open())))
    probe, size = [], 0
    for line in lines:
        probe.append(line)
        size += len(line.text)
        if len(probe) == _PROBE_LINES or size > _PROBE_CHARACTERS:
            break
    layout = _layout.find(probe, request.dtype)
    rest = (
        (line.number, tables.cells(line.text, layout.delimiter))
        for line in lines
        if not line.is_comment
    )
    names, head = layout.header, layout.rows
    if names is None and head[0][1] == ["", *map(str, range(layout.width - 1))] and head[1:]:
        head = head[1:]  # pandas numbers the columns that have no names.
    table = _Table(names, [row for _, row in head], itertools.chain(head, rest), layout.width)
    if names is None and not any(tables.is_number(row[0]) for row in table.first):
        return _on_its_side(table)
    return table


def _on_its_side(table: _Table) -> _Table:
    """Rows that begin with I and Q are the columns of a table with that header."""
    names = [row[0] for row in table.first]
    if not _names.pairs(names):
        return table
    rows = list(table.rows)
    turned = [
        list(cells) for cells in itertools.zip_longest(*(r[1:] for _, r in rows), fillvalue="")
    ]
    return _Table(names, turned, ((rows[0][0], row) for row in turned), len(rows))


def _by_name(request: Request, table: _Table) -> tuple[Variable, _names.Choice]:
    """The columns that hold the signal, and the places of each channel among those."""
    names = table.names or [str(k + 1) for k in range(table.width)]
    choice = _names.choose(names, request.variable, "column")
    columns = [k for places in choice for k in places]
    counters = [k for k, name in enumerate(names) if k not in columns and _names.is_counter(name)]
    index = next((k for k in counters if _counts(table, k, whole=True)), None)
    matrix = _parse(request, table, columns, None if request.variable else index)
    places = iter(range(len(columns)))
    return matrix, [tuple(next(places) for _ in own) for own in choice]


def _unnamed(request: Request, table: _Table) -> Variable:
    """All columns but empty ones, and a first that is an index or a time."""
    columns = [k for k in range(table.width) if any(row[k:][:1] > [""] for row in table.first)]
    index = None
    if len(columns) > 1 and _counts(table, columns[0], whole=False):
        index = columns.pop(0)
    return _parse(
        request,
        table,
        columns,
        index if index is not None and _counts(table, index, True) else None,
    )


def _counts(table: _Table, column: int, whole: bool) -> bool:
    """Whether the first rows rise in steps: of 1 if ``whole``, else of any one size."""
    texts = [row[column] if column < len(row) else "" for row in table.first]
    if not whole and all(re.search(r"\d:\d\d", text) for text in texts):
        return True
    if len(texts) < _MIN_COUNTED or not all(map(tables.is_number, texts)):
        return False
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        values = np.array([text.replace(",", ".") for text in texts], float)
        steps = np.diff(values)
        usual = np.median(steps)
        if whole:
            return bool(usual == 1 and (values % 1 == 0).all())
        # A few rows of a signal may rise evenly by chance, but not from 0 or 1.
        likely = len(values) > 16 or values[0] in (0, 1)
        return bool(likely and usual > 0 and np.mean(abs(steps - usual) < usual / 4) > 0.9)
    return False


def _parse(
    request: Request, table: _Table, columns: list[int], index: int | None = None
) -> Variable:
    """``[rows, columns]``, real unless a cell is complex. ``index`` must count without gaps."""
    spool = request.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    wanted = columns if index is None else [*columns, index]
    mark = _decimal_mark([row[k] for row in table.first for k in columns if k < len(row)])
    length, is_complex, last = 0, False, None
    while batch := list(itertools.islice(table.rows, 1 + _BATCH_CELLS // table.width)):
        values = _numbers(batch, wanted, table.width, mark)
        if index is not None:
            last = _require_counting(values[:, -1].real, last, batch)
        is_complex |= values.dtype.kind == "c"
        spool.write(values[:, : len(columns)].astype(complex).tobytes())
        length += len(batch)
    spool.flush()
    stored = mapped(spool, np.dtype(complex), (length, len(columns)))
    return stored if is_complex else replace(stored, take=lambda index: stored.take(index).real)


def _decimal_mark(cells: list[str]) -> str:
    marked = [cell for cell in cells if "." in cell or "," in cell]
    grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"[+-]?\d{3}", cell) for cell in cells):
        raise InputError(
            f"{marked[0]!r} may have a decimal mark or a thousands separator; save the numbers "
            "without thousands separators"
        )
    return "," if 2 * sum("," in cell for cell in marked) > len(marked) else "."


def _numbers(batch: list[_Row], columns: list[int], width: int, mark: str) -> HostArray:
    other = ".,"[mark == "."]
    for line, row in batch:
        if len(row) > width:
            raise InputError(f"line {line} has {len(row)} cells, and not {width}")
    texts = [row[k] if k < len(row) else "" for _, row in batch for k in columns]
    joined = "\n".join(texts)
    if joined.isascii() and other not in joined and "_" not in joined:
        with contextlib.suppress(ValueError):  # The usual table needs no look at each cell.
            values = np.array(joined.replace(mark, ".").split("\n"), float)
            if not np.isnan(values).any():
                return values.reshape(len(batch), -1)
    found = []
    for place, text in enumerate(texts):
        try:
            found.append(tables.number(text))
            if other in text:
                raise InputError(f"{text!r} has another decimal mark than the other numbers")
        except InputError as error:
            row_index, column = divmod(place, len(columns))
            where = f"line {batch[row_index][0]}, column {columns[column] + 1}"
            raise InputError(f"{where}: {error}; mend it, or remove the row") from None
    return np.reshape(found, (len(batch), -1))


def _require_counting(counts: HostArray, last: float | None, batch: list[_Row]) -> float:
    jumps = np.diff(counts, prepend=counts[0] - 1 if last is None else last) != 1
    if jumps.any():
        raise InputError(
            f"line {batch[jumps.argmax()][0]}: the index jumps to {counts[jumps.argmax()]:.0f}, so "
            f"rows are missing or out of order; name the columns with {VARIABLE} to read it anyway"
        )
    return float(counts[-1])


def _column(matrix: Variable, k: int) -> Variable:
    return Variable(matrix.shape[:1], lambda index: matrix.take((*index, slice(k, k + 1)))[:, 0])


def _transposed(matrix: Variable) -> Variable:
    return Variable(matrix.shape[::-1], lambda index: matrix.take(index[::-1]).T)


@contextlib.contextmanager
def sink(description: Description) -> Iterator[_raw.Sink]:
    numbers = [""] if description.channels == 1 else range(description.channels)
    parts = ("I", "Q") if description.dtype.is_complex else ("channel",)
    header = _delimiter(description.path).join(f"{p}{n}" for n in numbers for p in parts)
    with replacing(description.path) as file:
        file.write(f"{header}\n".encode())
        yield lambda rows: write_rows(file, description.path, rows)


def write_rows(file: IO[bytes], path: Path, rows: HostArray) -> None:
    """With the digits that bring each value back exactly."""
    format = "%d" if rows.dtype.kind != "f" else "%.17g" if rows.itemsize > 4 else "%.9g"
    np.savetxt(file, rows, format, _delimiter(path))


def _delimiter(path: Path) -> str:
    return {".tsv": "\t", ".txt": " "}.get(path.suffix.lower(), ",")
