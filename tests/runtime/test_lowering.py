"""Kernels mean what their source means in Python, where the compiler has forms of its own."""

import itertools
import math
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from warpband._runtime.cpu.jit import helper, inline, kernel

pytestmark = pytest.mark.kernels


@kernel
def ranges(start, stop, step, out):
    count = 0
    for value in range(start, stop, step):
        out[count] = value
        count += 1
    for outer in range(stop):
        for inner in range(start, outer):
            out[count] = inner
            count += 1
    for place, value in enumerate(range(stop, start, -2)):
        out[count] = 100 * place + value
        count += 1
    for value in range(stop, start, -3):
        if value == 1:
            break
        out[count] = value
        count += 1
    return count


def test_ranges_rise_fall_and_may_be_empty():
    for arguments in itertools.product((-4, 0, 3, 7), (-4, 0, 3, 7), (-3, -1, 1, 2, 20)):
        found, wanted = np.zeros((2, 200), np.int64)
        assert ranges(*arguments, found) == ranges.py_func(*arguments, wanted)
        assert found.tolist() == wanted.tolist()


@helper
def _length(step):
    count = 0
    for _ in range(0, 10, step):
        count += 1
    return count


@inline
def _twice_the_length(step):
    return 2 * _length(step)


def test_an_exception_passes_up_through_helpers():
    call = kernel(lambda step: _twice_the_length(step))
    assert call(3) == 8
    with pytest.raises(ValueError, match="must not be zero"):
        call(0)


@kernel
def elements(cube, flags, i, j, k):
    cube[i, j, k] += cube[-1, 0, np.uint8(2)] + cube[i][j][k]
    cube[np.int8(i), np.uint64(1), -2] = 2.75
    flags[k] = not flags[k]
    return cube[i, j, k]


@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray])
def test_elements_are_found_from_either_end_in_any_layout(arrange):
    for index in itertools.product((0, 1, -2), (2, -1), (0, 3, -3)):
        found, wanted = (
            (arrange(np.arange(24, dtype=np.int16).reshape(2, 3, 4)), np.arange(4) > 1)
            for _ in range(2)
        )
        assert elements(*found, *index) == elements.py_func(*wanted, *index)
        assert [each.tolist() for each in found] == [each.tolist() for each in wanted]


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("index", [(2, 0, 0), (0, 3, 0), (0, -4, 0), (0, 0, 4)])
def test_each_axis_is_checked(index):
    with pytest.raises(IndexError):
        elements(np.zeros((2, 3, 4), np.int16), np.zeros(9, bool), *index)


class Bundle(NamedTuple):
    values: np.ndarray
    pair: tuple[complex, bool]


@helper
def _turned(bundle, record):
    factor, negates = bundle.pair
    record.count += 1
    return not negates, (bundle.values[1:], bundle.values[0] / (-factor if negates else factor))


@kernel
def passed_around(bundle, records):
    a, b = 1, 2
    for _ in range(3):
        a, b = b, a + b
    flag, (rest, quotient) = _turned(bundle, records[1])
    return flag, rest[-1] + a - b, quotient


def test_helpers_take_and_give_nested_tuples_arrays_and_records():
    records = np.zeros(2, np.dtype([("flag", "?"), ("count", "i8")], align=True))
    assert passed_around(Bundle(np.array([6.0, 7, 8]), (2j, True)), records) == (False, 5, 3j)
    assert records["count"].tolist() == [0, 1]


def extremes(a, b, c):
    return min(a, b), max(a, b), min(c, a, b), max(b, 2, c), a**2, -a // 2


@pytest.mark.parametrize("kinds", [(int, int, int), (np.int16, np.float32, float)])
def test_min_and_max_are_those_of_numba_even_with_nan(kinds):
    usual, own = numba.njit(extremes), kernel(lambda a, b, c: _extremes(a, b, c))
    others = (-3, 5) if kinds[1] is int else (-3, 5, math.nan)
    for values in itertools.product((-3, 4), others, others):
        arguments = [kind(value) for kind, value in zip(kinds, values, strict=True)]
        assert repr(own(*arguments)) == repr(usual(*arguments))


_extremes = inline(extremes)


def test_a_helper_that_may_return_nothing_is_refused():
    sometimes = helper(lambda a: a if a else None)
    with pytest.raises(TypeError, match="on all paths"):
        kernel(lambda a: sometimes(a))(1)


def test_vectors_may_be_imported_after_the_first_compilation():
    program = """
from warpband._runtime.cpu.jit import kernel
assert kernel(lambda a: a + a)(1.0) == 2
from warpband._runtime.cpu.simd import reduce_max, splat
assert kernel(lambda a: reduce_max(splat(a) + a))(1.0) == 2
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
