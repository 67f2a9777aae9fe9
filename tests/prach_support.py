"""Configurations and occasions that the PRACH tests share."""

from warpband import prach, sim

LONG = prach.Config(format="0", root_index=122, zero_correlation_zone=8)
SHORT = prach.Config(format="B4", spacing_hz=30_000, root_index=35, zero_correlation_zone=10)


def config_of(record):
    first = record.get("first_preamble", 0)
    return prach.Config(
        format=record["format"],
        spacing_hz=record["scs_hz"],
        root_index=record["root_index"],
        zero_correlation_zone=record["zcz"],
        restricted_set=None if record["set"] == "unrestricted" else record["set"],
        length=record["l_ra"],
        preambles=range(first, first + record.get("preamble_count", 64)),
    )


def ue(config, preamble, snr_db, delay_samples=0.0, **others):
    delay_s = delay_samples * config.sample_s
    return sim.Ue(preamble=preamble, snr_db=snr_db, delay_s=delay_s, **others)


def occasion(config, *ues, ports=2, seed=0):
    return sim.prach_occasions(config, list(ues), ports=ports, seed=seed)[0]


def preambles(result):
    return [detection.preamble for detection in result.detections]
