"""What a live cell brings: spread UEs, crowds, large offsets, and receivers that are not ideal."""

import dataclasses

import numpy as np
import pytest

import support
from prach_support import LONG, SHORT, preambles, ue
from warpband import InputError, channel, prach, sim
from warpband.prach._detection.reference.residual import Residual

replace = dataclasses.replace
FADING = {"offset_hz": 300, "fading": channel.TDLC300_100}
OWN_ROOTS = replace(SHORT, root_index=22, zero_correlation_zone=0)
OVERLAPPING = replace(LONG, root_index=22)  # Whose first Doppler images lie one lag away.
WIDE = replace(SHORT, zero_correlation_zone=14)


def _draws(config, *ues, ports=2, count=20):
    return sim.prach_occasions(config, list(ues), ports=ports, count=count, seed=7)


def _batch(backend, config, occasions, **settings):
    detector = prach.Detector(config, ports=occasions.shape[1], backend=backend, **settings)
    return detector.detect_batch(occasions)


def _wrong(batch, expected):
    return (batch.detected != np.isin(np.arange(64), expected)).any(axis=1).sum()


def _crowd(count, **others):
    rng = np.random.default_rng(count)
    return [ue(OWN_ROOTS, i, 0, rng.uniform(0, 12), **others) for i in rng.permutation(64)[:count]]


@pytest.fixture
def searches(monkeypatch):
    made = []
    search = Residual.search
    monkeypatch.setattr(Residual, "search", lambda self: made.append(1) or search(self))
    return made


@pytest.mark.parametrize("config", [LONG, OWN_ROOTS], ids=["long", "short"])
def test_a_faded_ue_takes_few_searches_however_strong(config, searches):
    for snr_db in (0, 25, 50):
        occasions = _draws(config, ue(config, 8, snr_db, 3, **FADING), count=4)
        assert _wrong(_batch("reference", config, occasions), [8]) == 0
    assert len(searches) <= 12 * 4.5


def test_srsue_takes_three_searches(backend, searches):
    config = prach.Config(format="0", root_index=1, zero_correlation_zone=0)
    occasion = np.load(support.data_path("prach/srsue_occasion.npy"))
    result = prach.Detector(config, ports=1, backend=backend).detect(occasion)
    assert (preambles(result), len(searches) <= 3) == ([0], True)
    assert result.detections[0].delay_s == pytest.approx(0, abs=1e-8)
    assert result.detections[0].power_db == pytest.approx(result.rssi_db, abs=0.1)


@pytest.mark.parametrize(
    ("config", "ports", "ues"),
    [
        pytest.param(WIDE, 1, [ue(WIDE, 8, 25, 3, **FADING)], marks=pytest.mark.kernels),
        pytest.param(LONG, 2, [ue(LONG, 8, 25, 3, **FADING)], marks=pytest.mark.kernels),
        pytest.param(OWN_ROOTS, 1, _crowd(14), marks=pytest.mark.kernels),
        pytest.param(OVERLAPPING, 2, [ue(LONG, 8, 25, 3, **FADING)], marks=pytest.mark.kernels),
        (LONG, 9, [ue(LONG, 8, 25, 3, **FADING), ue(LONG, 40, 0, 9)]),
        (WIDE, 33, [ue(WIDE, 8, 25, 3, **FADING), ue(WIDE, 40, 0, 9)]),
        (replace(WIDE, length=1151, spacing_hz=15_000), 2, [ue(WIDE, 8, 10, 3, **FADING)]),
    ],
)
def test_kernels_blank_and_refit_as_the_reference_does(fast_backend, config, ports, ues):
    occasions = _draws(config, *ues, ports=ports, count=1)
    expected = _batch("reference", config, occasions)
    assert _wrong(expected, [one.preamble for one in ues]) == 0
    found = prach.Detector(config, ports=ports, backend=fast_backend).detect(occasions[0])
    indices, delay_s, metric, power_db = zip(*found.detections, strict=True)
    assert list(indices) == np.flatnonzero(expected.detected).tolist()
    np.testing.assert_allclose(delay_s, expected.delay_s[0, indices], atol=0.05 * config.sample_s)
    np.testing.assert_allclose(metric, expected.metric[0, indices], rtol=0.05)
    np.testing.assert_allclose(power_db, expected.power_db[0, indices], atol=0.2)


@pytest.mark.parametrize("config", [LONG, WIDE], ids=["long", "short"])
@pytest.mark.parametrize("weak", [7, 50], ids=["same root", "another root"])
def test_a_strong_faded_ue_hides_no_weak_one(fast_backend, config, weak):
    ues = ue(config, 8, 25, 3, **FADING), ue(config, weak, -5, 12)
    batch = _batch(fast_backend, config, _draws(config, *ues, count=100))
    assert _wrong(batch, [8, weak]) <= 3
    assert np.median(batch.power_db[:, weak]) == pytest.approx(-5, abs=1)


@pytest.mark.parametrize(("count", "ports"), [(16, 1), (24, 2), (32, 4)])
def test_a_crowd_of_equal_ues_is_found(fast_backend, count, ports):
    ues = _crowd(count)
    batch = _batch(fast_backend, OWN_ROOTS, _draws(OWN_ROOTS, *ues, ports=ports))
    assert _wrong(batch, [one.preamble for one in ues]) <= 1
    late_s = batch.delay_s[:, [one.preamble for one in ues]] - [one.delay_s for one in ues]
    assert np.nanmax(np.abs(late_s)) < 0.3 * OWN_ROOTS.sample_s


def test_a_crowd_is_found_under_a_strong_ue(fast_backend):
    strong, *ues = _crowd(17)
    occasions = _draws(OWN_ROOTS, replace(strong, snr_db=25), *ues, ports=1)
    batch = _batch(fast_backend, OWN_ROOTS, occasions)
    assert _wrong(batch, [one.preamble for one in (strong, *ues)]) <= 1


def test_blanking_one_root_makes_no_ues_on_another(fast_backend):
    occasions = _draws(WIDE, ue(WIDE, 8, 25, 3, **FADING), ue(WIDE, 40, 3, 9), ports=24)
    assert _wrong(_batch(fast_backend, WIDE, occasions), [8, 40]) == 0


def test_another_cell_s_crowd_is_not_taken_for_ours(fast_backend):
    occasions = _draws(OWN_ROOTS, *_crowd(16), ports=1, count=300)
    ours = replace(OWN_ROOTS, root_index=86, preambles=range(52))
    assert _wrong(_batch(fast_backend, ours, occasions), []) <= 1


@pytest.mark.parametrize("shape", ["tilt", "step"])
def test_coloured_noise_gives_no_more_false_alarms(fast_backend, shape):
    place = np.arange(839, dtype=np.float32) / 839
    gain = 10 ** (place / 2) if shape == "tilt" else 1 + 1.5 * (place > 0.6)
    noise = _draws(LONG, ports=1, count=6000) * gain
    assert _wrong(_batch(fast_backend, LONG, noise, false_alarm=0.05), []) <= 300


@pytest.mark.parametrize("config", [replace(LONG, root_index=0), replace(WIDE, root_index=34)])
@pytest.mark.parametrize(("shift", "others"), [(0, {}), (-2, {}), (0, FADING)])
def test_a_receiver_s_iq_image_is_no_ue(backend, config, shift, others):
    sent = _draws(config, ue(config, 1, 20, 5.3, **others), count=8)
    image = 10 ** (-28 / 20) * np.roll(sent[..., ::-1].conj(), shift, axis=-1)
    assert _wrong(_batch(backend, config, sent + image), [1]) == 0


@pytest.mark.parametrize(
    ("spacing_hz", "offset_hz", "told"),
    [(60_000, -4000, None), (120_000, 7100, None), (30_000, 2500, 2500), (15_000, -1740, 2000)],
)
def test_a_weak_ue_whose_offset_cancels_the_sum_of_the_symbols(
    backend, spacing_hz, offset_hz, told
):
    config = replace(WIDE, spacing_hz=spacing_hz)
    occasions = _draws(config, ue(config, 8, -15, 4, offset_hz=offset_hz))
    assert _wrong(_batch(backend, config, occasions, max_offset_hz=told), [8]) == 0
    assert _wrong(_batch(backend, config, occasions, max_offset_hz=0), [8]) > 10


@pytest.mark.parametrize(
    ("config", "ports", "offset_hz", "message"),
    [
        (LONG, 1, 700, "max_offset_hz must be .* 625"),
        (SHORT, 1, -1, "max_offset_hz must be"),
        (SHORT, 64, 3334, "6 groups of symbols, which allows 42 ports, got 64"),
    ],
)
def test_an_offset_that_cannot_be_searched_is_refused(config, ports, offset_hz, message):
    with pytest.raises(InputError, match=message):
        prach.Detector(config, ports=ports, max_offset_hz=offset_hz, backend="reference")


@pytest.mark.parametrize(
    ("root_index", "weak", "offset_hz", "most"),
    [
        pytest.param(22, 32, 300, 1, id="among its Doppler images"),
        pytest.param(0, 28, 0, 10, id="where a CFO would put an image"),
    ],
)
def test_blanking_spares_a_weak_ue_of_the_same_root(
    fast_backend, root_index, weak, offset_hz, most
):
    config = prach.Config(format="0", root_index=root_index, zero_correlation_zone=1)
    strong = ue(config, 29, 22, 1, offset_hz=offset_hz, fading=channel.TDLC300_100)
    occasions = _draws(config, strong, ue(config, weak, -5, 2.5), count=100)
    assert _wrong(_batch(fast_backend, config, occasions), [29, weak]) <= most


def test_several_strong_faded_ues_hide_no_weak_one(fast_backend):
    levels = {3: 20, 17: 19, 30: 18, 44: 17, 58: -5}
    ues = [ue(OWN_ROOTS, index, snr_db, index / 6, **FADING) for index, snr_db in levels.items()]
    batch = _batch(fast_backend, OWN_ROOTS, _draws(OWN_ROOTS, *ues, count=100))
    assert _wrong(batch, list(levels)) <= 20


@pytest.mark.parametrize(
    ("root_index", "offset_hz", "weak", "delay"),
    [
        pytest.param(22, 300, 28, 1, id="beside images that overlap their path"),
        pytest.param(22, -400, 30, 2.5, id="on their other side"),
        pytest.param(0, 300, 31, 2, id="at a second image"),
    ],
)
def test_a_ue_s_images_are_cancelled_before_they_hide_one_30_db_weaker(
    fast_backend, root_index, offset_hz, weak, delay
):
    config = prach.Config(format="0", root_index=root_index, zero_correlation_zone=1)
    strong = ue(config, 29, 25, 1, offset_hz=offset_hz, fading=channel.TDLC300_100)
    occasions = _draws(config, strong, ue(config, weak, -5, delay), count=100)
    assert _wrong(_batch(fast_backend, config, occasions), [29, weak]) <= 10


def test_steady_symbols_show_that_a_peak_is_no_doppler_image(fast_backend):
    config = replace(WIDE, root_index=4)  # Whose first images lie one window away.
    ues = ue(config, 1, 20, 3, fading=channel.TDLC300_100), ue(config, 0, -5, 3)
    batch = _batch(fast_backend, config, _draws(config, *ues, ue(config, 40, 15, 2), count=100))
    assert _wrong(batch, [0, 1, 40]) <= 2


@pytest.mark.parametrize(("count", "ports"), [(16, 1), (24, 2)])
def test_crowds_bring_no_false_detections(fast_backend, count, ports):
    rng = np.random.default_rng(0)
    sent = np.array([rng.permutation(64)[:count] for _ in range(200)])
    crowds = [[ue(OWN_ROOTS, i, 0, rng.uniform(0, 12)) for i in indices] for indices in sent]
    occasions = [sim.prach_occasions(OWN_ROOTS, c, ports=ports, count=10, seed=rng) for c in crowds]
    detected = _batch(fast_backend, OWN_ROOTS, np.concatenate(occasions)).detected
    found = np.take_along_axis(detected, sent.repeat(10, axis=0), axis=1)
    assert found.mean() > 0.995
    assert detected.sum() - found.sum() <= 1
