import numpy as np
import pytest

from warpband import InputError, prach, sim

B4 = prach.Config(format="B4", spacing_hz=30_000, root_index=0, zero_correlation_zone=0)
CELLS = [
    B4,
    prach.Config(format="A1", spacing_hz=15_000, root_index=5, zero_correlation_zone=13),
    prach.Config(format="1", root_index=22, zero_correlation_zone=9, preambles=range(8, 30)),
    prach.Config(format="3", root_index=384, zero_correlation_zone=4, restricted_set="A"),
]


def _occasion(config, *ues):
    return sim.prach_occasions(config, list(ues), ports=2, seed=1)[0]


def _peak(profile, index):
    row = profile.power_db[profile.preambles.index(index)]
    return profile.delay_s[row.argmax()], row.max()


@pytest.mark.parametrize("config", CELLS, ids=lambda config: config.format)
def test_the_peak_has_the_delay_and_power_that_were_sent(config):
    ue = sim.Ue(preamble=20, snr_db=6, delay_s=6.3 * config.sample_s)
    profile = prach.delay_profile(_occasion(config, ue), config)
    assert profile.preambles[profile.power_db.max(axis=1).argmax()] == 20
    delay_s, power_db = _peak(profile, 20)
    assert delay_s == pytest.approx(ue.delay_s, abs=config.sample_s / 8)
    assert power_db == pytest.approx(6, abs=0.4)
    longest_s = prach.Detector(config, ports=2, backend="reference").max_delay_s
    assert profile.delay_s[0] < 0 <= longest_s - profile.delay_s[-1] < config.sample_s / 8


def test_detections_uncover_a_weak_ue_beside_a_strong_one():
    strong = sim.Ue(preamble=7, snr_db=20, delay_s=2e-6)
    occasion = _occasion(B4, strong, sim.Ue(preamble=41, snr_db=-10, delay_s=5e-6))
    found = prach.Detector(B4, ports=2, backend="reference").detect(occasion).detections
    plain, cleaned = (prach.delay_profile(occasion, B4, detections=d) for d in ([], found))
    assert _peak(plain, 3)[1] > -3
    assert _peak(cleaned, 3)[1] < -22
    assert _peak(cleaned, 7)[1] == pytest.approx(20, abs=0.3)
    assert _peak(cleaned, 41) == (pytest.approx(5e-6, abs=5e-8), pytest.approx(-10, abs=1))


def test_pairs_lost_symbols_and_dead_ports_change_nothing():
    occasion = np.tile(prach.preamble(B4, 9) / 64, (3, 12, 1))
    expected = _peak(prach.delay_profile(occasion, B4), 9)
    occasion[0], occasion[1, 3:8] = 0, 0
    pairs = np.rint(32768 * occasion.view(np.float32)).astype(np.int16).reshape(3, 12, -1, 2)
    assert _peak(prach.delay_profile(pairs, B4), 9) == pytest.approx(expected, abs=1e-3)
    assert (prach.delay_profile(0 * occasion, B4).power_db == -300).all()


@pytest.mark.parametrize(
    ("occasion", "detections", "cause"),
    [
        (np.ones((1, 11, 139), complex), [], "11 symbols"),
        (np.ones((65, 12, 139), complex), [], "ports"),
        (np.full((1, 12, 139), np.nan, complex), [], "NaN"),
        (np.ones((1, 12, 139), complex), [7], "detections"),
    ],
)
def test_bad_input(occasion, detections, cause):
    with pytest.raises(InputError, match=cause):
        prach.delay_profile(occasion, B4, detections=detections)
