"""Captures as benches give them: each is fitted rightly, or refused with its cause."""

import numpy as np
import pytest

from dpd_support import BAND, MP16, measured, noise, ofdm
from warpband import InputError, channel, dpd
from warpband.dpd._fitting import cuda

pytestmark = pytest.mark.filterwarnings("error")

RAPP = channel.RappAmplifier()
SENT, FRESH = ofdm(12000, seed=4), ofdm(seed=5)
CLEAN = RAPP(SENT) + noise(len(SENT), level=2e-4)
TIME = np.arange(len(SENT))


def run(model, signal=FRESH):
    return model(signal, backend="reference")


def aclr_db(signal):
    return dpd.aclr(signal, **BAND).worse_db


def fitted(captured, basis=MP16, **settings):
    pair = dpd.align(SENT, captured)
    return dpd.fit_predistorter(pair.sent, pair.captured, basis, **settings)


def changed(where, value, captured=CLEAN):
    captured = captured.copy()
    captured[where] = value
    return captured


def filtered(signal, response):
    return np.fft.ifft(np.fft.fft(signal) * response(np.fft.fftfreq(len(signal))))


def late(signal, delay):
    return filtered(signal, lambda f: np.exp(-2j * np.pi * f * delay))


def clipped(share):
    rail = share * abs(CLEAN.view("f4")).max()
    return CLEAN.view("f4").clip(-rail, rail).view("c8")


PEAK = abs(SENT).argmax()
FAULTS = {
    "none": (CLEAN, 1),
    "a glitch": (changed(5000, 1), 0.98),
    "a huge glitch between two samples": (changed(700, 1e3, late(CLEAN, 20.5)), 0.97),
    "a glitch on the peak": (changed(PEAK, 1.2 * CLEAN[PEAK]), 0.98),
    "a glitch at the end": (changed(-1, 1), 0.99),
    "twenty glitches": (changed(np.s_[300::600], -1), 0.68),
    "a dropout": (changed(np.s_[3000:6000], 0), 0.73),
    "interference": (CLEAN + (abs(TIME - 9000) < 600) * noise(len(SENT), seed=2, level=0.03), 0.88),
    "200 lost": (np.delete(CLEAN, np.s_[9000:9200]), 0.75),
    "one lost": (np.delete(CLEAN, 7200), 0.59),
    "two gaps": (np.delete(CLEAN, np.r_[3000:3100, 8000:8033]), 0.41),
    "a stale start": (changed(np.s_[:7200], RAPP(ofdm(7200, seed=9))), 0.39),
    "a step of the receiver's gain": (CLEAN * np.where(TIME > 5000, 2 * np.exp(0.3j), 1), 0.97),
    "a step of the drive": (RAPP(SENT * np.where(TIME > 7200, 0.85, 1)), 0.6),
    "a ramp of gain and phase": (CLEAN * (1 + (0.1 + 0.2j) * (TIME / len(TIME)) ** 2), 1),
    "another clock": (dpd.resample(CLEAN, from_rate_hz=1, to_rate_hz=1 + 5e-5), 1),
    "the receiver's DC": (CLEAN + 0.03, 1),
    "that and a frequency offset": (CLEAN * np.exp(1e-3j * TIME) + 0.03, 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_sound_part_gives_the_predistorter(fault):
    captured, share = FAULTS[fault]
    model = fitted(captured, backend="cpu")
    output = RAPP(run(model))
    assert aclr_db(output) < -60
    assert dpd.evm_db(FRESH, output, **BAND) < -35
    assert model.report.sound_fraction[0] == pytest.approx(share, abs=0.025 * (share < 1) + 1e-9)


@pytest.mark.kernels
def test_each_antenna_has_its_own_sound_part(backend):
    x = ofdm(1024, antennas=2)
    y = RAPP(x) + noise(*x.shape, level=2e-4) + [[0], [0.03]]
    y[0, 300] = 1
    y[1, 700:] *= 1.2
    model = dpd.fit_predistorter(x, y, MP16, backend=backend)
    assert model.report.sound_fraction[0] == 29 / 32
    assert (aclr_db(RAPP(run(model, x))) < -50).all()


@pytest.mark.kernels
def test_a_large_array_is_checked_and_solved_on_the_gpu_as_on_the_host(cupy, monkeypatch):
    monkeypatch.setattr(cuda, "_LEAST_BLOCKS", 1)
    monkeypatch.setattr(cuda, "_LEAST_BATCH", 1)
    x = ofdm(2048, antennas=3)
    y = RAPP(x) + noise(*x.shape, level=2e-4) + [[0], [0.03], [0]]
    y[0, 300] = 1
    y[1, 1400:] *= 1.2
    found, expected = (dpd.fit_predistorter(x, y, MP16, backend=b) for b in ("cuda", "reference"))
    np.testing.assert_array_equal(found.report.sound_fraction, expected.report.sound_fraction)
    np.testing.assert_allclose(found.coefficients, expected.coefficients, atol=1e-6)


@pytest.mark.parametrize("offset", [2e-6, -4e-5, 1e-3])
def test_the_clock_offset_is_found(offset):
    pair = dpd.align(SENT, dpd.resample(np.pad(SENT, 50), from_rate_hz=1, to_rate_hz=1 + offset))
    assert pair.clock_offset == pytest.approx(offset, rel=0.01)
    assert dpd.nmse_db(pair.sent, pair.captured, trim=30) < -45


@pytest.mark.parametrize(
    ("captured", "cause"),
    [
        (clipped(0.6), "is clipped.*full scale"),
        (clipped(0.8), "is clipped.*full scale"),
        (late(clipped(0.6), 0.3) * np.exp(0.5j), "clipped.*less gain"),
        (filtered(CLEAN, lambda f: abs(f) < 0.17), "too narrow"),
        (changed(np.s_[::150], 1), "only .* of it does"),
        (dpd.resample(CLEAN, from_rate_hz=491.52, to_rate_hz=500), "sample rates"),
        (SENT + 0.03 + noise(len(SENT), level=1e-3), "DC offset.*dc_offset='receiver'"),
    ],
)
def test_what_cannot_be_fitted_is_named(captured, cause):
    with pytest.raises(InputError, match=cause):
        fitted(captured)


@pytest.mark.parametrize(
    "captured", [late(CLEAN, 1), late(CLEAN, -0.5), FAULTS["another clock"][0][: len(SENT)]]
)
def test_a_lag_or_a_drift_needs_align(captured):
    with pytest.raises(InputError, match=r"dpd\.align"):
        dpd.fit_predistorter(SENT, captured, MP16)


@pytest.mark.parametrize("share", [0.5, 0.6, 0.7])
def test_clipping_is_named_without_align_too(share):
    with pytest.raises(InputError, match="clipped"):
        dpd.fit_predistorter(SENT, clipped(share), MP16)


def test_a_small_glitch_on_a_measured_peak_does_not_set_the_gain():
    x, y = measured()["x_test"], measured()["y_test"]
    spoilt = changed(abs(y).argmax(), 1.25 * y[abs(y).argmax()], y)
    gains = [dpd.fit_predistorter(x, each, MP16).report.target_gain[0] for each in (y, spoilt)]
    assert gains[1] == pytest.approx(gains[0], rel=0.03)


def test_the_transmitters_leakage_is_cancelled():
    def leaky(signal):
        return RAPP(signal + 0.02)

    with_dc = dpd.memory_polynomial(order=7, taps=4, dc=True)
    for settings in {"terms": 20, "basis": None}, {"dc_offset": "transmitter"}, {"basis": with_dc}:
        output = leaky(run(fitted(leaky(SENT), **settings)))
        assert abs(output.mean() - RAPP(run(fitted(CLEAN))).mean()) < 1e-3


@pytest.mark.parametrize("name", ["dpa_200mhz", "apa_200mhz", "apa_200mhz_b"])
def test_measured_amplifiers_are_sound_and_refused_only_when_swapped(name):
    x, y = measured(name)["x_test"], measured(name)["y_test"]
    assert dpd.fit_predistorter(x, y, MP16).report.sound_fraction[0] == 1
    with pytest.raises(InputError, match="swapped"):
        dpd.fit_predistorter(y, x, MP16)


def test_an_array_keeps_its_beam():
    array = channel.AmplifierArray(RAPP, antennas=4, spread=0.15, seed=2)
    x = ofdm(4096) * np.array([[0.6], [1], [1j], [-0.6]])
    learnt = dpd.learn_predistorter(array, x, MP16, iterations=3)
    for model in dpd.fit_predistorter(x, array(x), MP16), learnt:
        after = array(run(model, x))
        moved = np.vecdot(x, after) / np.vecdot(x, array(x))
        np.testing.assert_allclose(moved / moved[0], 1, atol=0.005)
        assert (aclr_db(after) < -50).all()


def test_crossover_needs_more_than_one_beam():
    array = channel.AmplifierArray(RAPP, antennas=3, coupling_db=-25)
    basis = dpd.crossover(MP16, array.neighbours)
    beams = [np.exp(1j * step * np.arange(3))[:, None] * ofdm(2048) for step in (0, 2, 4, 1)]
    with pytest.raises(InputError, match="independent signals, or on more beams"):
        dpd.fit_predistorter(beams[0], array(beams[0]), basis)
    x = np.concatenate(beams[:3], axis=1)
    model = dpd.fit_predistorter(x, array(x), basis)
    assert (aclr_db(array(run(model, beams[3]))) < -48).all()


def test_a_fit_says_what_it_left_out_and_predicts_what_the_bench_shows():
    fit = dpd.fit_capture(SENT, FAULTS["a stale start"][0] + 0.03, MP16, **BAND)
    assert ["of the capture was fitted" in fit.notes[0], "DC offset" in fit.notes[1]] == [True] * 2
    bench = dpd.aclr(RAPP(run(fit.model, SENT)), **BAND)
    predicted = fit.figures["simulated_predistorted"]
    assert predicted["aclr_lower_db"] == pytest.approx(bench.lower_db, abs=3)
    assert fit.figures["measured"]["aclr_lower_db"] == pytest.approx(aclr_db(CLEAN), abs=1.5)


def test_no_figure_is_given_that_the_capture_cannot_support():
    x = ofdm(4096)
    drive = run(dpd.fit_predistorter(x, RAPP(x), MP16), x)
    second = dpd.fit_capture(drive, RAPP(drive), MP16, **BAND)
    assert ([*second.figures], "dpd learn" in second.notes[0]) == (["sent", "measured"], True)
    assert "already linear" in dpd.fit_capture(x, RAPP(drive), MP16, **BAND).notes[0]

    slow = dpd.resample(RAPP(x), from_rate_hz=491.52e6, to_rate_hz=280e6)
    narrow = dpd.fit_capture(x, slow, MP16, captured_rate_hz=280e6, **BAND)
    assert [*narrow.figures["measured"]] == ["nmse_db", "evm_db"]

    x = ofdm(1024, subcarriers=128)  # Its PA model would predict -53.5 dB, for a true -60.8.
    assert "disagree" in dpd.fit_capture(x, RAPP(x), MP16, **BAND).notes[0]
