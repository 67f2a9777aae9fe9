"""PRACH detection: the latency of one occasion, and the rate of a batch."""

from collections.abc import Iterator

import numpy as np

from warpband import channel, prach
from warpband._runtime.arrays import BFLOAT16, HostArray
from warpband._runtime.cuda import cp
from warpband.bench._measure import Row, Setup, require, row

_CASES = (("B4", 0, 1), ("B4", 0, 4), ("0", 0, 4), ("0", 1, 1), ("B4", 0, 64))
_PREAMBLE = 20
_BATCH = {"cuda": 32768, "cpu": 512, "reference": 8}


def rows(setup: Setup) -> Iterator[Row]:
    """All 64 preambles are searched, and one UE is present at 0 dB, which takes two passes."""
    for name, zone, ports in _CASES:
        yield from _one_cell(setup, name, zone, ports)


def _one_cell(setup: Setup, name: str, zone: int, ports: int) -> Iterator[Row]:
    spacing_hz = 1250 if name == "0" else 30_000
    config = prach.Config(
        format=name, spacing_hz=spacing_hz, root_index=0, zero_correlation_zone=zone
    )
    detector = prach.Detector(config, ports=ports, backend=setup.backend, threads=setup.threads)
    case = f"format {name}, zcz {zone}, {ports} port{'s' * (ports > 1)}"
    occasion = _occasion(config, ports)
    if ports == 64:
        case += ", in place"
        filled = detector.input_buffer(BFLOAT16)
        filled[...] = occasion
        occasion = filled
    require([d.preamble for d in detector.detect(occasion).detections] == [_PREAMBLE], case)
    yield row("prach", case, setup, lambda: detector.detect(occasion), 1, "occasions/s")

    if (name, ports) == ("B4", 1):
        count, on_gpu = _BATCH[setup.backend], setup.backend == "cuda"
        batch = np.repeat(occasion[None], count, axis=0)
        batch = cp.asarray(batch) if on_gpu else batch
        case += f", batch of {count}"
        found = detector.detect_batch(batch).detected
        require(found[:, _PREAMBLE].all() and found.sum() == count, case)
        yield row(
            "prach", case, setup, lambda: detector.detect_batch(batch), count, "occasions/s", on_gpu
        )


def _occasion(config: prach.Config, ports: int) -> HostArray:
    """bfloat16 pairs, as a base station holds them."""
    late = np.exp(-2j * np.pi * 3.3 * np.arange(config.length) / config.length)
    shape = (ports, config.symbols, config.length)
    sent = np.broadcast_to(prach.preamble(config, _PREAMBLE) * late, shape)
    received: HostArray = channel.awgn(sent, snr_db=0, seed=1)
    return np.stack([received.real, received.imag], axis=-1).astype(BFLOAT16)
