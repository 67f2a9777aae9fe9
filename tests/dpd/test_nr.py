"""NR test signals, and their ACLR and EVM against values that are known."""

import functools
import itertools

import numpy as np
import pytest
from scipy import signal

from dpd_support import noise, ofdm
from warpband import InputError, channel, dpd, modem

BAND = {"bandwidth_hz": 10e6, "spacing_hz": 30e3, "sample_rate_hz": 61.44e6}
RATE = BAND["sample_rate_hz"]
# The minimum guard bands of TS 38.104 5.3.3 in kHz, which follow from N_RB but are stated apart.
# fmt: off
GUARDS = {
    ("FR1", 15): {3: 142.5, 5: 242.5, 7: 342.5, 10: 312.5, 15: 382.5, 20: 452.5, 25: 522.5,
                  30: 592.5, 35: 572.5, 40: 552.5, 45: 712.5, 50: 692.5},
    ("FR1", 30): {5: 505, 10: 665, 15: 645, 20: 805, 25: 785, 30: 945, 35: 925,
                  40: 905, 45: 1065, 50: 1045, 60: 825, 70: 965, 80: 925, 90: 885,
                  100: 845},
    ("FR1", 60): {10: 1010, 15: 990, 20: 1330, 25: 1310, 30: 1290, 35: 1630, 40: 1610,
                  45: 1590, 50: 1570, 60: 1530, 70: 1490, 80: 1450, 90: 1410, 100: 1370},
    ("FR2-1", 60): {50: 1210, 100: 2450, 200: 4930},
    ("FR2-1", 120): {50: 1900, 100: 2420, 200: 4900, 400: 9860},
    ("FR2-2", 120): {100: 2420, 400: 9860},
    ("FR2-2", 480): {400: 9680, 800: 42640, 1600: 85520},
    ("FR2-2", 960): {400: 9440, 800: 42400, 1600: 85280, 2000: 147040},
}
# fmt: on


@functools.cache
def wave_of(**settings):
    return dpd.nr_waveform(**BAND | settings)


def with_evm(x, wave, percent):
    """White noise, of which so much falls on the subcarriers."""
    share = wave.band.carriers * wave.band.occupied_hz / wave.sample_rate_hz
    level = percent / 100 * np.sqrt(np.mean(abs(wave.samples) ** 2) / share / 2)
    return x + noise(*x.shape, level=level)


def through_a_receiver(x, offset_hz=0, rate=RATE):
    x = np.fft.ifft(np.fft.fft(x) * np.exp(-2j * np.pi * np.fft.fftfreq(x.shape[-1]) * 0.37))
    x = signal.lfilter([1, 0.3j, 0, -0.2, 0, 0, 0.1], 1, x)
    return 0.03j * x * np.exp(2j * np.pi * offset_hz / rate * np.arange(x.shape[-1]))


@pytest.mark.parametrize(("name", "kilohertz"), GUARDS)
def test_every_carrier_has_its_guard_band_and_is_clean(name, kilohertz):
    for megahertz, guard in GUARDS[name, kilohertz].items():
        band = {"bandwidth_hz": megahertz * 1e6, "spacing_hz": kilohertz * 1e3}
        band |= {"frequency_range": name, "sample_rate_hz": megahertz * 3.072e6}
        wave = dpd.nr_waveform(slots=1, bits_per_symbol=10, **band)
        width = (wave.grid.shape[1] + 1) * kilohertz
        assert (megahertz * 1000 - width) / 2 == pytest.approx(guard, abs=0.01)
        assert dpd.nr_aclr(np.roll(wave.samples, len(wave.samples) // 2), **band).worse_db < -100
        assert dpd.nr_evm(wave.samples, wave).percent < 0.06


@pytest.mark.parametrize(("mu", "bits"), [(0, 2), (1, 6), (2, 10)])
def test_a_plain_demodulator_of_ts_38_211_finds_the_grid(mu, bits):
    wave = wave_of(spacing_hz=15e3 * 2**mu, bits_per_symbol=bits, slots=3)
    size, start, found = 4096 >> mu, 0, []
    for number in range(42):
        start += size * 144 // 2048 + 32 * (number % (7 << mu) == 0) + size
        early = size // 32
        spectrum = np.fft.fft(np.roll(wave.samples[start - size - early : start - early], -early))
        found.append(spectrum[np.arange(wave.grid.shape[1]) - wave.grid.shape[1] // 2])
    assert start == len(wave.samples)
    assert dpd.nmse_db(wave.grid.ravel(), np.ravel(found), remove_gain=True) < -60
    words = np.ravel(list(itertools.product((0, 1), repeat=bits)))
    assert set(wave.grid.ravel()) <= set(
        modem.modulate(words, bits_per_symbol=bits, backend="reference")
    )


def test_carriers_lie_side_by_side_each_with_its_own_symbols():
    wave = wave_of(bandwidth_hz=30e6, carriers=3, sample_rate_hz=125e6, antennas=2, peak=0.5)
    assert (wave.samples.shape, wave.grid.shape) == ((2, 125_000), (2, 28, 3 * 288))
    np.testing.assert_allclose(abs(wave.samples).max(axis=1), 0.5, rtol=1e-6)
    hertz = np.fft.fftfreq(125_000, 1 / 125e6)
    spoilt = np.fft.ifft(np.fft.fft(with_evm(0 * wave.samples, wave, 5)) * (hertz > 5e6))
    percent = dpd.nr_evm(wave.samples + spoilt, wave).carrier_percent
    np.testing.assert_allclose(percent, [[0, 0, 5]] * 2, atol=0.15)


CAPTURES = {
    "whole": lambda x: x,
    "late": lambda x: np.pad(x, (20_001, 999)),
    "a little late": lambda x: np.pad(x, (137, 0)),
    "cut short": lambda x: x[12_345:27_000],
    "looped": lambda x: np.tile(x, 3)[20_000:-7000],
    "switched on and off": lambda x: np.pad(x[12_000:50_000], (1500, 6000)),
}


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize("offset_hz", [0, -40e3])
def test_noise_of_known_power_gives_its_aclr(capture, offset_hz):
    x = wave_of().samples
    hertz = np.fft.fftfreq(len(x), 1 / RATE)
    wanted = {-10e6: -45, 10e6: -62, -20e6: -50, 20e6: -70}
    density = sum(10 ** (db / 10) * (abs(hertz - at) < 5e6) for at, db in wanted.items())
    # The adjacent filter is that of 52 resource blocks at 15 kHz.
    density *= np.mean(abs(x) ** 2) * RATE / 9.36e6 * len(x)
    leak = np.fft.ifft(np.sqrt(density) * np.exp(1j * np.angle(noise(len(x)))))
    y = channel.frequency_offset(
        CAPTURES[capture](x + leak), offset_hz=offset_hz, sample_rate_hz=RATE
    )
    found = dpd.nr_aclr(y, **BAND)
    sides = found.lower_db, found.upper_db, found.second_lower_db, found.second_upper_db
    np.testing.assert_allclose(sides, list(wanted.values()), atol=0.2 + 0.1 * ("cut" in capture))
    assert found.worse_db == found.lower_db


def test_each_side_is_held_against_the_carrier_beside_it():
    band = BAND | {"bandwidth_hz": 20e6, "carriers": 2, "sample_rate_hz": 46.08e6}
    wave = dpd.nr_waveform(**band)
    gains = np.where(np.fft.fftfreq(len(wave.samples)) > 0, 0.5, 1)
    y = with_evm(np.fft.ifft(np.fft.fft(wave.samples) * gains), wave, 1)
    found = dpd.nr_aclr(np.stack([y, 9 * y]), **band)
    np.testing.assert_allclose(found.lower_db, -40 + 10 * np.log10(9.36 / 8.64), atol=0.2)
    np.testing.assert_allclose(found.upper_db - found.lower_db, 6.02, atol=0.2)
    assert (found.second_lower_db, found.second_upper_db) == (None, None)


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize(("percent", "offset_hz"), [(0.3, 777), (3, -333e3), (17, 12_345)])
def test_noise_of_known_power_gives_its_evm(capture, percent, offset_hz):
    wave = wave_of(bits_per_symbol=8)
    y = through_a_receiver(with_evm(CAPTURES[capture](wave.samples), wave, percent), offset_hz)
    found = dpd.nr_evm(y, wave)
    assert found.percent == pytest.approx(percent, rel=0.05)
    assert found.frequency_offset_hz == pytest.approx(offset_hz, abs=30)


def test_the_synchronisation_says_what_it_found():
    wave = wave_of()
    y = with_evm(np.pad(signal.resample(wave.samples, 61_442), (40_000, 5)), wave, 1)
    y[:5000] = wave.samples[::-1][:5000]  # Stale data.
    found = dpd.nr_evm(y, wave)
    assert (found.symbols, round(found.delay_samples, 1)) == (28, 40_000)
    assert found.clock_offset_ppm == pytest.approx(2e6 / 61_440, abs=0.5)
    assert found.percent == pytest.approx(1, rel=0.05)
    assert dpd.nmse_db(wave.grid.ravel(), found.constellation) == pytest.approx(-40, abs=0.5)


def test_noise_in_a_few_oversampled_symbols_is_not_taken_for_lost_samples():
    wave = wave_of(bandwidth_hz=5e6, slots=1, sample_rate_hz=122.88e6)
    y = with_evm(np.tile(wave.samples[:18_000], (30, 1)), wave, 15)
    assert dpd.nr_evm(y, wave).percent.mean() == pytest.approx(15, rel=0.05)


def test_noise_on_a_narrow_carrier_is_not_taken_for_lost_samples():
    wave = wave_of(bandwidth_hz=5e6, sample_rate_hz=30.72e6)
    echoes = [1, 0.1 + 0.3j, -0.5 - 0.3j, 0.3 - 0.3j, 0.2 - 0.1j, -0.2, 0.1 + 0.1j, -0.7 - 0.1j]
    y = signal.lfilter(echoes, 1, with_evm(np.tile(wave.samples, (50, 1)), wave, 15))
    assert dpd.nr_evm(y, wave).percent.mean() == pytest.approx(15, rel=0.05)


def with_echoes(x, wave, echoes):
    """Each has a gain, and a delay in cyclic prefixes."""
    cycles = np.fft.fftfreq(len(x), wave.band.spacing_hz / wave.sample_rate_hz) * 144 / 2048
    response = 1 + sum(
        gain * np.exp(-2j * np.pi * cycles * delay) for delay, gain in echoes.items()
    )
    return np.fft.ifft(np.fft.fft(x) * response)


@pytest.mark.parametrize(
    ("megahertz", "kilohertz"), [(3, 15), (5, 30), (10, 60), (15, 15), (100, 60), (400, 960)]
)
@pytest.mark.parametrize(
    "echoes", [{0.03: 0.5j, 0.1: -0.3}, {0.07: 0.3, 0.2: 0.5j}, {-0.05: 0.4, 0.16: 0.3 - 0.3j}]
)
def test_strong_echoes_within_a_fifth_of_the_prefix_add_no_evm(megahertz, kilohertz, echoes):
    band = {"bandwidth_hz": megahertz * 1e6, "spacing_hz": kilohertz * 1e3}
    wave = wave_of(sample_rate_hz=megahertz * 1.536e6, **band)
    y = with_echoes(with_evm(wave.samples, wave, 0.3), wave, echoes)
    assert dpd.nr_evm(y, wave).percent == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("side", [-1, 1])
def test_the_window_lies_between_the_first_and_the_last_echo(side):
    """Its margins are 0.31 of the prefix each, so one alone is too short for the first echo."""
    wave = wave_of()
    inside, beyond = (with_echoes(wave.samples, wave, {side * k: 0.3}) for k in (0.38, 0.8))
    assert dpd.nr_evm(inside, wave).percent < 0.1
    assert dpd.nr_evm(beyond, wave).percent > 2


def test_the_equaliser_raises_the_receivers_noise_in_a_notch():
    """With one echo of gain g, the mean of 1 / |response|^2 is 1 / (1 - g^2)."""
    wave = wave_of()
    y = with_evm(with_echoes(wave.samples, wave, {3 / 20.25: 0.9}), wave, 1)  # Three notches.
    assert dpd.nr_evm(y, wave).percent == pytest.approx(1 / np.sqrt(1 - 0.9**2), rel=0.05)


def test_only_fr2_forgives_the_common_phase_of_a_symbol():
    percent = {}
    for name in ("FR1", "FR2"):
        wave = wave_of(bandwidth_hz=50e6, spacing_hz=60e3, frequency_range=name)
        turns = np.where(np.arange(len(wave.samples)) // 1097 % 2, 0.03, -0.03)
        percent[name] = dpd.nr_evm(wave.samples * np.exp(1j * turns), wave).percent
    assert percent == pytest.approx({"FR1": 3, "FR2": 0}, abs=0.4)


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({"bits_per_symbol": 2, "seed": 10**9}, None),
        ({"bits_per_symbol": 10, "papr_db": 6, "seed": 77}, None),
        ({"bits_per_symbol": 8, "papr_db": 6, "spacing_hz": 15e3, "antennas": 2}, 50_000),
        ({"bandwidth_hz": 20e6, "carriers": 2, "spacing_hz": 60e3, "sample_rate_hz": 50e6}, None),
        ({"bandwidth_hz": 20e6, "carriers": 2}, 30_001),
        (
            {
                "bandwidth_hz": 50e6,
                "spacing_hz": 60e3,
                "frequency_range": "FR2",
                "sample_rate_hz": 2e8,
            },
            None,
        ),
    ],
)
def test_the_samples_alone_give_the_evm_of_the_ideal_symbols(settings, length):
    wave = wave_of(**settings)
    sent = wave.samples[..., :length]
    own = dpd.nr_evm(sent, wave).percent
    y = through_a_receiver(with_evm(np.tile(sent, 2)[..., 3000:], wave, 2), 900)
    band = {"bandwidth_hz": settings.get("bandwidth_hz", 10e6), "carriers": wave.band.carriers}
    result = dpd.measure_capture(sent, y, sample_rate_hz=wave.sample_rate_hz, **band)
    assert (result.band, result.bits_per_symbol) == (wave.band, wave.bits_per_symbol)
    np.testing.assert_allclose(result.evm.percent, np.hypot(own, 2), rtol=0.05)


def test_each_limit_decides_the_verdict():
    wave = wave_of(bits_per_symbol=8)
    x = wave.samples
    second = 0.01 * x * np.exp(2j * np.pi * 20e6 / RATE * np.arange(len(x)))
    in_band = 0.04 * wave_of(seed=1).samples * x.std() / wave_of(seed=1).samples.std()
    captures = np.stack([x, x + second, x + in_band])
    result = dpd.measure_capture(x, captures, **BAND)
    assert result.aclr_passed.tolist() == [True, False, True]
    assert result.evm_passed.tolist() == [True, True, False]
    assert not result.passed
    assert dpd.measure_capture(x, captures, aclr_limit_db=-38, evm_limit_percent=5, **BAND).passed


def test_a_capture_at_another_rate_and_far_off_frequency():
    wave = wave_of()
    y = signal.resample(with_evm(wave.samples, wave, 0.4), 50_000)
    y = channel.frequency_offset(y, offset_hz=1.5e6, sample_rate_hz=50e6)
    result = dpd.measure_capture(wave.samples, y, captured_rate_hz=50e6, **BAND)
    assert result.aclr.worse_db == pytest.approx(20 * np.log10(0.004) + 0.35, abs=0.2)
    assert result.evm.percent == pytest.approx(0.4, rel=0.05)


def test_other_signals_get_the_figures_that_they_allow():
    x = ofdm(16384)
    y = np.pad(channel.RappAmplifier()(x), (999, 0))
    result = dpd.measure_capture(x, y, sample_rate_hz=491.52e6, bandwidth_hz=100e6)
    assert (result.evm, result.passed) == (None, False)
    wide = {"sample_rate_hz": 983.04e6, "bandwidth_hz": 200e6}
    with pytest.raises(InputError, match="an FR2 carrier or several of FR1"):
        dpd.measure_capture(x, y, **wide)
    assert dpd.measure_capture(x, y, frequency_range="FR2", **wide).passed
    assert not dpd.measure_capture(x, y, carriers=2, **wide).passed

    mixed = wave_of(slots=1).samples + wave_of(slots=1, seed=2000).samples
    mixed = np.pad(mixed, (0, len(mixed)))  # The second slot is empty, as in TDD.
    y = with_evm(mixed, wave_of(slots=1), 2)
    with pytest.raises(InputError, match=r"not those of one QAM.*evm_limit_percent="):
        dpd.measure_capture(mixed, y, **BAND)
    result = dpd.measure_capture(mixed, y, evm_limit_percent=8, **BAND)
    assert result.evm.percent == pytest.approx(2 / np.sqrt(2), rel=0.05)


def test_a_contradicted_bandwidth_is_refused_unless_it_is_meant():
    x = wave_of().samples
    for megahertz in (5, 20):
        band = BAND | {"bandwidth_hz": megahertz * 1e6}
        with pytest.raises(InputError, match=rf"is {megahertz} MHz, .* about 8\.\d+ MHz"):
            dpd.nr_aclr(x, **band)
    assert dpd.nr_aclr(x, check_bandwidth=False, **band).worse_db < -100
    tones = np.exp(2j * np.pi * np.outer(np.arange(9999), [1e6, 11e6]) / RATE) @ [1, 0.01]
    assert dpd.nr_aclr(tones, **BAND).upper_db == pytest.approx(-40, abs=0.01)


def gap(x):
    return x * (abs(np.arange(len(x)) - 30_000) > 3000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: wave_of(bandwidth_hz=18e6), r"NR channel \(3, 5, .* got 1 x 18 MHz"),
        (lambda x: wave_of(spacing_hz=120e3), "15e3 or 30e3 or 60e3 in a 10 MHz"),
        (lambda x: wave_of(frequency_range="FR2"), r"FR2 channel \(50,"),
        (lambda x: wave_of(sample_rate_hz=61.44), "sample_rate_hz must be"),
        (lambda x: wave_of(slots=1280), "slots must give at most"),
        (lambda x: dpd.nr_aclr(x, **BAND | {"sample_rate_hz": 2e7}), "at least 29.36e6"),
        (lambda x: dpd.nr_aclr(x[:99], **BAND), "at least 369 samples"),
        (lambda x: dpd.nr_evm(x[:8000], wave_of()), "4 whole OFDM symbols"),
        (lambda x: dpd.nr_evm(x.conj(), wave_of()), "0 of its .* swapped"),
        (lambda x: dpd.nr_evm(x, wave_of(seed=1)), "0 of its"),
        (
            lambda x: dpd.nr_evm(np.delete(x, 30_720), wave_of()),
            "lost or repeated near sample (28|30)",
        ),
        (lambda x: dpd.nr_evm([x, gap(x)], wave_of()), "antenna 1: .* without a break"),
        (lambda x: dpd.nr_evm([x] * 3, wave_of(antennas=2)), "the 2 antennas of the signal"),
        (lambda x: dpd.measure_capture(x - x * abs(x) ** 2 / 9, x, **BAND), "sent leaks more"),
        (lambda x: dpd.measure_capture(x, x, **BAND | {"spacing_hz": 15e3}), "is 10 MHz at 30 kHz"),
        (lambda x: dpd.measure_capture(x, x, carriers=2, **BAND), "contradicts carriers="),
        (lambda x: dpd.measure_capture(x, x, bandwidth_hz=10e6), "state no rate"),
        (lambda x: dpd.measure_capture(x, x, aclr_limit_db=45, **BAND), "-200 to 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call(wave_of().samples)
