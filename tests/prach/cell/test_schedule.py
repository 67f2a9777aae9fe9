import itertools

import numpy as np
import pytest

from warpband import InputError, prach


def _config(schedule, spacing_hz):
    short = schedule.format[0].isalpha()
    return prach.Config(
        format=schedule.format,
        spacing_hz=spacing_hz if short else None,
        root_index=0,
        zero_correlation_zone=0,
    )


def _samples(index, duplex, spacing_hz, count):
    schedule = prach.Schedule(index=index, duplex=duplex)
    timings = itertools.islice(schedule.occasions(_config(schedule, spacing_hz)), count)
    return (np.array(list(timings)) * 30.72e6).round(6).tolist()


@pytest.mark.parametrize(
    ("index", "duplex", "spacing_hz", "expected"),
    [
        # Subframe 1 of every frame; and subframe 4 of frame 1 in every 16.
        (16, "fdd", None, [[30720, 3168], [337920, 3168]]),
        (1, "fdd", None, [[430080, 3168], [5345280, 3168]]),
        # The last of Release 16: subframe 2 of the odd frames.
        (262, "tdd", None, [[368640, 3168], [983040, 3168]]),
        # Subframe 9: at 30 kHz its second slot, which opens on a boundary; at 15 kHz it spans two.
        (159, "tdd", 30e3, [[291840, 468 + 16], [599040, 468 + 16]]),
        (159, "tdd", 15e3, [[276480, 936 + 32]]),
        # A1/B1 in subframe 4: the fourth covers the half millisecond, and the seventh is a B1.
        (
            *(110, "fdd", 15e3),
            [
                *([122880, 304], [127280, 288], [131664, 288], [136048, 304]),
                *([140448, 288], [144832, 288], [149216, 216]),
            ],
        ),
        # Both 120 kHz halves of slot 4, which opens the second millisecond, of frame 1.
        (112, "fr2", 120e3, [[337920, 117 + 16], [337920 + 14 * 274 + 16, 117]]),
    ],
)
def test_times_worked_out_from_the_specification(index, duplex, spacing_hz, expected):
    assert _samples(index, duplex, spacing_hz, len(expected)) == expected


@pytest.mark.parametrize(("duplex", "spacing_hz"), [("fdd", 15e3), ("tdd", 30e3), ("fr2", 120e3)])
def test_no_occasion_overlaps_the_next(duplex, spacing_hz):
    for index in range(256):
        config = _config(prach.Schedule(index=index, duplex=duplex), spacing_hz)
        starts, prefixes = np.transpose(_samples(index, duplex, spacing_hz, 30))
        ends = starts + prefixes + config.symbols * 30.72e6 / config.spacing_hz
        assert (ends[:-1] <= starts[1:]).all(), index


def test_refusals():
    with pytest.raises(InputError, match="0 to 255"):
        prach.Schedule(index=256, duplex="fdd")
    schedule = prach.Schedule(index=159, duplex="TDD")
    with pytest.raises(InputError, match="has format B4, got format 0"):
        schedule.occasions(prach.Config(format=0, root_index=0, zero_correlation_zone=0))
    with pytest.raises(InputError, match="one of 15000, 30000, got 120000"):
        schedule.occasions(_config(schedule, 120e3))
