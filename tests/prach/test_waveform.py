import numpy as np
import pytest

import support
from prach_support import LONG, SHORT, config_of, preambles
from warpband import InputError, channel, prach


def _external(kind):
    return [r for r in support.records("prach/external.json") if r["kind"] == kind]


def _place(record):
    return {"sample_rate_hz": record["sample_rate_hz"], "first_bin": record["first_bin"]}


def test_third_party_waveforms_are_ours(backend):
    for record in _external("third_party_waveform"):
        config, (index,) = config_of(record), record["expected"]
        theirs = support.arrays("prach/external.npz")[record["key"] + "_time"]
        assert record["first_bin"] == prach.first_bin(
            config,
            uplink_spacing_hz=record["carrier_scs_hz"],
            carrier_rbs=record["carrier_rbs"],
            frequency_start=record["msg1_frequency_start"],
            frequency_index=record["fdm_index"],
        )
        ours = prach.modulate(config, index, prefix_samples=record["fft_start"], **_place(record))
        np.testing.assert_allclose(ours, theirs / np.sqrt(np.mean(abs(theirs) ** 2)), atol=0.02)
        occasion = prach.demodulate(theirs, config, start=record["fft_start"], **_place(record))
        (found,) = prach.Detector(config, ports=1, backend=backend).detect(occasion).detections
        assert (found.preamble, found.timing_advance(1)) == (index, 0)


def test_recorded_samples_give_the_recorded_occasion_and_delay():
    data = support.arrays("prach/external.npz")
    for record in _external("recording")[:2]:
        config, key = config_of(record), record["key"]
        place = {"start": record["fft_start"], **_place(record)}
        occasion = prach.demodulate(data[f"{key}_iq"][None], config, **place)
        np.testing.assert_allclose(32768 * occasion, data[key], rtol=0.01)
        place["frequency_offset_hz"] = record["estimated_cfo_hz"]
        corrected = prach.demodulate(data[f"{key}_iq"], config, **place)
        (found,) = prach.Detector(config, ports=1, backend="reference").detect(corrected).detections
        assert 1e6 * found.delay_s == pytest.approx(record["delay_us_cfo_removed"], abs=0.1)


@pytest.mark.parametrize("config", [LONG, SHORT])
def test_through_a_fading_channel_and_back(config):
    rate = {"sample_rate_hz": 7.68e6}
    sent = channel.delay(prach.modulate(config, 9, **rate), delay_samples=10.4)
    faded = channel.TDLC300_100.apply(sent, ports=4, seed=1, **rate)
    received = channel.awgn(
        channel.frequency_offset(faded, offset_hz=400, **rate), snr_db=0, seed=2
    )
    detector = prach.Detector(config, ports=4, backend="reference")
    result = detector.detect(prach.demodulate(received, config, **rate))
    assert preambles(result) == [9]
    assert result.detections[0].delay_s == pytest.approx(10.4 / 7.68e6 + 0.15e-6, abs=0.4e-6)


@pytest.mark.parametrize(
    ("samples", "settings", "message"),
    [
        (4848, {}, "holds 4848 samples .* needs 13872: 12288"),
        (20_000, {"sample_rate_hz": 15.3601e6}, "sample_rate_hz must be the PRACH spacing"),
        (20_000, {"first_bin": 6000}, "first_bin"),
    ],
)
def test_what_cannot_be_demodulated_is_refused(samples, settings, message):
    with pytest.raises(InputError, match=message):
        prach.demodulate(np.ones(samples, complex), LONG, **{"sample_rate_hz": 15.36e6, **settings})
