"""Turbo decoding at K = 6144 with 6 iterations, each speed beside its frame error rate."""

from collections.abc import Iterator

import numpy as np

from warpband import channel, trellis, turbo
from warpband._runtime import arrays
from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.memory import pinned_empty
from warpband.bench._measure import Row, Setup, require, row

_SIZE = 6144
_BATCH = {"cuda": 8448, "cpu": 128, "reference": 4}
_DISTINCT_PAYLOADS = 132


def rows(setup: Setup) -> Iterator[Row]:
    count, on_gpu = _BATCH[setup.backend], setup.backend == "cuda"
    payloads = np.random.default_rng(0).integers(0, 2, (_DISTINCT_PAYLOADS, _SIZE - 24), np.uint8)
    blocks = np.concatenate([payloads, trellis.crc(payloads, "crc24b")], axis=1)
    bits = (cp if on_gpu else np).asarray(blocks[np.arange(count) % len(blocks)])
    coded = turbo.encode(bits)

    def received(ebn0_db: float) -> Array:
        return channel.bpsk_llr(coded, ebn0_db=ebn0_db, rate=_SIZE / coded[0].size, seed=1)

    weak = received(0.8)
    yield _row(setup, f"0.8 dB, batch of {count}", weak, bits, None)
    yield _row(setup, f"2 dB, early stop, batch of {count}", received(2.0), bits, "crc24b")
    yield _row(setup, "0.8 dB, one block", arrays.to_host(weak[:1]), bits[:1], None)
    if on_gpu:
        pinned = pinned_empty(weak.shape, np.int8)
        pinned[...] = cp.clip(cp.rint(8 * weak), -127, 127).astype(np.int8).get()
        yield _row(setup, f"0.8 dB, pinned int8, batch of {count}", pinned, bits, None)


def _row(setup: Setup, case: str, llr: Array, bits: Array, stop: str | None) -> Row:
    decoder = turbo.Decoder(
        block_size=_SIZE, stop=stop, backend=setup.backend, threads=setup.threads
    )
    wrong = arrays.to_host(decoder.decode(llr).bits) != arrays.to_host(bits)
    require(wrong.mean() < 1e-3, case)
    return row(
        "turbo",
        f"K {_SIZE}, {case}",
        setup,
        lambda: decoder.decode(llr),
        bits.size / 1e6,
        "Mbit/s",
        arrays.on_gpu(llr),
        frame_error_rate=float(wrong.any(axis=1).mean()),
    )
