"""NR operating bands and channel bandwidths (TS 38.104 5.2, 5.3.2 and 5.4.2.3)."""

# fmt: off
# Bands with an uplink, by their table of configuration indices.
_BANDS = {
    "fdd": (
        1, 2, 3, 5, 7, 8, 12, 13, 14, 18, 20, 24, 25, 26, 28, 30, 65, 66, 70, 71, 74, 80, 81, 82,
        83, 84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 99, 100, 247, 248, 250, 251, 252, 253, 254,
        255, 256,
    ),
    "tdd": (34, 38, 39, 40, 41, 46, 48, 50, 51, 53, 77, 78, 79, 90, 96, 101, 102, 104),
    "fr2": (257, 258, 259, 260, 261, 262),
}
DUPLEX_OF_BAND = {band: duplex for duplex, bands in _BANDS.items() for band in bands}

# (band, first and last downlink ARFCN, step), rising by band: the unpaired bands, and the paired
# ones that come before an unpaired one that they overlap.
_CHANNELS = (
    (3, 361_000, 376_000, 20), (7, 524_000, 538_000, 20), (30, 470_000, 472_000, 20),
    (34, 402_000, 405_000, 20), (38, 514_000, 524_000, 20), (39, 376_000, 384_000, 20),
    (40, 460_000, 480_000, 20), (41, 499_200, 537_999, 3), (50, 286_400, 303_400, 20),
    (51, 285_400, 286_400, 20), (53, 496_700, 499_000, 20), (77, 620_000, 875_000, 1),
    (90, 499_200, 538_000, 20), (257, 2_016_667, 2_415_832, 1),
)

# Resource blocks by (FR2?, subcarrier spacing in kHz) and bandwidth in MHz.
CARRIER_RBS = {
    (False, 15): {
        5: 25, 10: 52, 15: 79, 20: 106, 25: 133, 30: 160, 35: 188, 40: 216, 45: 242, 50: 270,
    },
    (False, 30): {
        5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 35: 92, 40: 106, 45: 119, 50: 133, 60: 162,
        70: 189, 80: 217, 90: 245, 100: 273,
    },
    (False, 60): {
        10: 11, 15: 18, 20: 24, 25: 31, 30: 38, 35: 44, 40: 51, 45: 58, 50: 65, 60: 79, 70: 93,
        80: 107, 90: 121, 100: 135,
    },
    (True, 60): {50: 66, 100: 132, 200: 264},
    (True, 120): {50: 32, 100: 66, 200: 132, 400: 264},
}
# fmt: on


def duplex_of_channel(arfcn: int) -> str:
    """The duplex mode of the lowest-numbered band that has this downlink channel."""
    for band, first, last, step in _CHANNELS:
        if arfcn in range(first, last + 1, step):
            return DUPLEX_OF_BAND[band]
    return "fdd"
