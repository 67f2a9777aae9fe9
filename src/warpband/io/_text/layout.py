"""A table's delimiter, its header and its first row, by the rules in the guide to files."""

import itertools
import re
import statistics
from collections.abc import Iterable

from warpband._files import tables
from warpband._runtime.errors import InputError, Setting
from warpband.io import _names, _stated
from warpband.io._source import DTYPE, Request
from warpband.io._words import WORDS, refuse_hexadecimal

_HEADER = Setting("header=True", "--header")
_NO_HEADER = Setting("header=False", "--no-header")
_HEAD_LINES = 2000
_HEAD_COLUMNS = 64
_DECIMAL = re.compile(r"(?i)[-+]?(0|[1-9]\d*),\d+(e[-+]?\d+)? ?")
_VALUE = re.compile(  # A number, or what stands where one went wrong. No date or time.
    r"(?i)(?!\d+([-/.])\d+\1\d|\d+:\d\d)(\[*[+-]?([.,]?\d\S*|\d*[.,](\d\S*\s+\S+|\d{3}.*)"
    r"|(inf(inity)?|nan)([+-]\S+)?)|.{0,12}\d[.,]\d{3}\S*|#.+|n/?a|null|none|err(or)?|ovf|overflow"
    r"|\?+|---?)"
)
_UNIT = re.compile(
    r"(?i)|-|:?[-=]{3,}:?|n|index|[(\[].*[)\]]|[munpkµ]?([vaws]|sec(onds?)?|volts?|hz)|db\w*|deg\w*"
    r"|°|rad\w*|a\.?u\.?|lsb|counts?|samples?|begin|data|y|(radix - )?((un)?signed|hex|binary)"
)


class Table:
    """An open table: lines of text, perhaps a header with its units, and then only rows.

    Attributes:
        above: The lines before the rows.
        names: Of the columns, if it has a header. An index that has no name is "".
        head: The first cells of the first rows, by their lines' indices.
        passages: All text from the first row on.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        later = tables.passages(request.open())
        lines = "\n".join(itertools.islice(later, 4)).split("\n")
        self._lines = lines[:_HEAD_LINES]
        self.delimiter, may_be_decimal = self._delimiter()
        self._rows = rows = _split(self._lines, self.delimiter)
        if not (last := [*itertools.islice(filter(any, map(self._numeric, rows[::-1])), 50)]):
            raise InputError("it has no rows of numbers; for hexadecimal ones give ", WORDS)
        self._usual = statistics.mode(last)
        self._sound = next(k for k, row in enumerate(rows) if self._numeric(row) == self._usual)
        self.width = tables.tabbed(lines[self._sound], self.delimiter).rstrip().count("\t") + 1
        self.names, start = self._header()
        self.width = len(self.names) or self.width
        self.head = {k: rows[k] for k in range(start, len(rows)) if rows[k]}
        self.above = lines[:start]
        self.passages = itertools.chain(["\n".join(lines[start:])], later)
        if not self.head:
            raise InputError("it has no rows below its header")
        if sum(all(self._numeric(row)) for row in rows[:start] if row) > 8:
            raise InputError(f"it has one table of numbers before line {start + 1}, and one after")
        if may_be_decimal and len(self.names) != 2:
            cause = f"line {start + 1} may be one number with a decimal comma, or two"
            raise InputError(f"{cause}; give ", DTYPE, " as rf32 for one, or cf32 for two")
        if not self.names and request.header is None:
            self._require_plain_start(start + 1)

    def column(self, k: int) -> list[str]:
        return [row[k] for row in self.head.values() if k < len(row)]

    def is_filled(self, k: int) -> bool:
        """Whether a column is not empty, remarks or dates."""
        return k >= _HEAD_COLUMNS or any(map(_VALUE.fullmatch, self.column(k)))

    def _numeric(self, row: Iterable[str]) -> tuple[bool, ...]:
        words = self._request.words
        return tuple(tables.is_number(cell) or bool(words and words.matches(cell)) for cell in row)

    def _delimiter(self) -> tuple[str, bool]:
        """The one that gives the most rows of numbers, and whether it may be a decimal comma."""
        request = self._request
        last = [line[:4096] for line in filter(re.compile(r"\d").search, self._lines)][-50:]
        if request.words is None:
            refuse_hexadecimal(last)

        def score(delimiter: str) -> tuple[int, int]:
            rows = [self._numeric(filter(None, row)) for row in _split(last, delimiter) if row]
            return sum(map(all, rows)), sum(map(sum, rows))

        delimiter = max(tables.DELIMITERS, key=score)
        if delimiter != "," or request.content == "bits" or request.words:
            return delimiter, False
        uncut = tables.tabbed("\n".join(self._lines), ";")
        cut = [*filter(re.compile(r"(?i)[-+]?[\d.]+(e.?\d+)?,").match, uncut.split("\n"))]
        if not (cut and all(map(_DECIMAL.fullmatch, cut))):
            return ",", False
        is_one = re.search(r"(?im)^-0,|,0\d|,\d+e", "\n".join(cut))  # Whole numbers are not so.
        if is_one or (request.dtype and not request.dtype.is_complex):
            return ";", False
        return ",", request.dtype is None

    def _header(self) -> tuple[list[str], int]:
        """The names, and the index of the first row. Only units may stand between the two."""
        above = [k for k in reversed(range(self._sound)) if self._lines[k].strip()]
        units = {k for k in above if self._rows[k] and all(map(_UNIT.fullmatch, self._rows[k]))}
        text = [k for k in above if self._rows[k] and not self._is_row(k)]
        last = [k for k in text if k not in units] or text
        known = [(k, names) for k in above for names in self._cuts(k) if self._are_known(k, names)]
        other = [(k, names) for k in last[:1] for names in self._cuts(k)[:1] if self._fit(names)]
        if known or other:
            at, names = (known or other)[0]
            return names, min({k for k in above if k > at} - units, default=self._sound)
        start = next(k for k in itertools.count(max(text, default=-1) + 1) if self._rows[k])
        return [], max(self._sound, start + 1) if self._request.header else start

    def _is_row(self, at: int) -> bool:
        """Whether a line above the first sound row is a damaged row, and no title or setting."""
        row = self._rows[at]
        own = [cell for cell in itertools.compress(row, self._usual) if cell]
        if self.width == 1 and at + 1 == self._sound and _VALUE.fullmatch(" ".join(row)):
            return True
        if len(row) != len(self._usual) or not any(map(tables.is_number, own)):
            return bool(own) and all(map(_VALUE.fullmatch, own))
        is_label = row[-1].isdigit() and "." in self._lines[self._sound]  # As in "Port 2".
        is_listed = at > 0 and re.search(r"\b\d", " ".join(self._rows[at - 1]))
        is_setting = at + 1 < self._sound or is_label or is_listed or _stated.is_setting(row)
        return bool(_VALUE.fullmatch(own[0])) or not is_setting

    def _cuts(self, at: int) -> list[list[str]]:
        """A line as names, at each delimiter. A header that is a cell short has an index below."""
        text = re.sub(r"(?i)^[#%/! ]*(columns: )?| +(?=[(\[])", "", self._lines[at])
        cuts = [tables.cells(text.rstrip(f" {d}"), d) for d in (self.delimiter, *tables.DELIMITERS)]
        cuts.append(re.split(r"\s{2,}", text.strip()))
        index = [row[0] for row in self._rows[self._sound : self._sound + 9] if row]
        if index[0].isdecimal() and index == _counting(int(index[0][:18]), len(index)):
            numbered = _counting(0, self.width - 1)
            if numbered and cuts[0] in (["", *numbered], numbered if index[0] == "0" else None):
                return [["", *numbered]]
            cuts = [["", *names] if len(names) == self.width - 1 else names for names in cuts]
        is_setting = _stated.settings([text]) or (self.width == 2 and _stated.is_setting(cuts[0]))
        return [] if is_setting or any(map(tables.is_number, cuts[0])) else cuts

    def _are_known(self, at: int, names: list[str]) -> bool:
        """I and Q or pandas' numbers are a header anywhere, and a time is in NumPy's comment."""
        is_comment = not self._rows[at] and at + 1 == self._sound
        is_timed = is_comment and names[0][:1].isalpha() and _names.is_counter(names[0])
        is_known = _names.are_telling(names) or names[:2] == ["", "0"] or is_timed
        return is_known and len(names) == self.width

    def _fit(self, names: list[str]) -> bool:
        room = len(tables.cells(self._lines[self._sound], self.delimiter))
        are_iq = bool(_names.pairs(names)) and (self.delimiter != " " or len(names) == 2)
        return are_iq or self.width <= len(names) <= room

    def _require_plain_start(self, line: int) -> None:
        """Refuse a first row that may as well be a header, a title or a count."""
        first, *others = self.head.values()
        if self._usual[0] and not self._numeric(first)[0] and first[0][:1].isalpha():
            cause = f"line {line}, column 1: {first[0][:40]!r} is not a number"
            raise InputError(f"{cause}; mend it, or for a title give ", _HEADER)
        are_bits = self._request.content != "recording" and {*first}.union(*others) <= {"0", "1"}
        by_pandas = others and not are_bits and first == _counting(0, len(self._usual))
        if by_pandas or _stands_apart(first, others):
            cause = f"line {line} may be values, or " + (
                "pandas' header" if by_pandas else "a count or a rate"
            )
            raise InputError(f"{cause}; give ", _HEADER, " or ", _NO_HEADER)


def _stands_apart(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row is of whole numbers, and far larger than the fractions below it."""
    below = [cell for row in others[:100] for cell in row if tables.is_number(cell)]
    if len(below) < 8 or not all(re.fullmatch(r"\d+(e\+?\d+)?", cell) for cell in first):
        return False
    sizes = [abs(tables.number(cell)) for cell in below if "n" not in cell.lower()]
    return any(size % 1 for size in sizes) and max(map(float, first)) > 10 * max(sizes)


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    """The first cells of each line. Comments and empty lines have none."""
    tabbed = tables.tabbed("\n".join(lines), delimiter).split("\n")
    rows = [line.rstrip().split("\t", _HEAD_COLUMNS)[:_HEAD_COLUMNS] for line in tabbed]
    return [[] if row in ([""], [tables.COMMENT]) else [*map(str.strip, row)] for row in rows]


def _counting(first: int, count: int) -> list[str]:
    return [str(first + k) for k in range(count)]
