"""Which columns of a table hold the signal."""

import re
from dataclasses import replace

from warpband._runtime.errors import InputError
from warpband.io import _names, _stated, _variables
from warpband.io._source import CHANNELS, VARIABLE, Request, Source
from warpband.io._text.layout import Table
from warpband.io._text.numbers import parse
from warpband.io._variables import Signal, Variable

_LLR_WORDS = {"llr", "llrs", "soft"}
_BIT_WORDS = {"bit", "bits", "payload"}


def source(request: Request) -> Source:
    table = Table(request)
    found = _columns(request, table)
    polar = _stated.polar(table.above, request, named=isinstance(found, list))
    request = replace(request, polar=request.polar or polar)
    if isinstance(found, list):
        result = _variables.of_signals(request, found)
    else:
        result = _by_position(request, found)
    result = replace(result, polar=result.polar or polar)
    return _stated.applied(result, _stated.settings(table.above))


def array(request: Request) -> Variable:
    table = Table(request)
    if _stated.polar(table.above, request, named=True):
        raise InputError("it is a recording in polar form, for io.read")
    found = _columns(request, table)
    if isinstance(found, list):
        return _variables.side_by_side([*map(_variables.joined, found)])
    return found


def _columns(request: Request, table: Table) -> list[Signal] | Variable:
    """The signals that names give, or else the matrix of all that is no index or time."""
    everything = [*range(table.width)]
    labels = table.column(0)
    runs_across = not table.names and len(labels) < table.width  # Only a label may be left out.
    if runs_across and _names.are_telling(labels):
        rows = _variables.columns(_variables.transposed(parse(request, table, everything[1:], [])))
        choice = _names.choose(labels, request.variable, "row")
        return [[(labels[k], rows[k]) for k in places] for places in choice]
    if span := _names.span(request.variable, table.width):
        return parse(request, table, span, [])
    is_named = not re.fullmatch(r"(,V?\d+)*", ",".join(table.names))  # As pandas and R do it.
    names = table.names if is_named else [str(k + 1) for k in everything]
    counters = [k for k, name in enumerate(table.names) if _names.is_counter(name)]
    others = [k for k in everything if k not in counters]
    wanted = _BIT_WORDS if request.content == "bits" else _LLR_WORDS
    columns = [k for k in others if is_named and wanted & {*_names.words(names[k])}]
    filled = [k for k in others if (runs_across and k > 0) or table.is_filled(k)]
    columns = columns or filled or others or counters
    if request.variable or _names.pairs(table.names):
        columns = everything
    elif not (is_named and request.content == "recording"):
        return parse(request, table, columns, [k for k in counters if k not in columns])
    choice = _names.choose([names[k] for k in columns], request.variable, "column")
    chosen = [columns[place] for places in choice for place in places]
    checked = [] if request.variable else [k for k in counters if k not in chosen]
    series = iter(_variables.columns(parse(request, table, chosen, checked)))
    return [[(names[columns[place]], next(series)) for place in places] for places in choice]


def _by_position(request: Request, matrix: Variable) -> Source:
    """One series is real, two are I and Q, and complex ones are channels."""
    rows, width = matrix.shape
    if width > rows and width != request.channels and (width > 2 or matrix.is_complex):
        matrix = _variables.transposed(matrix)
        width = rows
    channels = request.channels or (width if matrix.is_complex else 1)
    if width not in (channels, 2 * channels):
        advice = "give I and Q, such as '2,3' (from 1), with ", VARIABLE, ", or give ", CHANNELS
        raise InputError(f"it has {width} series of numbers and no header; ", *advice)
    series = _variables.columns(matrix)
    if not request.variable:
        _variables.refuse_other_meanings(request, matrix)
    parts = width // channels
    return _variables.stacked([series[k : k + parts] for k in range(0, width, parts)])
