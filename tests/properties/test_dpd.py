import itertools
import pickle

import numpy as np
import pytest
from hypothesis import strategies as st

from dpd_support import MP16, noise, random_model
from property_support import EXAMPLES, cuts, for_all, pick, through, variants
from warpband import dpd
from warpband._runtime.arrays import to_host

STEPS = {"complex64": 2e-5, "float16": 8e-4, "int16": 1.5 / 32768}


def random_basis(rng):
    """For three antennas, if it has neighbours."""
    low, high = pick(rng, (0, 2), (-1, 4), (-9, 30), (-64, 192))

    def delays(most):
        return rng.integers(low, high, rng.integers(most + 1))

    terms = [
        dpd.Term(
            delays=delays(2),
            conjugate_delays=delays(1),
            power=rng.integers(5),
            envelope_delay=rng.integers(low, high),
        )
        for _ in range(rng.integers(1, 25))
    ]
    basis = dpd.Basis(dict.fromkeys(terms))
    return pick(rng, basis, basis, dpd.crossover(basis, [[2, 1], [], [0]]))


@st.composite
def models(draw, basis, rng):
    antennas = 3 if basis.neighbours or not EXAMPLES else draw(st.integers(1, 4))
    limit = draw(st.sampled_from([0.9, rng.uniform(0.05, 0.9, antennas)] + [None] * bool(EXAMPLES)))
    return random_model(basis, antennas, limit, rng)


def stored(signal, dtype):
    if np.dtype(dtype).kind == "c":
        return signal.astype(dtype)
    parts = np.stack([signal.real, signal.imag], axis=-1)
    return (np.rint(parts * 32768).clip(-32768, 32767) if dtype == "int16" else parts).astype(dtype)


@pytest.mark.parametrize("basis", variants([MP16], random_basis))
@for_all(20)
def test_chunks_equal_the_whole_and_the_reference(fast_backend, basis, data, rng):
    model, samples = data.draw(models(basis, rng)), data.draw(st.integers(0, 2500))
    dtype = data.draw(st.sampled_from([*STEPS, "complex128", "float32"]))
    signal = stored(noise(model.antennas, samples, seed=rng), dtype)
    stream = dpd.Predistorter(model, backend=fast_backend)
    parts = [
        to_host(through(stream.process, signal[:, start:stop], data, fast_backend))
        for start, stop in itertools.pairwise(data.draw(cuts(samples)))
    ]
    found = np.concatenate([*parts, to_host(stream.flush())], axis=1)[:, stream.latency_samples :]
    scale = 32768 if dtype == "int16" else 1
    for judge in (fast_backend, "reference"):
        expected = model(signal, backend=judge)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        step = STEPS[found.dtype.name]
        np.testing.assert_allclose(found / scale, expected / scale, rtol=step, atol=step)


@for_all(20)
def test_a_model_comes_back_exactly(tmp_path, data, rng):
    model = data.draw(models(random_basis(rng), rng))
    scale = 10.0 ** data.draw(st.integers(-30, 30)) / 3
    model = dpd.Model(model.basis, model.coefficients * scale, model.limit)
    model.save(tmp_path / "model.npz")
    dpd.export_coefficients(model, tmp_path / "model.csv")
    loaded = dpd.load(tmp_path / "model.npz"), dpd.import_coefficients(tmp_path / "model.csv")
    for copy in (*loaded, pickle.loads(pickle.dumps(model))):
        assert copy.basis == model.basis
        np.testing.assert_array_equal(copy.coefficients, model.coefficients, strict=True)
        np.testing.assert_array_equal(copy.limit, model.limit)
