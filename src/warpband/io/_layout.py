"""How a text table is laid out, found from its first lines: delimiter, header and first row."""

import collections
import re
from dataclasses import dataclass

from warpband._runtime.errors import InputError
from warpband._runtime.tables import DELIMITERS, Line, cells, is_number
from warpband.io import _names
from warpband.io._samples import SampleType
from warpband.io._source import DTYPE

_VOTERS = 50
_DAMAGED = re.compile(
    r"[+-]?[.,]?\d(?![\d/.-]{7,9}\b(?![\d.]))\S*( \*)?|#.*|n/?a|null|none|[-?]+", re.I
)
"""What stands where a number should, as against the first word of a title (such as a date)."""
_POLAR = re.compile(r"phase|angle|arg|deg", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    rows: list[tuple[int, list[str]]]
    """The first rows of data, with their line numbers."""
    width: int


def find(probe: list[Line], dtype: SampleType | None) -> Layout:
    """``probe`` is the table's first lines, enough to reach well past any titles."""
    plain = [line for line in probe if not line.is_comment]
    delimiter = max(DELIMITERS, key=lambda each: _score(plain[-_VOTERS:], each))
    layout = _with(probe, delimiter)
    if delimiter == "," and layout.width <= 2 and _has_decimal_commas(probe, layout, dtype):
        return _with(probe, ";")
    return layout


def _score(voters: list[Line], delimiter: str) -> tuple[int, int]:
    """The lines that are numbers throughout, and then the numbers."""
    rows = [cells(line.text[:4096], delimiter)[:64] for line in voters]
    flags = [[is_number(cell) for cell in row if cell] for row in rows]
    return sum(bool(row) and all(row) for row in flags), sum(map(sum, flags))


def _with(probe: list[Line], delimiter: str) -> Layout:
    rows = [(line, cells(line.text, delimiter)) for line in probe if not line.is_comment]
    kinds = [tuple(map(is_number, row)) for _, row in rows]
    usual = collections.Counter([kind for kind in kinds if any(kind)][: -_VOTERS - 1 : -1])
    if not usual:
        raise InputError("it has no rows of numbers")
    pattern = max(usual, key=lambda kind: (usual[kind], sum(kind)))
    sound = rows[kinds.index(pattern)][0].number
    above = [line for line in probe if line.number < sound]
    for line in reversed(above):
        header = _header(line, delimiter, len(pattern))
        if _names.pairs(header):
            # Only a line of units may stand between this header and the data.
            below = [(own.number, row) for own, row in rows if own.number > line.number]
            units = not any(is_number(cell) or _DAMAGED.fullmatch(cell) for cell in below[0][1])
            if len(header) == len(pattern) or (
                line is above[-1] and not _is_prose(line, delimiter)
            ):
                return Layout(delimiter, header, below[units:], len(header))
    first = next(own.number for own, row in rows if own.number == sound or _is_data(row, pattern))
    data = [(own.number, row) for own, row in rows if own.number >= first]
    before = [line for line in above if line.number < first]
    header = _header(before[-1], delimiter, len(pattern)) if before else []
    telling = _POLAR.search(" ".join(header)) or any(map(_names.is_counter, header))
    if before and before[-1].is_comment and not telling:
        header = []
    named = len(header) == len(pattern) and not any(map(is_number, header))
    return Layout(delimiter, header if named else None, data, len(pattern))


def _is_prose(line: Line, delimiter: str) -> bool:
    """Whether a title could have as many words as the table has columns, by chance."""
    return line.is_comment or delimiter == " "


def _header(line: Line, delimiter: str, width: int) -> list[str]:
    """NumPy writes a header as a comment, and with whatever delimiter its author liked."""
    text = line.text.lstrip("#%/! ") if line.is_comment else line.text
    options = [cells(text, delimiter), cells(_names.UNIT.sub("", text), delimiter)]
    options += [cells(text, other) for other in DELIMITERS]
    if line.text.startswith("#" + delimiter):
        options.append(cells(line.text, delimiter))
    return next((names for names in options if len(names) == width), options[0])


def _is_data(row: list[str], pattern: tuple[bool, ...]) -> bool:
    """Whether a line above the first sound row is a damaged row, which must not pass as a title."""
    own = [cell for cell, numeric in zip(row, pattern, strict=False) if numeric and cell]
    return bool(own) and all(is_number(cell) or _DAMAGED.fullmatch(cell) for cell in own)


def _has_decimal_commas(probe: list[Line], layout: Layout, dtype: SampleType | None) -> bool:
    """Whether lines such as 1,5 are one number each, and not I and Q."""
    texts = [line.text.strip() for line in probe if line.number >= layout.rows[0][0]]
    texts = [text for text in texts if not Line(0, text).is_comment]
    if layout.header and layout.width == 2:
        return False
    if not all(map(is_number, texts)) or not any("," in text for text in texts):
        return False
    if any(re.search(r"^-0,|,0\d|,\d+e", text, re.IGNORECASE) for text in texts):
        return True
    if dtype is None:
        line, row = next(each for each in layout.rows if len(each[1]) == 2)
        raise InputError(
            f"line {line}: {','.join(row)!r} may be one number with a decimal comma, or two; give "
            f"{DTYPE} as rf32 for one and cf32 for two, or add a header"
        )
    return not dtype.is_complex
