"""Measuring a decoder on this machine: its speed, and the signal that it needs."""

import math
import time
from collections.abc import Callable

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband.turbo._decoder import Decoder
from warpband.turbo._encoder import encode

_LOWEST_DB, _HIGHEST_DB, _PRECISION_DB = -1.0, 9.0, 0.01
_CALLS = 5
_MEASURE_S = 0.02


class Trial:
    """Random blocks and one draw of noise, which every decoder and every Eb/N0 share.

    Sharing them makes differences between decoders far more precise than each error rate is.
    """

    def __init__(self, size: int, frames: int, on_gpu: bool, seed: int) -> None:
        self._on_gpu, self._rate = on_gpu, size / (3 * size + 12)
        rng = (cp if on_gpu else np).random.default_rng(seed)
        self.bits = (rng.random((frames, size), dtype=np.float32) < 0.5).astype(np.uint8)
        self._sent = 1 - 2 * encode(self.bits).astype(np.int8)
        self._noise = rng.standard_normal(self._sent.shape, dtype=np.float32)

    def llr(self, ebn0_db: float, frames: slice = slice(None)) -> Array:
        mean = 4 * self._rate * 10 ** (ebn0_db / 10)
        values = self._noise[frames] * np.float32(math.sqrt(2 * mean))
        values += self._sent[frames] * np.float32(mean)
        return values

    def error_rates(self, decoder: Decoder, ebn0_db: float) -> tuple[float, float]:
        """Of bits, and of frames."""
        wrong = decoder.decode(self.llr(ebn0_db)).bits != self.bits
        errors = arrays.to_host(wrong.sum(axis=1))
        return float(errors.sum() / wrong.size), float(np.mean(errors > 0))

    def ebn0_for(self, good_enough: Callable[[float], bool]) -> float:
        """The lowest Eb/N0 that is good enough, by bisection; infinity if 9 dB is not."""
        low, high = _LOWEST_DB, _HIGHEST_DB
        while high - low > _PRECISION_DB:
            middle = (low + high) / 2
            low, high = (low, middle) if good_enough(middle) else (middle, high)
        return math.inf if high == _HIGHEST_DB else high

    def latency_s(self, decoder: Decoder, batch: int) -> float:
        """The median time to decode ``batch`` blocks that lie where the decoder works."""
        llr = self.llr(1.0, slice(batch))
        llr = llr[arrays.namespace(llr).arange(batch) % len(llr)]
        times: list[float] = []
        while len(times) <= _CALLS or sum(times[1:]) < _MEASURE_S:  # The first call compiles.
            start = time.perf_counter()
            decoder.decode(llr)
            if self._on_gpu:
                cp.cuda.get_current_stream().synchronize()
            times.append(time.perf_counter() - start)
        return float(np.median(times[1:]))
