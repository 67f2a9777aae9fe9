"""Writing: a file appears under its name when it is complete, or not at all."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from warpband._files.access import PathLike, as_path, replacing
from warpband._runtime import arrays, checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband.io import _formats, _matlab, _numpy, _raw, _sigmf_writing
from warpband.io._recording import (
    MAX_CHANNELS,
    Recording,
    by_channel,
    checked_frequency,
    checked_rate,
)
from warpband.io._samples import SampleType, checked_type
from warpband.io._source import PIECE_VALUES, Description
from warpband.io._text import writing

_SINKS = {
    "sigmf": _sigmf_writing.sink,
    "raw": _raw.sink,
    "npy": _numpy.npy_sink,
    "npz": _numpy.npz_sink,
    "matlab": _matlab.sink,
    "text": writing.sink,
}
_FLOAT32 = np.dtype("<f4")


class Writer:
    """A recording that is being written, from ``create``.

    Attributes:
        length: The number of samples in each channel so far.
        clipped_samples: How many lay beyond the full scale of an integer type, with ``clip``.
    """

    def __init__(self, description: Description, sink: _raw.Sink, clip: bool) -> None:
        self._description = description
        self._sink = sink
        self._clip = clip
        self.length = 0
        self.clipped_samples = 0

    def write(self, samples: Any) -> None:
        """Append samples.

        Args:
            samples: ``[channels, n]``, or whatever else a ``Recording`` takes.

        Raises:
            InputError: The number of channels differs, or the file's type cannot hold the samples.
        """
        rows = by_channel(samples)
        dtype = self._description.dtype
        channels = self._description.channels
        if len(rows) != channels:
            raise InputError(f"samples must be [{channels}, n], got shape {rows.shape}")
        if rows.dtype.kind == "c" and not dtype.is_complex:
            raise InputError(f"samples must be real to be stored as {dtype}, got complex ones")
        step = PIECE_VALUES // channels
        for start in range(0, rows.shape[1], step):
            parts, clipped = dtype.pack(rows[:, start : start + step])
            if clipped and not self._clip:
                peak = np.maximum(abs(rows.real), abs(rows.imag)).max()
                raise InputError(
                    f"the samples reach {peak:.4g}, but {dtype} in {self._description.path} ends "
                    "at 1.0; scale them down, or give ",
                    Setting("clip=True", "an output of floats, such as .cf32"),
                )
            self._sink(parts)
            self.length += len(parts)
            self.clipped_samples += clipped


@contextlib.contextmanager
def create(
    path: PathLike,
    *,
    channels: int = 1,
    sample_rate_hz: float | None = None,
    dtype: Any = None,
    center_frequency_hz: float | None = None,
    clip: bool = False,
) -> Iterator[Writer]:
    """Write a recording in pieces, inside ``with``. An exception there leaves no file behind.

    Args:
        path: Its suffix gives the format: .sigmf-meta, .sigmf, .npy, .npz, .mat, .csv, or a raw
            type such as .cf32 or .ci16.
        channels: The number of channels.
        sample_rate_hz, center_frequency_hz: Are stored where the format has a place for them.
        dtype: The type of the stored samples. By default that of a raw suffix, and else "cf32".
            Only SigMF and raw files take integers, whose full scale is 1.0.
        clip: Whether samples beyond that full scale saturate. Otherwise they are refused.

    Yields:
        The open file.

    Raises:
        InputError: The name gives no format or contradicts ``dtype``, or the file cannot be
            written.

    Examples:
        >>> with io.create("tx.sigmf-meta", sample_rate_hz=30.72e6, dtype="ci16") as writer:
        ...     for _ in range(3):
        ...         writer.write(np.full(100, 0.5j))
        >>> io.read("tx.sigmf-meta").samples.shape
        (1, 300)
    """
    name = as_path(path)
    asked = checked_type(dtype)
    format = _formats.in_name(name) or ("raw" if asked else None)
    if format is None:
        raise InputError(
            f"the name {path} must say what to write: end it in .sigmf-meta, .sigmf, .npy, .npz, "
            ".mat, .csv, or a raw type such as .cf32 or .ci16"
        )
    stored = _stored_type(path, asked) or SampleType(_FLOAT32, is_complex=True)
    if format not in ("sigmf", "raw") and stored.part.str not in ("<f4", "<f8"):
        raise checks.refusal("dtype", dtype, f"cf32, cf64, rf32 or rf64 for a {name.suffix} file")
    description = Description(
        name,
        checks.integer("channels", channels, 1, MAX_CHANNELS),
        stored,
        checked_rate(sample_rate_hz),
        checked_frequency(center_frequency_hz),
    )
    clip = checks.flag("clip", clip)
    with _SINKS[format](description) as sink:
        yield (writer := Writer(description, sink, clip))
        least = max(channels, 1 if stored.is_complex else 2) + 1
        if format == "npy" and channels > 1 and writer.length < least:
            raise InputError(
                f"an .npy file of {channels} channels needs {least} samples to show which axis is "
                f"time, got {writer.length}; write .npz"
            )


def write(path: PathLike, recording: Recording, *, dtype: Any = None, clip: bool = False) -> None:
    """Write a whole recording.

    Args:
        path: Its suffix gives the format, as for ``create``.
        recording: The samples, with their sample rate and centre frequency.
        dtype: The type of the stored samples. By default that of a raw suffix, and else "cf32", or
            "rf32" for real samples.
        clip: Whether samples beyond an integer type's full scale of 1.0 saturate.

    Raises:
        InputError: The name gives no format or contradicts ``dtype``, the samples would clip, or
            the file cannot be written.

    Examples:
        >>> io.write("tx.sigmf-meta", io.Recording([0.5, 0.5j], sample_rate_hz=30.72e6))
        >>> io.read("tx.sigmf-meta").sample_rate_hz
        30720000.0
    """
    samples = checks.instance("recording", recording, Recording).samples
    is_untyped = _formats.in_name(name := as_path(path)) and not _formats.type_in_name(name)
    if dtype is None and samples.dtype.kind != "c" and is_untyped:
        dtype = "rf32"
    with create(
        path,
        channels=len(samples),
        sample_rate_hz=recording.sample_rate_hz,
        dtype=dtype,
        center_frequency_hz=recording.center_frequency_hz,
        clip=clip,
    ) as writer:
        writer.write(samples)


def write_array(path: PathLike, values: Any, *, variable: str = "values") -> None:
    """Write numbers as they are, for ``read_array``.

    Args:
        path: A name that ends in .npy, .npz, .mat, .csv, .txt, or a real raw type such as .f32 or
            .u8.
        values: An array of any shape. A table gets a row for each index of the leading axes, and a
            raw file is flat. Only NumPy and MATLAB files take complex numbers.
        variable: The array's name in a .npz or .mat file.

    Raises:
        InputError: The name has another suffix, or the file's type cannot hold the values.

    Examples:
        >>> io.write_array("llr.i8", [40, -8])
        >>> io.read_array("llr.i8")
        array([40, -8], dtype=int8)
    """
    name = as_path(path)
    format = _formats.in_name(name)
    kinds = "biuf" if format in ("text", "raw") else "biufc"
    array = arrays.to_host(arrays.intake("values", values, kinds))
    if arrays.is_bfloat16(array.dtype):  # No format has the type, and float32 holds it exactly.
        array = array.astype(np.float32)
    raw = _array_type(name)
    with replacing(name) as file:
        if raw is not None:
            with np.errstate(invalid="ignore", over="ignore"):
                stored = array.astype(raw.part)
            if raw.part.kind != "f" and (stored != array).any():
                raise InputError(f"values must be whole and in range to be stored as {raw}")
            file.write(stored.tobytes())
        elif format == "text":
            writing.write_rows(
                file, name, array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
            )
        elif format == "matlab":
            from scipy.io import savemat

            savemat(file, {variable: array}, oned_as="column")
        elif format == "npz":
            np.savez(file, **{variable: array})  # type: ignore[arg-type]
        else:
            np.save(file, array)


@contextlib.contextmanager
def appending(
    path: Path, dtype: np.dtype[Any], variable: str
) -> Iterator[Callable[[HostArray], None]]:
    """`write_array` for one flat array that comes in pieces."""
    format = _formats.in_name(path)
    if format in ("npz", "matlab"):
        pieces = [np.empty(0, dtype)]
        yield lambda values: pieces.append(values.copy())
        write_array(path, np.concatenate(pieces), variable=variable)
        return
    raw = _array_type(path)
    with replacing(path) as file, contextlib.ExitStack() as stack:
        if format == "npy":
            stack.enter_context(_numpy.growing(file, dtype))
        if format == "text":
            yield lambda values: writing.write_rows(file, path, values[:, None])
        else:
            yield lambda values: file.writelines([values.astype(raw.part if raw else dtype).data])


def _array_type(path: Path) -> SampleType | None:
    """That of a raw file, if the name can be an array's at all."""
    format = _formats.in_name(path)
    raw = _formats.type_in_name(path)
    if format in (None, "sigmf") or (format == "raw" and (raw is None or raw.is_complex)):
        raise InputError(
            f"the name {path} must end in .npy, .npz, .mat, .csv, .txt, or a real type such as .f32"
        )
    return raw


def _stored_type(path: PathLike, asked: SampleType | None) -> SampleType | None:
    named = _formats.type_in_name(as_path(path))
    if asked and named and asked != named:
        raise InputError(
            f"the name {path} says {named}, but ",
            Setting("dtype", "--output-dtype"),
            f" is {asked}",
        )
    return asked or named
