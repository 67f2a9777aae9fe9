import itertools
import tracemalloc

import numpy as np
import pytest
import threadpoolctl

from dpd_support import BAND, GMP124, MP16, by_definition, delayed, noise, ofdm, random_model
from warpband import InputError, channel, dpd
from warpband._runtime.backend import place
from warpband._runtime.iq import Signal
from warpband.dpd._fitting.fit import engine_at
from warpband.dpd._fitting.regression import Regression

RAPP = channel.RappAmplifier()
FITS = [dpd.fit_amplifier, dpd.fit_predistorter]


def run(model, signal):
    return model(signal, backend="reference")


def aclr_db(signal):
    return dpd.aclr(signal, **BAND).worse_db


def near_unity(basis, antennas):
    disturbed = random_model(basis, antennas).coefficients / 8
    disturbed[:, basis.terms.index(dpd.Term(delays=(0,)))] += 1
    return dpd.Model(basis, disturbed)


def test_known_coefficients_are_recovered(backend):
    own = dpd.generalised_memory_polynomial(order=5, taps=2, lag=1, lead=1, conjugate=True, dc=True)
    truth, x = near_unity(dpd.crossover(own, [[2, 1], [0], [0, 1]]), 3), noise(3, 3000)
    model = dpd.fit_amplifier(x, by_definition(truth, x), truth.basis, backend=backend)
    expected = truth.coefficients.copy()
    expected[1, [term.branch == 2 for term in truth.basis.terms]] = 0
    np.testing.assert_allclose(model.coefficients, expected, atol=1e-7)
    assert (model.report.nmse_db < -120).all()
    assert (model.report.condition_number < 1e3).all()


FAR_APART = dpd.Basis(
    dpd.Term(delays=(k - 64,), power=1, envelope_delay=k + 180) for k in range(12)
)


@pytest.mark.kernels
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "basis",
    [
        dpd.memory_polynomial(order=1, taps=1),
        MP16,
        dpd.memory_polynomial(order=5, taps=3, look_ahead=2, conjugate=True, dc=True),
        dpd.generalised_memory_polynomial(order=3, taps=8, lag=1, lead=1),
        dpd.crossover(dpd.memory_polynomial(order=3, taps=5), [[2, 1], [0], [0, 1]]),
        FAR_APART,
    ],
    ids=len,
)
def test_the_normal_equations_are_those_of_the_terms(backend, basis, masked):
    x, y = noise(3, 700), noise(3, 700, seed=1)
    sound = (noise(3, 70).real > -0.1) | (not masked)
    units = np.tile(np.eye(len(basis))[:, None], (1, 3, 1))
    columns = np.stack([*(by_definition(dpd.Model(basis, unit), x) for unit in units), y], axis=-1)
    columns = columns * sound.repeat(10, axis=1)[..., None]
    columns = columns[:, basis.memory_samples : 700 - basis.look_ahead_samples]
    with engine_at(place(backend, None, None, None)) as engine:
        pair = Signal.of("x", x), Signal.of("y", y)
        grams = Regression(engine, *pair, None, sound if masked else None, 10).grams(basis)
        found = np.concatenate(list(grams))
    np.testing.assert_allclose(found, columns.conj().mT @ columns, atol=1e-11)


def test_indirect_learning_is_least_squares_at_the_peak_gain(backend):
    x = ofdm(peak=0.8).astype(complex)
    y = 3 * RAPP(x).astype(complex)
    model = dpd.fit_predistorter(x, y, MP16, ridge=1e-11, backend=backend)
    gain = abs(y).max() / abs(x).max()
    matrix = np.stack(
        [delayed(y * abs(y) ** k / gain ** (k + 1), m) for k in (0, 2, 4, 6) for m in range(4)], 1
    )[3:]
    np.testing.assert_allclose(model.coefficients[0], np.linalg.lstsq(matrix, x[3:])[0], atol=2e-5)
    report, given_up = model.report, abs(np.vdot(x, y) / np.vdot(x, x)) / gain
    assert (model.limit, report.target_gain[0]) == pytest.approx((0.8, gain))
    assert report.power_given_up_db[0] == pytest.approx(20 * np.log10(given_up), abs=0.01)
    condition = np.linalg.cond(matrix / np.linalg.norm(matrix, axis=0))
    assert report.condition_number[0] == pytest.approx(condition, rel=1e-4)


def test_every_one_of_128_different_amplifiers_improves(fast_backend):
    array = channel.AmplifierArray(RAPP, antennas=128, spread=0.1, seed=1)
    x, fresh = ofdm(32768, antennas=128), ofdm(4096, seed=2, antennas=128, peak=0.9)
    model = dpd.fit_predistorter(x, array(x), MP16, backend=fast_backend)
    assert (aclr_db(array(run(model, fresh))) < aclr_db(array(fresh)) - 20).all()


@pytest.mark.parametrize(("unit", "gain"), [(1e-5, 1e3), (3e4, -0.01j), (7, 20)])
def test_the_target_gain_holds_at_any_amplitude(backend, unit, gain):
    def amplifier(signal):
        return gain * unit * RAPP(signal / unit)

    x = unit * ofdm()
    for target in None, 0.5 * abs(gain):
        model = dpd.fit_predistorter(x, amplifier(x), MP16, target_gain=target, backend=backend)
        wanted = (target or model.report.target_gain[0]) * x
        assert dpd.nmse_db(wanted, amplifier(model(x, backend=backend)), trim=8) < -45


@pytest.mark.parametrize("basis", [MP16, None])
def test_noise_in_the_capture_averages_out(basis):
    x = ofdm(16384)
    model = dpd.fit_predistorter(x, RAPP(x) + noise(len(x), level=0.004), basis)
    assert aclr_db(RAPP(run(model, x))) < -58


def test_every_back_end_chooses_and_fits_alike(cupy):
    x = ofdm(1500, antennas=2)
    y = RAPP(x) + noise(*x.shape, level=1e-3)
    expected = dpd.fit_predistorter(x, y, backend="cpu")
    for given, backend in ((x, y), "cuda"), ((cupy.asarray(x), cupy.asarray(y)), "cuda"):
        model = dpd.fit_predistorter(*given, backend=backend)
        assert model.basis == expected.basis
        np.testing.assert_allclose(model.coefficients, expected.coefficients, atol=1e-6)


def test_the_choice_finds_the_terms_that_made_the_data():
    truth, x = near_unity(dpd.memory_polynomial(order=5, taps=3), 6), noise(6, 2000, level=0.4)
    y = by_definition(truth, x) + noise(*x.shape, seed=3, level=1e-3)
    assert set(dpd.fit_amplifier(x, y).basis.terms) == set(truth.basis.terms)


def test_the_choice_finds_imbalance_and_leakage():
    x = ofdm(3000)
    y = RAPP(x + 0.03 * x.conj() + 0.01) + noise(len(x), level=1e-3)
    assert {"conj(x[n])", "1"} <= set(map(str, dpd.fit_amplifier(x, y).basis.terms))


@pytest.mark.parametrize(("samples", "gain_db"), [(200, 5), (1000, 15), (4000, 25)])
@pytest.mark.parametrize(
    "amplifier", [RAPP, channel.SalehAmplifier(gain=30)], ids=["rapp", "saleh"]
)
def test_short_captures_of_other_amplifiers(amplifier, samples, gain_db):
    x, fresh = ofdm(samples), ofdm(seed=2, peak=0.9)
    model = dpd.fit_predistorter(x, amplifier(x))
    assert aclr_db(amplifier(run(model, fresh))) < aclr_db(amplifier(fresh)) - gain_db


def test_int16_captures_have_full_scale_one(backend):
    x = ofdm(peak=0.9)
    whole = [
        np.rint(v.view(np.float32).reshape(-1, 2) * 32768).astype(np.int16) for v in (x, RAPP(x))
    ]
    model = dpd.fit_amplifier(*whole, MP16, backend=backend)
    assert dpd.nmse_db(RAPP(x), run(model, x)) < -50


def test_memory_does_not_grow_with_the_capture():
    def peak_bytes(repeats):
        x, y = (np.tile(v, repeats) for v in (ofdm(), RAPP(ofdm())))
        tracemalloc.start()
        dpd.fit_predistorter(x, y, MP16, backend="cpu")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(320) < 1.1 * peak_bytes(64)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: np.roll(y, 137), "unaligned.*dpd.align"),
        (lambda y: np.roll(y, -2), "unaligned.*two or more samples"),
        (lambda y: y * np.exp(0.01j * np.arange(y.shape[1])), "unaligned"),
        (lambda y: y[:, 1:], "same antennas and length.*dpd.align"),
        (lambda y: y * [[1], [0]], "captured must carry a signal, but antenna 1 is silent"),
        (lambda y: np.where(np.arange(y.shape[1]) == 0, np.nan, y), "captured must be finite"),
        (lambda y: np.where(np.arange(y.shape[1]) == 99, np.inf, y), "captured must be finite"),
    ],
)
def test_a_bad_capture_is_named(backend, fit, spoil, message):
    x = ofdm(2000, antennas=2)
    with pytest.raises(InputError, match=message):
        fit(x, spoil(RAPP(x)), MP16, backend=backend)


@pytest.mark.parametrize(
    ("samples", "settings", "message"),
    [
        (20, {"basis": MP16}, "at least 32 samples"),
        (100, {}, "at least 128 samples for basis=None"),
        (200, {"basis": GMP124}, "at least 271 samples for a basis of 124"),
        (200, {"basis": 7}, "basis must be a Basis"),
        (200, {"ridge": 0}, "ridge must be"),
        (200, {"target_gain": -1}, "target_gain must be"),
    ],
)
def test_bad_settings_are_named(samples, settings, message):
    with pytest.raises(InputError, match=message):
        dpd.fit_predistorter(ofdm(samples), RAPP(ofdm(samples)), **settings)


@pytest.mark.parametrize(("allowed", "threads"), [(2, 1), (1, 2)])
def test_threads_lowers_those_of_blas_for_the_fit_alone(allowed, threads):
    def blas_threads():
        return {pool["num_threads"] for pool in blas.info() if "numpy" in pool["filepath"]}

    def watched(signal):
        assert blas_threads() == {1}
        return RAPP(signal)

    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    if not blas_threads():
        pytest.skip("NumPy brings no BLAS that threadpoolctl controls")
    with blas.limit(limits=allowed):
        dpd.learn_predistorter(watched, ofdm(), MP16, iterations=1, backend="cpu", threads=threads)
        assert blas_threads() == {allowed}


@pytest.mark.parametrize("samples", [999, 8192])
@pytest.mark.parametrize(
    "use", [dpd.fit_predistorter, dpd.align, lambda x, _: run(random_model(MP16, 1), x)]
)
def test_samples_down_a_column_get_advice(use, samples):
    x = ofdm(samples)[:, None]
    for given, advice in (x, "pass the transpose"), (x.view(np.float32), "columns are I and Q"):
        with pytest.raises(InputError, match=advice):
            use(given, given)


def test_an_amplifier_model_takes_one_sample_of_delay():
    model = dpd.fit_amplifier(ofdm(), delayed(ofdm(), 1), MP16, backend="cpu")
    np.testing.assert_allclose(model.coefficients[0], np.eye(16)[1], atol=1e-5)


def test_the_closed_loop_beats_one_pass(backend):
    amplifier, x, drives = channel.RappAmplifier(saturation=0.7), ofdm(antennas=2), []

    def watched(signal):
        drives.append(signal)
        return amplifier(signal)

    model = dpd.learn_predistorter(watched, x, GMP124, iterations=4, backend=backend)
    once = dpd.fit_predistorter(x, amplifier(x), GMP124, backend=backend)
    assert (aclr_db(amplifier(run(model, x))) < aclr_db(amplifier(run(once, x))) - 2).all()
    assert [(d.shape, d.dtype) for d in drives] == [(x.shape, x.dtype)] * 4
    assert abs(np.array(drives)).max() <= 1 + 1e-6


def test_the_closed_loop_aligns_what_a_bench_returns():
    delays = iter([211.3, 40.8, -90.1, 17.5])

    def bench(signal):
        spectrum = np.fft.fft(RAPP(signal), 3 * len(signal))
        turn = np.exp(-2j * np.pi * np.fft.fftfreq(len(spectrum)) * next(delays))
        return 0.02j * np.fft.ifft(spectrum * turn)[: len(signal) + 100]

    model = dpd.learn_predistorter(bench, ofdm(), MP16, iterations=4)
    assert aclr_db(RAPP(run(model, ofdm()))) < -60


@pytest.mark.parametrize(
    "path",
    [
        lambda y, n: np.roll(y, 1),
        lambda y, n: np.fft.ifft(np.fft.fft(y) * np.exp(-2.8j * np.fft.fftfreq(len(y)))),
        lambda y, n: y * np.exp(2j * n),
        lambda y, n: y * np.exp(1e-4j * np.arange(len(y))),
    ],
    ids=["one sample late", "a fraction late", "a new phase each time", "a small frequency offset"],
)
def test_the_closed_loop_does_not_learn_a_bench_that_is_nearly_in_step(path):
    count = itertools.count()
    model = dpd.learn_predistorter(lambda v: path(RAPP(v), next(count)), ofdm(), MP16, iterations=4)
    assert aclr_db(RAPP(run(model, ofdm()))) < -65


def test_the_closed_loop_takes_its_gain_from_what_the_capture_covers():
    x = np.roll(ofdm(), -20 - abs(ofdm()).argmax())  # Its peak is in the part that is cut off.
    model = dpd.learn_predistorter(lambda v: RAPP(v)[:-200], x, MP16, iterations=2)
    expected = abs(RAPP(x)[:-200]).max() / abs(x[:-200]).max()
    assert model.report.target_gain[0] == pytest.approx(expected, rel=0.01)


def test_the_closed_loop_takes_back_a_step_after_a_disturbed_capture():
    levels = iter([0, 0, 0, 0.05])
    model = dpd.learn_predistorter(
        lambda v: RAPP(v) + noise(len(v), level=next(levels)), ofdm(), MP16, iterations=4
    )
    assert aclr_db(RAPP(run(model, ofdm()))) < -60


def test_the_closed_loop_on_gpu_arrays(cupy):
    model = dpd.learn_predistorter(RAPP, cupy.asarray(ofdm()), MP16, iterations=3, backend="cuda")
    expected = dpd.learn_predistorter(RAPP, ofdm(), MP16, iterations=3, backend="cpu")
    np.testing.assert_allclose(model.coefficients, expected.coefficients, atol=1e-4)


def test_the_closed_loop_refuses_what_it_cannot_use():
    with pytest.raises(InputError, match="amplifier must be a function"):
        dpd.learn_predistorter(ofdm(), ofdm())
    with pytest.raises(InputError, match="signal must be finite"):
        dpd.learn_predistorter(pytest.fail, np.full(999, np.nan))
    with pytest.raises(InputError, match="target_gain must be"):
        dpd.learn_predistorter(pytest.fail, ofdm(), target_gain=0)
    with pytest.raises(InputError, match="neighbours must have 1 lists"):
        dpd.learn_predistorter(pytest.fail, ofdm(), dpd.crossover(MP16, [[1], [0]]))
    with pytest.raises(InputError, match=r"amplifier's capture .* silent"):
        dpd.learn_predistorter(np.zeros_like, ofdm())
