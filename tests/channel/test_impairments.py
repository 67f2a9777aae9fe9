import numpy as np
import pytest
from scipy import special

import support
from warpband import InputError, channel


def test_noise_has_the_power_asked_for():
    signal = np.full(100_000, 3.0)
    noise = channel.awgn(signal, snr_db=10, seed=0) - signal
    assert np.mean(abs(noise) ** 2) == pytest.approx(0.9, rel=0.02)
    assert abs(np.mean(noise**2)) < 0.02


def test_llrs_are_calibrated():
    llr = channel.bpsk_llr(np.arange(200_000) % 2, ebn0_db=3, rate=0.5, seed=0)
    assert (llr[::2].mean(), llr[1::2].mean()) == pytest.approx((3.99, -3.99), rel=0.01)
    assert llr[::2].var() == pytest.approx(7.98, rel=0.02)


@pytest.mark.parametrize("late", [7, 30.25, -11.5])
def test_delay_moves_a_pulse(late):
    def pulse(centre):
        return np.exp(-(((np.arange(200) - centre) / 8) ** 2))

    np.testing.assert_allclose(
        channel.delay(pulse(80), delay_samples=late), pulse(80 + late), 0, 1e-6
    )


def test_a_positive_offset_raises_the_frequency():
    moved = channel.frequency_offset(np.ones(100), offset_hz=30, sample_rate_hz=1000)
    assert abs(np.fft.fft(moved)).argmax() == 3


def test_fading_has_its_profile_and_the_classical_spectrum():
    rows = support.table("prach/tables/tdlc300.csv")
    fading, times_s = channel.TDLC300_100, np.linspace(0, 0.02, 9)
    assert fading.delays_s == pytest.approx([1e-9 * int(row["delay_ns"]) for row in rows])
    powers = np.array([10 ** (float(row["power_db"]) / 10) for row in rows])
    gains = fading.gains(times_s, shape=(20_000,), seed=0)
    np.testing.assert_allclose(np.mean(abs(gains) ** 2, axis=(0, 1)), powers / powers.sum(), 0.03)
    correlation = np.mean(gains * gains[:, :1].conj(), axis=0).sum(axis=-1)
    np.testing.assert_allclose(correlation, special.j0(2 * np.pi * 100 * times_s), atol=0.015)


def test_fading_keeps_the_mean_power():
    received = channel.TDLC300_100.apply(np.ones(3000), sample_rate_hz=1e5, ports=100, seed=0)
    assert np.mean(abs(received) ** 2) == pytest.approx(1, rel=0.15)


def test_taps_must_match():
    with pytest.raises(InputError, match="same 1 to 256 taps"):
        channel.TappedDelayLine(delays_s=[0, 1e-6], powers_db=[0], doppler_hz=5)
