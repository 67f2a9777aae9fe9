"""Occasions as the back ends take them."""

from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband._runtime.errors import InputError
from warpband.prach._config import Config
from warpband.prach._detection._plan import SAMPLE_TYPES
from warpband.prach._waveform import complex_from_pairs


def occasions_of(name: str, value: Any, config: Config, ports: int, batch: bool) -> Array:
    """``[..., ports, symbols, length]`` in complex64, or with a last axis of 2 in a narrow type."""
    array = arrays.intake(name, value)
    pairs = array.dtype.kind != "c"
    if batch and array.shape == (0,):
        return arrays.namespace(array).empty((0, ports, config.symbols, config.length), "c8")
    shape = array.shape[:-1] if pairs else array.shape
    if (pairs and array.shape[-1:] != (2,)) or len(shape) < 3 or (len(shape) > 3 and not batch):
        wanted = f"[{'..., ' * batch}{ports} ports, {config.symbols} symbols, {config.length}"
        hint = "; detect_batch takes several" if len(shape) > 3 and not batch else ""
        raise InputError(
            f"{name} must be complex {wanted}] or I/Q pairs {wanted}, 2], "
            f"got {array.dtype} {list(array.shape)}{hint}"
        )
    if shape[-3] != ports:
        raise InputError(f"{name} has {shape[-3]} ports, but the detector was made for {ports}")
    if shape[-2] != config.symbols:
        hint = "; fill lost symbols with zeros" if shape[-2] < config.symbols else ""
        raise InputError(
            f"{name} has {shape[-2]} symbols, but format {config.format} has {config.symbols}{hint}"
        )
    if shape[-1] != config.length:
        raise InputError(
            f"{name} has {shape[-1]} subcarriers, but the sequence length is {config.length}"
        )
    if array.dtype in SAMPLE_TYPES:
        return array
    with np.errstate(over="ignore"):  # What overflows is infinite, and marks its occasion invalid.
        return complex_from_pairs(array) if pairs else array.astype(np.complex64)
