"""The types that samples are stored in, named as in SigMF, and their scale."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError

_FULL_SCALE = 1 + 1e-6  # A signal that was divided by its peak may be a rounding error above 1.
_NAME = re.compile(r"([cr]?)(f32|f64|[ius](?:8|16|32))(?:_([lb])e)?")
_RADIO_NAMES = {"fc32": "cf32", "fc64": "cf64", "sc16": "ci16", "sc8": "ci8", "cfile": "cf32"}
_NUMPY_NAMES = {"complex64": "cf32", "complex128": "cf64", "float32": "rf32", "float64": "rf64"}
_NUMPY_NAMES |= {f"{u}int{n}": f"r{u or 'i'}{n}" for u in ("", "u") for n in (8, 16, 32)}


@dataclass(frozen=True)
class SampleType:
    part: np.dtype[Any]
    """Of a real sample, or of I and of Q."""
    is_complex: bool

    @property
    def size(self) -> int:
        return self.part.itemsize * (1 + self.is_complex)

    @property
    def whole(self) -> np.dtype[Any]:
        """NumPy's type for one floating-point sample."""
        return np.dtype(f"{self.part.str[0]}c{self.size}") if self.is_complex else self.part

    def __str__(self) -> str:
        order = {"<": "_le", ">": "_be", "|": ""}[self.part.str[0]]
        return f"{'rc'[self.is_complex]}{self.part.kind}{8 * self.part.itemsize}{order}"

    def unpack(self, data: bytes | bytearray, channels: int) -> HostArray:
        """Interleaved channels as ``[channels, n]``, or as pairs ``[channels, n, 2]``."""
        shape = (-1, channels, 2) if self.is_complex else (-1, channels)
        return np.frombuffer(data, self.part).reshape(shape).swapaxes(0, 1)

    def pack(self, samples: HostArray) -> tuple[HostArray, int]:
        """``[channels, n]`` as interleaved parts, and how many samples were beyond full scale."""
        parts = np.ascontiguousarray(samples.T, np.complex64 if self.is_complex else np.float32)
        parts = parts.view(np.float32)
        if self.part.kind == "f":
            return parts.astype(self.part, copy=False), 0
        if np.isnan(parts).any():
            raise InputError(f"samples must be numbers to be stored as {self}, got NaN")
        scale, zero = _scale(self.part)
        wide = np.float64 if self.part.itemsize == 4 else np.float32
        steps = np.rint(parts.clip(-2, 2).astype(wide, copy=False) * scale).clip(-scale, scale - 1)
        beyond = (np.abs(parts) > _FULL_SCALE).reshape(-1, 1 + self.is_complex).any(axis=1)
        return (steps + zero).astype(self.part), int(beyond.sum())


def find_type(name: str) -> SampleType | None:
    """The type with this name. Without a byte order, it is little-endian.

    >>> str(find_type("SC16")), find_type("csv")
    ('ci16_le', None)
    """
    match = _NAME.fullmatch((_RADIO_NAMES | _NUMPY_NAMES).get(name.lower(), name.lower()))
    if match is None:
        return None
    field, part, order = match.groups()
    code = f"{'>' if order == 'b' else '<'}{part[0].replace('s', 'i')}{int(part[1:]) // 8}"
    return SampleType(np.dtype(code), field == "c")


def checked_type(dtype: Any) -> SampleType | None:
    """The ``dtype`` setting: a name, one of NumPy's types, or None."""
    if dtype is None:
        return None
    is_numpy = isinstance(dtype, type) and issubclass(dtype, np.number)
    found = find_type(str(np.dtype(dtype) if is_numpy else dtype))
    if found is None:
        accepted = "a SigMF sample type such as cf32, ci16, ci8, cu8, ci16_be, or rf32 if real"
        raise checks.refusal("dtype", dtype, accepted)
    return found


def sample_type(dtype: Any) -> str:
    """Give SigMF's name for a type of samples.

    Args:
        dtype: What any ``dtype`` argument takes: a name of SigMF or UHD, or a NumPy type.

    Returns:
        The name, with its byte order.

    Raises:
        InputError: It is no sample type.

    Examples:
        >>> io.sample_type("sc16")
        'ci16_le'
    """
    return str(checked_type("" if dtype is None else dtype))


def to_samples(stored: HostArray, *, scaled: bool) -> HostArray:
    """``[channels, n]`` or pairs ``[channels, n, 2]`` as complex64 or float32 ``[channels, n]``.

    ``scaled`` gives integers of up to 32 bits a full scale of 1.
    """
    if scaled and stored.dtype.kind in "iu" and stored.itemsize <= 4:
        scale, zero = _scale(stored.dtype)
        wide: HostArray = stored.astype(
            np.float64 if stored.itemsize == 4 else np.float32, order="C"
        )
        stored = (wide - zero if zero else wide) / scale
    try:
        with np.errstate(over="raise", invalid="ignore"):
            narrow = np.ascontiguousarray(stored, "c8" if stored.dtype.kind == "c" else "f4")
    except FloatingPointError:
        raise InputError("samples must be in float32's range, got one above 3.4e38") from None
    return narrow.view(np.complex64)[..., 0] if stored.ndim == 3 else narrow


def as_complex(real: HostArray, imaginary: HostArray) -> HostArray:
    """Unlike ``real + 1j * imaginary``, it makes no NaN of an infinity."""
    if real.shape != imaginary.shape or "c" in (real.dtype.kind, imaginary.dtype.kind):
        raise InputError("I and Q must be real, and of one size")
    values = np.empty(real.shape, np.result_type(real, imaginary, np.complex64))
    values.real = real
    values.imag = imaginary
    return values


def _scale(part: np.dtype[Any]) -> tuple[int, int]:
    """The steps from zero to full scale, and the stored value of zero."""
    scale = 1 << (8 * part.itemsize - 1)
    return scale, scale * (part.kind == "u")
