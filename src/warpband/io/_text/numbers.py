"""The numbers of a table, parsed a passage at a time into a temporary file."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from warpband._files import tables
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband.io._source import SKIP_GAPS, VARIABLE, Request
from warpband.io._text.layout import Table
from warpband.io._variables import Variable, joined, mapped
from warpband.io._words import WORDS, refuse_binary

_Converters = dict[Any, Callable[[str], complex]]
_FRACTION = r"(?im)(^|\t)[-+\d ]*[{}]\d[\de]*([-+ij]\S*)? *(\t|$)"


def parse(request: Request, table: Table, columns: list[int], counters: list[int]) -> Variable:
    """``[rows, columns]``, real unless a cell is complex. ``counters`` are indices and times."""
    head = [cell for k in columns[:64] for cell in table.column(k)]
    counters = [k for k in counters if re.search(r"\d", "".join(table.column(k)[:1]))]
    dates = [k for k in counters if not tables.is_number(table.column(k)[0])]
    converters: _Converters = dict.fromkeys(dates, _date)
    if request.words and not re.search("[.,]", "".join(head)):
        converters |= dict.fromkeys(columns, request.words.value)
    else:
        refuse_binary(head)
        _refuse_thousands(head)
    is_complex = any(cell.endswith(("i", "j")) for cell in head)
    real, imaginary = (request.resources.enter_context(tempfile.TemporaryFile()) for _ in "ri")  # noqa: SIM115
    counts = np.empty((0, len(counters)))
    for numbers, lines, kind in _rows(table, skip_gaps=request.skip_gaps or bool(counters)):
        values = _values(numbers, lines, kind, [*columns, *counters], converters)
        counts = np.concatenate([counts[-1:], values[:, len(columns) :].real])
        for k, counter in zip(counters, counts.T, strict=True):
            _require_unbroken(counter, numbers, k)
        signal = values[:, : len(columns)]
        if kind is complex and signal.imag.any():
            is_complex = True
            imaginary.seek(real.tell())  # What is skipped reads as zeros.
            imaginary.write(signal.imag.tobytes())
        real.write(signal.real.tobytes())
    real.flush()
    imaginary.truncate(real.tell())
    shape = real.tell() // 8 // len(columns), len(columns)
    parts = [("", mapped(spool, np.dtype(float), shape)) for spool in (real, imaginary)]
    return joined(parts if is_complex else parts[:1])


def _rows(table: Table, *, skip_gaps: bool) -> Iterator[tuple[Sequence[int], list[str], type]]:
    """Runs of rows with numbers as Python spells them, their lines' numbers, and their type."""
    steps = np.diff([*table.head])
    is_spaced = len(steps) > 2 and steps.min() == steps.max() > 1
    marks: dict[str, int] = {}
    gap = np.inf
    first = len(table.above) + 1
    for passage in table.passages:
        text = tables.tabbed(passage, table.delimiter)
        for mark in (mark for mark in ".," if mark not in marks and mark in text):
            if found := re.search(_FRACTION.format(mark), text):
                marks[mark] = first + text.count("\n", 0, found.end())
        if len(marks) > 1:
            raise InputError(f"line {max(marks.values())} has another decimal mark than the others")
        text = text.replace(",", ".")
        has_words = "n" in text or "I" in text
        text = re.sub(r"(?<=[\d.fn])[iI]\b", "j", text) if has_words else text.replace("i", "j")
        lines = text.split("\n")
        numbers: Sequence[int] = range(first, first + len(lines))
        first += len(lines)
        if not _is_plain(text, table.width):
            rows = {}
            for number, line in zip(numbers, lines, strict=True):
                if (count := line.rstrip().count("\t") + 1) > table.width:
                    raise InputError(f"line {number} has {count} cells, and not {table.width}")
                if line.strip() not in ("", tables.COMMENT):
                    rows[number] = line
                elif line != tables.COMMENT and (line or table.width == 1):
                    gap = min(gap, number)
            numbers, lines = [*rows], [*rows.values()]
        if lines and gap < numbers[-1] and not (skip_gaps or is_spaced):
            raise InputError(f"line {gap} is empty; fill in its values, or give ", SKIP_GAPS)
        if lines:
            yield numbers, lines, complex if "j" in text else float


def _is_plain(text: str, width: int) -> bool:
    """Whether no line is empty, a comment or too long, as the bytes show quicker than the lines."""
    codes = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    these, following = codes[:-1], codes[1:]
    is_irregular = ((these == ord("\n")) & (following <= ord(tables.COMMENT))).any()
    breaks = these[np.flatnonzero((these <= ord("\n")) & (following != ord("\n")))]
    return not is_irregular and b"\t" * width not in breaks.tobytes()


def _values(
    numbers: Sequence[int], lines: list[str], kind: type, columns: list[int], readers: _Converters
) -> HostArray:
    with contextlib.suppress(ValueError):
        values: HostArray = np.loadtxt(
            lines, kind, None, "\t", readers or None, usecols=columns, ndmin=2
        )
        if not np.isnan(values).any():
            return values
    for number, line in zip(numbers, lines, strict=True):  # Only to say where.
        cells = dict(enumerate(line.split("\t")))
        for k in columns:
            cell = cells.get(k, "").strip()
            try:
                readers.get(k, tables.number)(cell)
            except InputError as error:
                is_hex = k not in readers and re.fullmatch(r"(?i)(0x)?[\da-f]+", cell)
                advice = ("; for hexadecimal words give ", WORDS) if is_hex else ("; mend it",)
                raise InputError(
                    f"line {number}, column {k + 1}: ", *error.parts, *advice
                ) from None
    raise InputError(f"lines {numbers[0]} to {numbers[-1]} are not all numbers")


def _date(cell: str) -> float:
    """A row of totals has none."""
    if not re.search(r"\d", cell):
        raise InputError(f"{cell[:40]!r} is not a date or a time")
    return 0


def _refuse_thousands(cells: list[str]) -> None:
    marked = [cell for cell in cells if "." in cell or "," in cell]
    grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"[+-]?\d{3}", cell) for cell in cells):
        raise InputError(f"{marked[0]!r} may have a thousands separator; save the numbers without")


@np.errstate(all="ignore")
def _require_unbroken(counter: HostArray, numbers: Sequence[int], column: int) -> None:
    """An index or a time never falls. Where it steps evenly, it does not jump."""
    steps = np.diff(counter)
    if (steps == 1).all():
        return
    usual = np.median(steps) if len(steps) > 1 else np.nan
    jumps = steps > 1.5 * usual
    is_even = usual > 0 and (jumps | np.isclose(steps, usual, 0.01, 0)).all() and jumps.mean() < 0.1
    broken = steps != 1 if usual == 1 else (steps < 0) | (jumps & is_even)
    if broken.any():
        at = int(broken.argmax()) - len(steps)
        cause = f"{counter[at]:.12g} does not continue the index or time, so a row is missing"
        advice = " or out of place; name the columns with ", VARIABLE, " to read it anyway"
        raise InputError(f"line {numbers[at]}, column {column + 1}: {cause}", *advice)
