"""Text as people save it: its encoding, comments, delimiters and spellings of numbers."""

import csv
import io
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from warpband._runtime.errors import InputError

MAX_LINE = 1 << 26
DELIMITERS = ";", "\t", ",", "|", " "
COMMENT = "#"
"""What `tabbed` leaves of a line that is a comment."""

_PASSAGE = 1 << 17
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "latin_1"]
_PLAIN = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\xa0\u202f", "--  ", "\ufeff\u200b\x1a")
_SIZE = r"(?:(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][+-]?\d+)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(rf"[+-]?{_SIZE}(?:[ij]|[+-]{_SIZE}[ij])?", re.IGNORECASE | re.ASCII)
_LIST = re.compile(
    r"(?:^\w+ ?= ?|(?<![\w\[]))(?:array\()?(?:[\[{]\s*){1,9}"
    r"([-+.(\d][-+.,;()\d\seEij]*)[\]}][\s,;\]})]*"
)
_HASH = r"#(?![A-Z/0]{3,5}[!?]|N/[AV]|N[AV]\b|##+(?:[,;\t]|$))"  # Not Excel's #N/A or #DIV/0!
_REWRITES = [  # Where a text has one of these characters, this pattern becomes that.
    ("#%!/", rf'(?m)^[ \t]*"?(?:{_HASH}|%|//|!).*', COMMENT),
    ("#%!/", rf"(?m)(?:(?<=[\d,;])[ \t]*{_HASH}|[ \t](?:[#%!] +\w|//)).*", ""),
    ("(", rf"\(([+-]?{_SIZE}), ?\+?(-?{_SIZE})\)", r"\1+\2j"),  # (1,2)
    ("(", r"\(([^\s()]{1,80}[\d.]j)\)", r"\1"),  # (1+2j)
    ("*", r"\*(?=[ij])", ""),  # 1+2*i
    ("ij", rf" (?<=[\d.] ) *([+-]) ?(?=-?{_SIZE}[ij]\b)", r"\1"),  # 1 + 2i
    ("ij", r"\+-", "-"),
]


def passages(file: IO[bytes]) -> Iterator[str]:
    """A file's text in runs of whole lines, each without its last line end."""
    import charset_normalizer

    file.seek(0)
    head = file.read(1 << 14).rstrip(bytes(range(128, 256)))  # The cut may split a character.
    found = charset_normalizer.from_bytes(head, threshold=9, cp_isolation=_ENCODINGS).best()
    file.seek(0)
    variables = 0
    with io.TextIOWrapper(file, found.encoding if found else "utf-8", "replace") as stream:
        while text := stream.read(_PASSAGE):
            room = MAX_LINE - len(text.rpartition("\n")[2])
            text += (rest := stream.readline(room))
            if len(rest) == room or "\0" in text:
                raise InputError(f"it holds binary data, or a line of over {MAX_LINE} characters")
            variables += head.startswith(b"# Created by Octave") and text.count("# name: ")
            if variables > 1:  # Only comments stand between them.
                raise InputError("it is Octave's text with several variables; save it with -v7")
            if not text.isascii() or "\x1a" in text:
                text = text.translate(_PLAIN)
            if "[" in text or "{" in text:  # A list in brackets is one line, however it is wrapped.
                text = _LIST.sub(lambda row: " ".join(row[1].split()) + "\n", text)
            yield text.removesuffix("\n")


def lines(file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, with their numbers and without comments."""
    every = (line for text in passages(file) for line in _rewritten(text).split("\n"))
    return ((n, line) for n, line in enumerate(every, 1) if line.strip(f'{COMMENT} \t,;|"'))


def _rewritten(text: str) -> str:
    for characters, pattern, replacement in _REWRITES:
        if any(each in text for each in characters):
            text = re.sub(pattern, replacement, text)
    return text


def tabbed(text: str, delimiter: str) -> str:
    """The same lines with tabs between cells, and without comments and quotes.

    >>> tabbed('"0,5";1 - 2i # first', ";"), tabbed("(1+-2j)  (3,4)", " ")
    ('0,5\\t1-2i', '1-2j\\t3+4j')
    """
    text = _rewritten(text if delimiter == "\t" else text.replace("\t", " "))
    if " " in text:
        codes = np.frombuffer(f"\n{text}".encode(), np.uint8)
        is_padding = (codes[1:] == ord(" ")) & (codes[:-1] <= ord(" "))
        text = codes[1:][~is_padding].tobytes().decode() if is_padding.any() else text
    if '"' not in text:
        return text.replace(delimiter, "\t")
    return "\n".join("\t".join(_unquoted(line, delimiter)) for line in text.split("\n"))


def _unquoted(line: str, delimiter: str) -> list[str]:
    if line.count('"') % 2:  # A cell that is cut short keeps its quote, and so is no number.
        return line.split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def cells(line: str, delimiter: str) -> list[str]:
    """The cells of a line, without padding."""
    return [cell.strip() for cell in tabbed(line, delimiter).split("\t")]


def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(_NUMBER.fullmatch(cell))


def number(cell: str) -> complex:
    """A real or complex number with either decimal mark. NaN, like an empty cell, is refused.

    >>> number("-1,5e3"), number("1+2i")
    ((-1500+0j), (1+2j))
    """
    if not is_number(cell) or "nan" in cell.lower():
        raise InputError(f"{cell[:40]!r} is not a number" if cell else "the cell is empty")
    return complex(re.sub("[iI]$", "j", cell.replace(",", ".")))
