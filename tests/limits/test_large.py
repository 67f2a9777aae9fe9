"""Arrays of more than 2^32 values, where a 32-bit index would wrap. Each takes up to 20 GB."""

import os

import numpy as np
import pytest

from prach_support import SHORT, occasion, ue
from subjects_support import CODE, MODEL
from warpband import dpd, prach, trellis, turbo
from warpband._runtime.arrays import to_host

pytestmark = pytest.mark.skipif(
    not os.environ.get("WARPBAND_TEST_LARGE"), reason="WARPBAND_TEST_LARGE is not set"
)


@pytest.fixture
def xp(fast_backend):
    if fast_backend == "cpu":
        yield np
        return
    cupy = pytest.importorskip("cupy")
    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def steps(*shape, dtype=np.int8):
    return np.random.default_rng(0).integers(-99, 100, shape).astype(dtype)


def check_last(xp, call, last):
    """The last items of a huge batch give what they give alone."""
    count = 2**32 // last[0].size + len(last) + 1
    batch = xp.zeros((count, *last.shape[1:]), last.dtype)
    batch[-len(last) :] = xp.asarray(last)
    expected = call(last)
    assert np.ptp(expected)
    np.testing.assert_allclose(to_host(call(batch)[-len(last) :]), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("subblocks", [None, 4])
def test_turbo(xp, fast_backend, subblocks):
    schedule = turbo.Schedule(subblocks=subblocks)
    decoder = turbo.Decoder(block_size=6144, iterations=1, schedule=schedule, backend=fast_backend)
    check_last(xp, lambda llr: decoder.decode(llr).bits, steps(3, 3, 6148))


@pytest.mark.parametrize("kind", [trellis.Viterbi, trellis.Bcjr])
@pytest.mark.parametrize("length", [1000, 2**20])
def test_trellis(xp, fast_backend, kind, length):
    code = trellis.ConvolutionalCode(generators=(5, 7, 7, 5), constraint_length=3)
    check_last(xp, kind(code, backend=fast_backend).decode, steps(2, length, 4))


def test_the_longest_frame(xp, fast_backend):
    message = steps(5000) > 0
    llr = xp.full((2**30, 2), 9, np.int8)
    llr[-5000:] = xp.asarray(9 - 18 * CODE.encode(message).astype(np.int8))
    bits = trellis.Viterbi(CODE, backend=fast_backend).decode(llr)
    np.testing.assert_array_equal(to_host(bits[-5000:]), message)


def test_prach(xp, fast_backend):
    detector = prach.Detector(SHORT, ports=2, backend=fast_backend)
    sent = occasion(SHORT, ue(SHORT, 8, 0, 3))[None]
    pairs = (1000 * np.stack([sent.real, sent.imag], axis=-1)).astype(np.int16)
    check_last(xp, lambda batch: detector.detect_batch(batch).metric, pairs)


@pytest.mark.parametrize(("antennas", "samples"), [(2, 2**30), (4096, 2**19 + 1000)])
def test_predistortion(xp, fast_backend, antennas, samples):
    end, weights = 99 * steps(1, 500, 2, dtype=np.int16), MODEL.coefficients[0]
    block = xp.zeros((antennas, samples, 2), np.int16)
    block[-1:, -500:] = xp.asarray(end)
    out = dpd.Model(MODEL.basis, [weights] * antennas)(block, backend=fast_backend)
    expected = dpd.Model(MODEL.basis, weights)(end, backend="reference")
    np.testing.assert_allclose(to_host(out[-1:, -500:]), expected, atol=1)
