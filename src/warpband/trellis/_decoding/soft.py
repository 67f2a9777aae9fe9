"""Soft values on their way into a decoder.

A branch metric (gamma) is the sum of ``|llr|`` over the bits that disagree with their LLR's sign,
and the least path metric wins. A large value then burdens only the paths that contradict it, and
the others keep the full precision of float32, with no quantiser to set. Values outside the range
below are rare. A back end only reports them, and the frames are decoded again after ``into_range``.
"""

from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband._runtime.errors import InputError, Setting

SMALLEST = 2.0**-100
LARGEST = 2.0**90
CERTAIN = 2.0**100
"""The metric of contradicting an infinity. It is finite, so that some path always remains."""
UNREACHABLE = 2.0**120
"""The metric of a state that no path reaches, where infinity would give NaN."""

KERNEL_TYPES = {"float32": "float", "float64": "double", "int8": "signed char", "int16": "short"}
_KERNEL_DTYPES = frozenset(map(np.dtype, KERNEL_TYPES))


def intake(name: str, value: Any) -> Array:
    """``value`` with at least one axis, and a dtype that the kernels read."""
    array = arrays.intake(name, value, "iuf")
    if array.ndim == 0:
        raise InputError(Setting(name), " must be an array of LLRs, got a scalar")
    if array.dtype.kind == "u":
        raise InputError(
            Setting(name),
            f" must hold signed numbers, positive for bit 0, got dtype {array.dtype}; "
            "for hard bits pass 1.0 - 2.0 * bits",
        )
    if array.dtype in _KERNEL_DTYPES:
        return array
    return array.astype(np.float64 if array.dtype.itemsize > 8 else np.float32)


def float_type(values: Array) -> Any:
    """The dtype of soft results: float32, unless ``values`` need the range of float64."""
    return np.float64 if values.dtype == np.float64 else np.float32


def as_floats(values: Array) -> Array:
    return values.astype(float_type(values), copy=False)


def refuse_nan(name: str, values: Array) -> None:
    xp = arrays.namespace(values)
    if (found := xp.isnan(values).ravel()).any():  # CuPy compiles for each number of axes.
        index = [int(i) for i in np.unravel_index(int(found.argmax()), values.shape)]
        raise InputError(Setting(name), f" must hold numbers or infinities, got NaN at {index}")


def in_range(values: Array) -> bool:
    """Whether kernels take ``values`` as they are: no NaN, and nothing extreme but infinity."""
    size = abs(values.astype(np.float64))
    return bool((((size >= SMALLEST) & (size <= LARGEST)) | (size == 0) | (size == np.inf)).all())


def into_range(values: Array, rescale: bool) -> tuple[Array, Array]:
    """``values [frames, steps, n]`` as float32 in range, and each frame's divisor ``[frames, 1]``.

    ``rescale`` divides by a power of two near the median size, which unlike the maximum is not
    moved by huge stand-ins for infinity. What is still too large becomes certain.
    """
    xp = arrays.namespace(values)
    flat = values.reshape(len(values), -1).astype(np.float64)
    scale = xp.ones((len(flat), 1))
    if rescale:
        sizes = xp.sort(xp.where(flat == 0, np.inf, abs(flat)), axis=1)
        middle = xp.maximum(xp.isfinite(sizes).sum(axis=1, keepdims=True) - 1, 0) // 2
        median = xp.take_along_axis(sizes, middle, axis=1)
        scale = xp.ldexp(scale, xp.frexp(xp.where(xp.isfinite(median), median, 1.0))[1] - 1)
    with np.errstate(over="ignore", under="ignore"):
        flat = flat / scale
    flat = xp.where(abs(flat) > LARGEST, xp.copysign(np.inf, flat), flat)
    flat = xp.where(abs(flat) < SMALLEST, 0.0, flat)
    return flat.astype(np.float32).reshape(values.shape), scale
