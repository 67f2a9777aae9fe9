"""The three kinds of input of ``warpband prach detect``, each searched occasion by occasion."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpband import io, prach
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband.cli import _files
from warpband.cli._prach import radio
from warpband.prach import MAX_PORTS
from warpband.prach._fronthaul.packing import packings
from warpband.prach._waveform import complex_from_pairs, symbol_samples

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


class Searched(NamedTuple):
    place: dict[str, Any]
    """Where the occasion is in the input."""
    result: prach.Result
    values: HostArray
    packing: prach.Packing | None = None

    def occasion(self, config: prach.Config) -> HostArray:
        """complex ``[ports, symbols, length]``."""
        return self.packing.unpack(self.values, config.length) if self.packing else self.values


class Search:
    """Runs a detector over one input, and collects facts and notes about it on the way."""

    def __init__(self, path: Path, cell: prach.Cell, detector: Callable[..., prach.Detector]):
        self._path, self._cell, self._make_detector = path, cell, detector
        self.facts: dict[str, Any] = {}
        self.notes: list[str] = []

    def capture(
        self, compression: str | None, first_subcarrier: int | None, sender: str | None
    ) -> Iterator[Searched]:
        cell, guard = self._cell, radio.guard_of(self._cell, first_subcarrier)
        packing = radio.packing_of(cell, compression, guard)
        settings: dict[str, Any] = {"packing": packing} if packing else {"first_subcarrier": guard}
        opened = functools.partial(prach.Capture, self._path, cell.config, **settings)
        try:
            capture = opened(eaxc=cell.eaxc, radio=sender or cell.radio)
        except InputError:
            if sender or not cell.radio:
                raise
            capture = opened(eaxc=cell.eaxc)
            self.notes.append(f"This is not the configuration's radio, {cell.radio}.")
        if cell.antennas and not cell.eaxc:
            streams = [capture.eaxc[i] for i in self._antennas(capture.ports, note=False)]
            capture = opened(eaxc=streams, radio=capture.radio)
        if capture.other_eaxc:
            others = ",".join(map(str, capture.other_eaxc))
            self.notes.append(f"The PRACH on eAxC {others} was not searched; --eaxc can name it.")
        detector = self._detector("capture", capture.ports)
        for each in capture:
            place = each._asdict()
            result = detector.detect(place.pop("data"), packing=capture.packing)
            yield Searched(place, result, each.data, capture.packing)
        self.facts["capture"] = {
            "radio": capture.radio,
            "eaxc": list(capture.eaxc),
            "compression": str(capture.packing),
            **dataclasses.asdict(capture.counts),
        }
        if capture.counts.cut_short:
            self.notes.append("The file ends in a broken record; what came before it was read.")

    def occasions(self, array: HostArray, first_subcarrier: int | None) -> Iterator[Searched]:
        config, packing = self._cell.config, None
        if array.dtype == np.uint8 and array.ndim > 3 and array.shape[-1] != 2:
            fitting = packings(radio.guard_of(self._cell, first_subcarrier))
            packing = next((p for p in fitting if p.block_bytes == array.shape[-1]), None)
        if packing is None:
            array = _with_three_axes(self._path, array, config)
        one = array.shape[-4:] if packing else array.shape[-3:]
        if not math.prod(one):
            raise InputError(f"{self._path} holds no values: its shape is {list(array.shape)}")
        antennas = self._antennas(one[0])
        detector = self._detector("occasions", len(antennas))
        for whole in array.reshape(-1, *one):
            values = whole[antennas]
            yield Searched({}, detector.detect(values, packing=packing), values, packing)

    def recording(
        self,
        reader: io.Reader,
        *,
        period_s: float | None,
        offset_s: float | None,
        start: int | None,
        first_bin: int | None,
        frequency_offset_hz: float,
    ) -> Iterator[Searched]:
        cell, config = self._cell, self._cell.config
        _files.require_complex(self._path, reader)
        rate = reader.sample_rate_hz or cell.sample_rate_hz
        if rate is None:
            raise InputError(f"{self._path} does not state its sample rate; give --sample-rate")
        antennas = self._antennas(reader.channels)
        detector = self._detector("recording", len(antennas))
        size = config.symbols * symbol_samples(config, rate)
        schedule = cell.schedule if period_s is None and start is None else None
        if start is not None:
            if offset_s is not None:
                raise InputError("--start and --offset say the same; give one of them")
            offset_s = checks.integer("--start", start, 0, 2**62) / rate - config.prefix_s
        elif offset_s is None and schedule is None:
            offset_s = -self._prefix_missing_s(reader.length - size, rate, detector.max_delay_s)
        self.facts["sample_rate_hz"] = rate
        found = 0
        for time_s, result, occasion in prach.scan(
            _Channels(reader, antennas),
            detector,
            sample_rate_hz=rate,
            period_s=period_s,
            schedule=schedule,
            offset_s=offset_s or 0.0,
            first_bin=radio.first_bin_of(cell, first_bin),
            frequency_offset_hz=frequency_offset_hz,
        ):
            found += 1
            yield Searched({"time_s": time_s}, result, occasion)
        if not found:
            first = next(schedule.occasions(config)) if schedule else (0, config.prefix_s)
            raise InputError(
                f"{self._path} holds {reader.length} samples, and no whole occasion: format "
                f"{config.format} at {rate / 1e6:g} MHz needs {size} from sample "
                f"{round(((offset_s or 0) + sum(first)) * rate)} on"
            )
        if period_s is None and schedule is None and reader.length > 2 * size + rate / 1000:
            self.notes.append(
                f"One occasion in {1e3 * reader.length / rate:.1f} ms was searched; "
                "--period searches them all."
            )

    def _prefix_missing_s(self, spare: int, rate: float, window_s: float) -> float:
        """A recording cut a little too close is searched from its end, if the window allows."""
        missing = round(self._cell.config.prefix_s * rate) - spare
        if missing <= 0 or spare < 0:
            return 0.0
        lack = f"is {missing} samples too short for the whole prefix"
        if missing / rate > window_s / 2:
            raise InputError(
                f"{self._path} {lack}; give --start, the first sample after it (0 to {spare})"
            )
        self.notes.append(
            f"The recording {lack}, so the transform starts at sample {spare}. If it was cut at "
            f"its end, delays read {1e6 * missing / rate:.2f} us late; --start sets the sample."
        )
        return missing / rate

    def _antennas(self, present: int, note: bool = True) -> list[int]:
        chosen = list(self._cell.antennas or range(present))
        if max(chosen) >= present:
            raise InputError(
                f"{self._path} has {present} antennas, but the cell has {max(chosen) + 1}; "
                f"--ports {present} searches those it has"
            )
        if len(chosen) > MAX_PORTS:
            raise InputError(
                f"{self._path} has {present} antennas; at most {MAX_PORTS} are searched"
            )
        if len(chosen) < present and note:
            self.notes.append(
                f"{len(chosen)} of {present} antennas were searched; --ports {present} takes all."
            )
        return chosen

    def _detector(self, kind: str, ports: int) -> prach.Detector:
        detector = self._make_detector(self._cell.config, ports=ports)
        self.facts |= {"input": kind, "ports": ports, "backend": detector.backend}
        return detector


class _Channels:
    """Some channels of a file, for `prach.scan`."""

    def __init__(self, reader: io.Reader, channels: list[int]) -> None:
        self._reader, self._channels, self.length = reader, channels, reader.length

    def read(self, start: int, count: int) -> HostArray:
        return self._reader.read(start, count)[self._channels]


def occasions_in(path: Path, config: prach.Config, variable: str | None) -> HostArray | None:
    """The array in a NumPy or MATLAB file, unless that is a recording."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return None
    try:
        with io.open(path, variable=variable) as reader:
            if reader.channels <= MAX_PORTS and reader.length > config.symbols * config.length:
                return None
    except InputError:  # Too many axes for a recording. Other faults come up again below.
        pass
    array = io.read_array(path, variable=variable)
    axes = array.ndim - (array.dtype.kind != "c" and array.shape[-1:] == (2,))
    return array if axes > 2 or config.length in array.shape else None


def _with_three_axes(path: Path, array: HostArray, config: prach.Config) -> HostArray:
    """Complex ``[..., ports, symbols, length]``, also from MATLAB's order or with axes left out."""
    shape = list(array.shape)
    if array.dtype.kind != "c" and shape[-1] == 2:
        array = complex_from_pairs(array)
    if array.shape[-1] != config.length:
        array = array.T
    if array.dtype.kind != "c" or array.shape[-1] != config.length:
        raise InputError(
            f"{path} must hold a recording, or complex occasions [..., ports, {config.symbols} "
            f"symbols, {config.length}], got shape {shape}"
        )
    if array.ndim == 2 and config.symbols == 1:
        return array[:, None]
    return array[(None,) * max(3 - array.ndim, 0)]
