"""Between blocks and ``[rows, lanes]``, in squares of 32-bit words that stay in registers.

A word is one lane of float32, or two neighbouring lanes of int16. There are at least as many rows
as a square has, and the last square overlaps the one before it.
"""

import functools
from collections.abc import Callable

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.jit import helper, inline
from warpband._runtime.cpu.simd import (
    bitcast,
    load,
    local_vectors,
    prefetch,
    store,
    zip_high,
    zip_low,
)
from warpband.turbo._decoding.cpu.scaling import FLOATS, Source, rounded, scaled
from warpband.turbo._decoding.cpu.trellis import metric_type

_PASSES = FLOATS.bit_length() - 1
_SQUARE = FLOATS * FLOATS
_BOTH = 2 * FLOATS
_AHEAD = 3 * FLOATS - 1  # The end of what the square after next reads.
_RESULT = _PASSES % 2 * _SQUARE


@inline
def _transpose(squares: HostArray) -> None:
    """From the first of two squares to ``_RESULT``, by riffling its halves together repeatedly."""
    for step in range(_PASSES):
        source, target = step % 2 * _SQUARE, (1 - step % 2) * _SQUARE
        for at in range(0, _SQUARE // 2, FLOATS):
            low, high = load(squares, source + at), load(squares, source + _SQUARE // 2 + at)
            store(squares, target + 2 * at, zip_low(low, high))
            store(squares, target + 2 * at + FLOATS, zip_high(low, high))


@functools.cache
def transpositions(exact: bool) -> tuple[Callable[..., None], Callable[..., None]]:
    """``into_lanes`` and ``out_of_lanes``, for float32 or else for int16."""
    dtype = metric_type(exact)
    width = FLOATS if exact else 2 * FLOATS

    @helper
    def into_lanes(
        source: Source,
        first: int,
        starts: HostArray,
        gains: HostArray,
        limit: float,
        has_nan: bool,
        rows: HostArray,
    ) -> None:
        """Fill each lane with the values from ``first`` plus its start on, scaled by its gain."""
        squares = local_vectors(_BOTH, np.int32)
        count = len(rows) // width
        for start in range(0, count, FLOATS):
            row = min(start, count - FLOATS)
            at = first + row
            for word in range(FLOATS):
                if exact:
                    value = scaled(source, at + starts[word], gains[word], limit, has_nan)
                    store(squares, word * FLOATS, bitcast(value, np.int32))
                else:
                    even, odd = 2 * word, 2 * word + 1
                    prefetch(source[0], at + starts[even] + _AHEAD)
                    prefetch(source[0], at + starts[odd] + _AHEAD)
                    low = rounded(source, at + starts[even], gains[even], limit, has_nan)
                    high = rounded(source, at + starts[odd], gains[odd], limit, has_nan)
                    store(squares, word * FLOATS, low & 0xFFFF | high << 16)
            _transpose(squares)
            for each in range(FLOATS):
                words = load(squares, _RESULT + each * FLOATS)
                store(rows, (row + each) * width, bitcast(words, dtype))

    @helper
    def out_of_lanes(rows: HostArray, lanes: HostArray) -> None:
        """From ``rows`` to ``[lanes, rows]``, both flat."""
        squares = local_vectors(_BOTH, np.int32)
        count = len(rows) // width
        for start in range(0, count, FLOATS):
            row = min(start, count - FLOATS)
            for each in range(FLOATS):
                store(squares, each * FLOATS, bitcast(load(rows, (row + each) * width), np.int32))
            _transpose(squares)
            for word in range(FLOATS):
                words = load(squares, _RESULT + word * FLOATS)
                if exact:
                    store(lanes, word * count + row, bitcast(words, np.float32))
                else:
                    store(lanes, 2 * word * count + row, words)
                    store(lanes, (2 * word + 1) * count + row, words >> 16)

    return into_lanes, out_of_lanes
