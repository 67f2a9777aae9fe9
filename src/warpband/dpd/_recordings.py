"""Signals in files: the pair that a fit takes, and a recording of any length to predistort."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpband import io
from warpband._files.access import PathLike, refuse_overwriting
from warpband._runtime import checks, iq
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband.dpd._exchange import Layout, read_model
from warpband.dpd._model import Model, require_rate
from warpband.dpd._predistorter import Predistorter
from warpband.dpd._rate import MAX_FACTOR, resample
from warpband.dpd._transmit.block import Transmitter

MAX_VALUES = 1 << 27
"""Of all channels of one signal to fit. The alignment holds several copies in double precision."""
_OVERDRIVE_DB = 1
_MOST_OVERDRIVEN = 5e-4  # At the power of the fit, live traffic stays well below this share.
_UNDERDRIVE_DB = -30
_MOST_OUT_OF_BAND = 0.05
_SPECTRUM_SAMPLES = 1024
_RARE_PEAK_DB = 8.8  # Over the mean power: what that share of an OFDM signal exceeds.


def read_pair(
    sent: PathLike,
    captured: PathLike | None,
    *,
    samples: int = 1 << 20,
    sent_variable: str | None = None,
    captured_variable: str | None = None,
    captured_dtype: Any = None,
    captured_rate_hz: float | None = None,
    swap_iq: bool = False,
    **reading: Any,
) -> tuple[io.Recording, io.Recording]:
    """An amplifier's input and output, as `fit_capture` describes."""
    samples = checks.integer("samples", samples, 1, MAX_VALUES)
    first = _read("sent", sent, samples, variable=sent_variable, **reading)
    if captured is None and captured_variable is None:
        if len(first.samples) % 2:
            raise InputError(
                f"{sent} alone must have the input and then the output as its channels, but has "
                f"{len(first.samples)}; name a second file, or give ",
                Setting("captured_variable="),
            )
        before, after = np.split(first.samples, 2)
        after = 1j * after.conj() if swap_iq else after
        return replace(first, samples=before), replace(first, samples=after)
    own = {"dtype": captured_dtype, "sample_rate_hz": captured_rate_hz, "swap_iq": swap_iq}
    reading |= {name: value for name, value in own.items() if value is not None}
    path = sent if captured is None else captured
    return first, _read("captured", path, samples, variable=captured_variable, **reading)


def pair_at_one_rate(
    sent: Any,
    captured: Any,
    rate_hz: float | None,
    captured_hz: float | None,
    reading: dict[str, Any],
    assumed_hz: float | None = None,
) -> tuple[io.Recording, HostArray, float | None]:
    """From files or arrays: the signal, the capture at its rate, and the capture's own, if other.

    ``assumed_hz`` is the signal's rate where nothing else gives it.
    """
    if captured_hz is not None:
        checks.positive("captured_rate_hz", captured_hz)
    if isinstance(sent, str | os.PathLike):
        rates: dict[str, Any] = {"sample_rate_hz": rate_hz, "captured_rate_hz": captured_hz}
        first, second = read_pair(sent, captured, **rates, **reading)
    elif reading:
        raise InputError(Setting(next(iter(reading))), " is no setting for signals in memory")
    else:
        first = io.Recording(iq.Signal.of("sent", sent).finite(), rate_hz)
        second = io.Recording(iq.Signal.of("captured", captured).finite(), captured_hz)
    if np.array_equal(first.samples, second.samples):
        raise InputError(
            Setting("sent"),
            " and ",
            Setting("captured"),
            " are the same signal; captured is the amplifier's output",
        )
    captured_hz = second.sample_rate_hz
    rate_hz = first.sample_rate_hz or assumed_hz or captured_hz
    first = replace(first, sample_rate_hz=rate_hz)
    if not rate_hz or not captured_hz or captured_hz == rate_hz:
        return first, second.samples, None
    ratio = captured_hz / rate_hz
    checks.number("the capture's rate over the signal's", ratio, 1 / MAX_FACTOR, MAX_FACTOR)
    return (
        first,
        resample(second.samples, from_rate_hz=captured_hz, to_rate_hz=rate_hz),
        captured_hz,
    )


def _read(role: str, path: PathLike, most: int, **reading: Any) -> io.Recording:
    def own(part: str | Setting) -> str | Setting:
        is_variable = isinstance(part, Setting) and part.keyword == "variable"
        return Setting(f"{role}_{part}") if is_variable else part

    try:
        reader = io.open(path, **reading)
    except InputError as error:
        raise InputError(*map(own, error.parts)) from error
    with reader:
        iq.require_complex(path, reader.dtype, reader.length)
        count = min(reader.length, most, MAX_VALUES // reader.channels)
        if count < reader.length:
            message = f"only {count} of the {reader.length} samples of {path} are used"
            warnings.warn(f"{message}; the samples option sets how many", stacklevel=1)
        return io.Recording(
            reader.read(0, count),
            reader.sample_rate_hz,
            center_frequency_hz=reader.center_frequency_hz,
        )


@dataclass(frozen=True)
class PredistortedFile:
    """What ``predistort_file`` wrote.

    Attributes:
        backend: The back end that did the work.
        output: The file's path.
        channels: The number of antennas.
        samples: The length of each channel.
        sample_rate_hz: The output's sample rate, if it is known.
        input_peak: The input's largest magnitude, after ``scale``.
        clipped_samples: How many samples the output's integer type clipped, with ``clip``.
        limited_samples: How many the model's limit scaled down.
    """

    backend: str
    output: str
    channels: int
    samples: int
    sample_rate_hz: float | None
    input_peak: float
    clipped_samples: int
    limited_samples: int


def predistort_file(
    model: Model | PathLike,
    path: PathLike,
    output: PathLike,
    *,
    output_dtype: Any = None,
    clip: bool = False,
    scale: float | None = None,
    interpolation: int = 1,
    papr_db: float | None = None,
    bandwidth_hz: float | None = None,
    rms: Any = None,
    layout: Layout | None = None,
    progress: Callable[[int, int], object] | None = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    **reading: Any,
) -> PredistortedFile:
    """Predistort a recording of any length, in constant memory. The output is aligned with it.

    This is ``warpband dpd apply``.

    Args:
        model: A model, or a file for ``read_model``.
        path: The recording, with a channel for each antenna. It must be at the scale of the fit
            and, once interpolated, at its sample rate.
        output: The recording to write, which appears whole or not at all.
        output_dtype: The type of its samples, where the suffix does not give it.
        clip: Whether samples beyond an integer type's full scale saturate, which undoes the
            predistortion there. Otherwise they are refused.
        scale: Multiplies the input, to bring it to the scale of the fit. Left out, a level that
            does not suit the model's limit is refused.
        interpolation: First raise the sample rate by this factor, as ``Transmitter`` does.
        papr_db: Then apply crest factor reduction (CFR) down to this PAPR.
        bandwidth_hz: The width of the band, which both need.
        rms: The scaled input's RMS magnitude at full load, for CFR. By default it is measured.
        layout: As for ``import_coefficients``.
        progress: A function that is given the samples done and their total, after each piece.
        backend, threads, device: Where the work runs; see ``warpband``.
        **reading: The settings of ``io.open``.

    Returns:
        The output's size, the input's peak, and the counts of clipped and limited samples.

    Raises:
        InputError: The recording is real, empty or not finite, or does not fit the model's
            antennas, sample rate or scale; or the output would replace an input.

    Examples:
        >>> halve = dpd.Model(dpd.memory_polynomial(order=1, taps=1), [0.5])
        >>> np.save("x.npy", [1j, 0.5j])
        >>> dpd.predistort_file(halve, "x.npy", "y.cf32").samples
        2
        >>> io.read("y.cf32").samples.imag
        array([[0.5 , 0.25]], dtype=float32)
    """
    if not (progress is None or callable(progress)):
        raise checks.refusal("progress", progress, "a function")
    stored = None if isinstance(model, Model) else model
    refuse_overwriting(io.files_of(output), [stored, *io.files_of(path)])
    model = model if isinstance(model, Model) else read_model(model, layout=layout)
    scale = None if scale is None else checks.positive("scale", scale)
    placement: dict[str, Any] = {"backend": backend, "threads": threads, "device": device}
    with io.open(path, **reading) as reader:
        iq.require_complex(path, reader.dtype, reader.length)
        if reader.channels != model.antennas:
            raise InputError(
                f"{path} must have a channel for each of the model's {model.antennas} antennas, "
                f"but has {reader.channels}; ",
                Setting("channels="),
                " gives their number in raw data",
            )
        unchanged = checks.integer("interpolation", interpolation, 1, MAX_FACTOR) == 1
        if unchanged and all(each is None for each in (papr_db, bandwidth_hz, rms)):
            require_rate(model, str(path), reader.sample_rate_hz)
            rate_hz = reader.sample_rate_hz or model.sample_rate_hz
            stream = Predistorter(model, **placement)
        else:
            if reader.sample_rate_hz is None or bandwidth_hz is None:
                raise InputError(
                    f"to interpolate {path} or to reduce its crest factor, give ",
                    Setting("bandwidth_hz=" if bandwidth_hz is None else "sample_rate_hz="),
                )
            stream = Transmitter(
                model,
                sample_rate_hz=reader.sample_rate_hz,
                bandwidth_hz=bandwidth_hz,
                interpolation=interpolation,
                papr_db=papr_db,
                rms=rms,
                **placement,
            )
            _require_band(path, reader, bandwidth_hz / reader.sample_rate_hz)
            rate_hz = stream.output_rate_hz
        with io.create(
            output,
            channels=reader.channels,
            sample_rate_hz=rate_hz,
            center_frequency_hz=reader.center_frequency_hz,
            dtype=output_dtype,
            clip=clip,
        ) as writer:
            peaks = _stream(path, reader, stream, writer, scale, papr_db, progress)
    return PredistortedFile(
        backend=stream.backend,
        output=str(output),
        channels=reader.channels,
        samples=writer.length,
        sample_rate_hz=rate_hz,
        input_peak=float(peaks.max()),
        clipped_samples=writer.clipped_samples,
        limited_samples=stream.limited_samples,
    )


def _require_band(path: PathLike, reader: io.Reader, occupancy: float) -> None:
    """What lies outside the stated band would leave images. Looks at up to 16 places."""
    if reader.length < _SPECTRUM_SAMPLES:
        return
    power = np.zeros(_SPECTRUM_SAMPLES)
    for start in np.linspace(0, reader.length - _SPECTRUM_SAMPLES, 16).astype(int).tolist():
        frame = np.nan_to_num(reader.read(start, _SPECTRUM_SAMPLES), posinf=0, neginf=0)
        power += (np.abs(np.fft.fft(frame * np.hanning(_SPECTRUM_SAMPLES))) ** 2).sum(axis=0)
    edge = occupancy / 2 + 2 / _SPECTRUM_SAMPLES  # The window widens the band by two bins.
    outside = power[np.abs(np.fft.fftfreq(_SPECTRUM_SAMPLES)) > edge].sum()
    if outside > _MOST_OUT_OF_BAND * power.sum():
        raise InputError(
            Setting("bandwidth_hz"),
            f" must hold the signal, but {outside / power.sum():.0%} of the power of {path} lies "
            "outside it; check it and ",
            Setting("sample_rate_hz="),
        )


def _stream(
    path: PathLike,
    reader: io.Reader,
    stream: Predistorter,
    writer: io.Writer,
    scale: float | None,
    papr_db: float | None,
    progress: Callable[[int, int], object] | None,
) -> HostArray:
    """Gives each channel's peak magnitude. The stream's delay is taken out."""
    peaks, overdriven = np.zeros((2, reader.channels))
    limit = stream.model.limit if scale is None else None
    allowed_db = _OVERDRIVE_DB + (max(_RARE_PEAK_DB - papr_db, 0) if papr_db else 0)
    highest = np.reshape(np.inf if limit is None else limit, (-1, 1)) * 10 ** (allowed_db / 20)
    early = stream.latency_samples
    done = 0
    for unscaled in reader.pieces():
        piece = unscaled if scale is None else unscaled * scale
        magnitudes = np.abs(piece)
        peaks = np.maximum(peaks, magnitudes.max(axis=1))
        if not np.isfinite(peaks).all():
            sample = done + np.isfinite(magnitudes).all(axis=0).argmin()
            raise InputError(f"{path} must be finite, but sample {sample} is NaN or infinite")
        overdriven += np.count_nonzero(magnitudes > highest, axis=1)
        if overdriven.max() > _MOST_OVERDRIVEN * reader.length:
            raise _another_scale(path, peaks / limit)
        outputs = stream.process(piece)
        writer.write(outputs[:, early:])
        early = max(early - outputs.shape[1], 0)
        done += piece.shape[1]
        if progress:
            progress(done, reader.length)
    if limit is not None and 0 < (peaks / limit).max() < 10 ** (_UNDERDRIVE_DB / 20):
        raise _another_scale(path, peaks / limit)
    writer.write(stream.flush()[:, early:])
    return peaks


def _another_scale(path: PathLike, levels: HostArray) -> InputError:
    level_db = 20 * math.log10(levels.max())
    return InputError(
        f"{path} must have the scale of the signal that the model was fitted on, but peaks "
        f"{abs(level_db):.1f} dB {'above' if level_db > 0 else 'below'} the model's limit; ",
        Setting("scale="),
        " multiplies it (1 takes it as it is, and int16 counts need 3.0518e-5)",
    )
