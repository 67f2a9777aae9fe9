"""What a file says about its signal, in scalars beside it or in lines above it."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from warpband._runtime.errors import InputError
from warpband.io import _names
from warpband.io._source import POLAR, VARIABLE, Request, Source

_RATE = re.compile(r"(ch\d+)?(fs|sampl(e|ing)(rate|frequency)|samprate|(?<=\d)clock)(hz)?")
_FREQUENCY = re.compile(r"(ch\d+)?(fc|cent(er|re)frequency|inputcenter)(hz)?")
_STEP = re.compile(r"xdelta|sampl(e|ing)(interval|period)")
_KEY = re.compile(
    r"input(zoom|range|refimped)|freqvalid\w+|x(start|domain)|(numberof)?(points|samples)"
    r"|(record)?length|\w*(units?|format|mode|type|version|model|instrument|operator|comment)"
)
_SETTING = re.compile(
    r"[#%/! ]*(?P<key>[a-z][^,;:=\t]{0,40})[,;:=\t]\s*(?P<value>\d+([.,]\d*)?(e[+-]?\d{1,3})?)"
    r"[\s,;]*(?P<unit>[a-zµ/]*)[\s,;]*",
    re.IGNORECASE,
)
_UNIT = re.compile(r"([kKMGmuµnp]?)(?i:hz|sa?/s|sps|s|sec)|")
_PREFIXES = {"k": 3, "K": 3, "M": 6, "G": 9, "m": -3, "u": -6, "µ": -6, "n": -9, "p": -12}


def _key(name: str) -> str:
    return "".join(_names.words(name.rpartition(".")[2]))


def is_known(name: str) -> bool:
    """Whether it names a rate, a frequency or a time step."""
    return any(pattern.fullmatch(_key(name)) for pattern in (_RATE, _FREQUENCY, _STEP))


def is_setting(cells: Sequence[str]) -> bool:
    """Whether a line is an instrument's key and value, and neither names nor a row."""
    return len(cells) > 1 and bool(
        is_known(cells[0])
        or _KEY.fullmatch(_key(cells[0]))
        or re.fullmatch("(?i)true|false|on|off", cells[1])
    )


def settings(lines: Iterable[str]) -> list[tuple[str, float]]:
    """The numbers in lines such as "XDelta,1e-8" or "# Sample rate: 30.72 MHz", in Hz or s."""
    found = []
    for line in lines:
        if setting := _SETTING.fullmatch(line[:200].replace('"', "")):
            in_key = "".join(_names.UNIT.findall(setting["key"])).strip(" ()[]")
            if unit := _UNIT.fullmatch(setting["unit"] or in_key):
                value = float(setting["value"].replace(",", "."))
                found.append((setting["key"], value * 10.0 ** _PREFIXES.get(unit[1] or "", 0)))
    return found


def applied(source: Source, scalars: Sequence[tuple[str, object]]) -> Source:
    """With the rate and the centre frequency, where the scalars give one value above zero."""

    def stated(pattern: re.Pattern[str]) -> float | None:
        values = {value for name, value in scalars if pattern.fullmatch(_key(name))}
        value = values.pop() if len(values) == 1 else None
        return float(value) if isinstance(value, int | float) and 1e-30 < value < math.inf else None

    step_s = stated(_STEP)
    rate_hz = stated(_RATE) or (1 / step_s if step_s else None)
    return replace(source, sample_rate_hz=rate_hz, center_frequency_hz=stated(_FREQUENCY))


def polar(lines: Iterable[str], request: Request, *, named: bool) -> str | None:
    """The phase's unit, if the lines say that the pairs are polar.

    Rohde & Schwarz's "Format;polar" is in radians, and overrules the names of the columns.
    """
    text = "\n".join(line[:200] for line in lines)
    if re.search(r"(?im)^\W*format\W+polar\W*$", text):
        return "rad"
    spoken = re.search(
        r"(?i)\bpolar\b|\b(mag|magnitude|amp|amplitude|abs)\b.*\b(?<!in.)(ph|phase|angle)\b", text
    )
    if spoken and not (named or request.polar):
        raise InputError(
            f"its title says {spoken[0]!r}; give ",
            POLAR,
            " as rad or deg, or for I and Q ",
            VARIABLE,
            " as '1,2'",
        )
    return None
