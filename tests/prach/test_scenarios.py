"""Each kind of difficulty on fresh draws, those that users of other detectors reported included."""

import dataclasses

import numpy as np
import pytest

from prach_support import LONG, SHORT, occasion, preambles, ue
from warpband import channel, prach, sim

DRAWS = 20
both = pytest.mark.parametrize("config", [LONG, SHORT], ids=["long", "short"])


def _draws(config, *ues, ports=2, count=DRAWS):
    return sim.prach_occasions(config, list(ues), ports=ports, count=count, seed=5)


def _wrong(backend, config, occasions, expected, **settings):
    """How many occasions do not give exactly the expected preambles."""
    detector = prach.Detector(config, ports=occasions.shape[1], backend=backend, **settings)
    wanted = np.isin(np.arange(64), expected)
    return (detector.detect_batch(occasions).detected != wanted).any(axis=1).sum()


@both
@pytest.mark.parametrize(("snr_db", "delay"), [(60, 0), (40, 0.5), (0, -0.4)])
def test_a_ue_at_the_edge_of_its_window_is_reported_once(backend, config, snr_db, delay):
    assert _wrong(backend, config, _draws(config, ue(config, 8, snr_db, delay)), [8]) == 0


@both
@pytest.mark.parametrize("weak", [9, 50])
def test_a_strong_ue_does_not_hide_a_weak_one(backend, config, weak):
    occasions = _draws(config, ue(config, 8, 27, 3.3), ue(config, weak, -7, 7.7))
    assert _wrong(backend, config, occasions, [8, weak]) == 0
    assert _wrong(backend, config, occasions, [8], dynamic_range_db=30) == 0


@both
def test_sixteen_ues(backend, config):
    rng = np.random.default_rng(3)
    indices = rng.permutation(64)[:16]
    ues = [ue(config, index, -4, rng.uniform(0, 12)) for index in indices]
    assert _wrong(backend, config, _draws(config, *ues, count=5), indices) == 0


@both
def test_a_preamble_that_is_not_searched_leaks_into_none_that_is(backend, config):
    subset = dataclasses.replace(config, preambles=[2, 4, 41])
    occasions = _draws(config, ue(config, 3, 30, 0.3), ue(config, 41, 0, 2))
    assert _wrong(backend, subset, occasions, [41]) == 0


@pytest.mark.parametrize("root", [22, 0, 41])
def test_a_strong_fading_ue_with_an_offset_makes_few_phantoms(fast_backend, root):
    config = prach.Config(format="0", root_index=root, zero_correlation_zone=1)
    strong = ue(config, 32, 20, 6.5, offset_hz=400, fading=channel.TDLC300_100)
    assert _wrong(fast_backend, config, _draws(config, strong, count=300), [32]) <= 6


@pytest.mark.parametrize(
    ("config", "offset_hz"),
    [
        (LONG, 550),
        (SHORT, 2500),
        (SHORT, 1000),
        (dataclasses.replace(LONG, format="2"), 400),
        (dataclasses.replace(LONG, restricted_set="A"), 625),
        (dataclasses.replace(LONG, restricted_set="A", format="1"), -1340),
        (dataclasses.replace(LONG, restricted_set="B"), 2334),
    ],
)
def test_large_frequency_offsets(backend, config, offset_hz):
    occasions = _draws(config, ue(config, 23, 0, 4.2, offset_hz=offset_hz), count=5)
    batch = prach.Detector(config, ports=2, backend=backend).detect_batch(occasions)
    np.testing.assert_array_equal(np.nonzero(batch.detected)[1], [23] * 5)
    np.testing.assert_allclose(batch.delay_s[:, 23] / config.sample_s, 4.2, atol=0.3)
    np.testing.assert_allclose(batch.power_db[:, 23], 0, atol=1)


@pytest.mark.parametrize(
    ("config", "offset_hz"),
    [(SHORT, 2500), (SHORT, 1000), (dataclasses.replace(LONG, format="2"), 312)],
)
def test_a_moving_ue_beside_a_stationary_one(backend, config, offset_hz):
    ues = ue(config, 8, 0, 2), ue(config, 50, -3, 5, offset_hz=offset_hz)
    assert _wrong(backend, config, _draws(config, *ues), [8, 50]) == 0


@both
@pytest.mark.parametrize("amplitude", [3, 6, 10, 30])
@pytest.mark.parametrize("strong", [False, True])
def test_uplink_data_on_part_of_the_band_hides_no_ue(backend, config, amplitude, strong):
    ues = [ue(config, 50, -8, 5)] + strong * [ue(config, 8, 15, 2)]
    occasions = _draws(config, *ues)
    part = occasions[..., config.length // 5 : config.length // 2]
    part += amplitude * 1j ** np.random.default_rng(1).integers(4, size=part.shape)
    assert _wrong(backend, config, occasions, [u.preamble for u in ues]) == 0


@both
@pytest.mark.parametrize("ports", [2, 8])
def test_uplink_data_gives_nothing_even_from_one_direction(backend, config, ports):
    rng = np.random.default_rng(1)
    noise = _draws(config, ports=ports)
    data = 1j ** rng.integers(4, size=noise[:, :1].shape)
    direction = np.exp(2j * np.pi * rng.random((DRAWS, ports, 1, 1)))
    assert _wrong(backend, config, 1e4 * (noise + 3 * data * direction), []) == 0


@both
@pytest.mark.parametrize(("snr_db", "tone"), [(None, 100), (-8, 300), (25, 80)])
def test_a_tone_makes_no_phantom_and_hides_no_ue(backend, config, snr_db, tone):
    ues = [] if snr_db is None else [ue(config, 8, snr_db, 3), ue(config, 50, -9, 5)]
    occasions = _draws(config, *ues)
    occasions[..., config.length // 2] += tone
    assert _wrong(backend, config, occasions, [u.preamble for u in ues]) == 0


@both
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scale_changes_only_the_powers(backend, config, scale):
    detector = prach.Detector(config, ports=2, backend=backend)
    plain = occasion(config, ue(config, 8, -5, 3))
    before, after = detector.detect(plain), detector.detect(plain * np.float32(scale))
    gain_db = 20 * np.log10(scale)
    assert after.rssi_db == pytest.approx(before.rssi_db + gain_db, abs=1e-2)
    np.testing.assert_allclose(
        after.detections, np.add(before.detections, [0, 0, 0, gain_db]), 1e-3
    )


def test_lost_packets_leave_what_arrived(backend):
    whole = occasion(SHORT, ue(SHORT, 8, -3, 3), ports=4)
    whole[1:3], whole[3, 6:] = 0, 0
    (found,) = prach.Detector(SHORT, ports=4, backend=backend).detect(whole).detections
    (same,) = prach.Detector(SHORT, ports=2, backend=backend).detect(whole[::3]).detections
    np.testing.assert_allclose(found, same, rtol=1e-3)
    assert found.power_db == pytest.approx(-3, abs=0.7)


@pytest.mark.parametrize(
    ("value", "everywhere"),
    [(0, True), (1, True), (np.nan, True), (np.nan, False), (np.inf, False)],
)
def test_empty_and_broken_occasions_give_nothing(backend, value, everywhere):
    broken = occasion(SHORT, ue(SHORT, 8, 0))
    broken[... if everywhere else (1, 3, 138)] = value
    result = prach.Detector(SHORT, ports=2, backend=backend).detect(broken)
    assert (preambles(result), result.valid) == ([], np.isfinite(value))


@pytest.mark.parametrize(
    ("config", "ports", "gains"),
    [
        (dataclasses.replace(LONG, zero_correlation_zone=1), 1, [1]),
        (dataclasses.replace(SHORT, format="C0"), 3, [1, 0, 30]),
        (dataclasses.replace(SHORT, format="C0", preambles=range(8)), 8, [1] * 8),
        (dataclasses.replace(LONG, restricted_set="A", preambles=range(4)), 2, [1, 1]),
    ],
)
def test_the_false_alarm_rate_is_the_one_asked_for(fast_backend, config, ports, gains):
    noise = _draws(config, ports=ports, count=4000) * np.float32(gains)[:, None, None]
    assert 0.3 * 200 <= _wrong(fast_backend, config, noise, [], false_alarm=0.05) <= 200


@pytest.mark.parametrize(("config", "delay_us"), [(LONG, 30.1), (SHORT, 3.3)])
def test_timing_advance_is_the_nearest_step(backend, config, delay_us):
    sent = occasion(config, sim.Ue(preamble=8, snr_db=20, delay_s=1e-6 * delay_us))
    detector = prach.Detector(config, ports=2, backend=backend)
    for numerology in range(4):
        steps = round(delay_us / (16 / 30.72) * 2**numerology)
        assert detector.detect(sent).detections[0].timing_advance(numerology) == steps
        commands = detector.detect_batch([sent]).timing_advance(numerology)
        np.testing.assert_array_equal(commands[0, 7:10], [-1, steps, -1])
