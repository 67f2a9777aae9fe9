import dataclasses
import pickle

import numpy as np
import pytest
from trellis.exhaustive import IRREGULAR, K7, RECURSIVE, noisy

from warpband import InputError, trellis
from warpband._runtime import arrays
from warpband.trellis import Viterbi
from warpband.trellis._viterbi.fast import cuda

LTE = trellis.preset("lte")


@pytest.fixture
def fast(backend, monkeypatch):
    """Decodes with 16-bit metrics, although the batch is small."""
    monkeypatch.setattr(cuda, "_LEAST_BLOCKS", 0)
    place = pytest.importorskip("cupy").asarray if backend == "cuda" else np.asarray

    def decode(code, llr, **settings):
        decoder = Viterbi(code, precision="fast", backend=backend, **settings)
        return arrays.to_host(decoder.decode(place(llr)))

    return decode


def exact(code, llr, **settings):
    return Viterbi(code, backend="reference", **settings).decode(llr)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("code", "size"),
    [
        (K7, 1),
        (K7, 102),
        (K7, 40),
        (dataclasses.replace(K7, termination="truncated"), 3),
        (dataclasses.replace(K7, termination="none"), 61),
        (RECURSIVE, 55),
        (trellis.ConvolutionalCode(generators=(0o7, 0o5), constraint_length=3), 21),
    ],
)
def test_int8_gives_the_exact_bits_even_at_full_scale(fast, code, size):
    bits, llr = noisy(code, (75, size), sigma=1.2)
    values = np.clip(np.round(30 * llr), -128, 127).astype(np.int8)
    values[:10] = np.where(llr[:10] < 0, -128, 127)
    values[10:20] = np.where(code.encode(bits[10:20]), -128, 127)
    values[20:30] = np.sign(llr[20:30])
    values[30] = -128
    np.testing.assert_array_equal(fast(code, values), exact(code, values))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("code", "peak", "settings"),
    [(K7, 127, {}), (LTE, 105, {"subblock": 33, "overlap": 9})],
    ids=["frames", "subblocks"],
)
def test_floats_are_scaled_to_their_peak_and_rounded(fast, code, peak, settings):
    llr = noisy(code, (21, 150), sigma=1.5)[1]
    llr = np.clip(50 * llr, -peak, peak)
    llr[:, ::10, 0] = np.copysign(peak, llr[:, ::10, 0])  # Each window has the same peak.
    bits = fast(code, llr * 2.0 ** np.arange(-10, 11)[:, None, None], **settings)
    np.testing.assert_array_equal(bits, exact(code, np.rint(llr), **settings))
    assert (bits != exact(code, llr, **settings)).any()


@pytest.mark.kernels
def test_in_fast_fading_the_peaks_are_clipped(fast):
    llr = noisy(K7, (21, 150), sigma=1.5)[1]
    llr = np.copysign(0.2 + abs(llr), llr) * np.random.default_rng(1).uniform(0.5, 2, llr.shape)
    scaled = llr * 127 / (3 * abs(llr).mean(axis=(1, 2), keepdims=True))
    assert (abs(scaled).max(axis=(1, 2)) > 140).all()
    np.testing.assert_array_equal(fast(K7, llr), exact(K7, np.rint(scaled.clip(-127, 127))))


@pytest.mark.kernels
def test_frames_of_too_wide_a_range_are_decoded_exactly(fast):
    bits, llr = noisy(K7, (12, 200), sigma=0.7)
    sent = 1.0 - 2.0 * K7.encode(bits)
    llr[0, 50:90] *= 1e-3  # A fade
    llr[3, ::7] = 1e9 * sent[3, ::7]
    llr[4, 7] = np.inf * sent[4, 7]
    llr[5] = 0
    llr[11, :-20] *= 1e4
    llr[10, 100:130] *= 10  # A burst
    unfit = [0, 3, 4, 5, 10, 11]
    np.testing.assert_array_equal(fast(K7, llr)[unfit], exact(K7, llr[unfit]))
    np.testing.assert_array_equal(fast(K7, llr.astype(float) * 1e200), exact(K7, llr))
    llr[9, 8, 1] = np.nan
    with pytest.raises(InputError, match=r"got NaN at \[9, 8, 1\]"):
        fast(K7, llr)


@pytest.mark.parametrize("code", [LTE, IRREGULAR], ids=["tail-biting", "tables"])
def test_what_has_no_fast_kernel_is_decoded_exactly(fast, code):
    llr = np.round(4 * noisy(code, (12, 16), sigma=1.5)[1])
    np.testing.assert_array_equal(fast(code, llr), exact(code, llr))


def test_the_precision_is_checked_and_kept():
    assert Viterbi(K7).precision == "exact"
    assert pickle.loads(pickle.dumps(Viterbi(K7, precision="fast"))).precision == "fast"
    with pytest.raises(InputError, match=r"precision must be .*'fast'"):
        Viterbi(K7, precision="half")
