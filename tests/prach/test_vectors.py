"""Recorded and simulated occasions from other sources."""

import pytest

import support
from prach_support import config_of, preambles
from warpband import prach


def _detect(record, file, backend):
    occasion = support.arrays(f"prach/{file}.npz")[record["key"]]
    return prach.Detector(config_of(record), ports=len(occasion), backend=backend).detect(occasion)


@pytest.mark.parametrize(
    "key", ["lte_clean", "lte_cfo_dc", "lte_data_not_prach", "fronthaul_bfp14"]
)
def test_external(backend, key):
    (record,) = (r for r in support.records("prach/external.json") if r["key"] == key)
    result = _detect(record, "external", backend)
    assert preambles(result) == record["expected"]
    assert result.rssi_db == pytest.approx(record["peer"]["rssi_db"], abs=0.01)


@pytest.mark.parametrize("part", range(12))
def test_core_and_hard_occasions(backend, part):
    records = [r for r in support.records("prach/occasions.json") if r["tier"] != "marginal"]
    for record in sorted(records, key=lambda r: (r["format"], r["ports"]))[10 * part :][:10]:
        result, name = _detect(record, "occasions", backend), (record["key"], record["scenario"])
        assert preambles(result) == sorted(record["expected"]), name
        sent = {ue["preamble"]: ue["delay_us"] for ue in record["transmitted"]}
        for found in result.detections:
            error_us = abs(1e6 * found.delay_s - sent[found.preamble])
            assert error_us <= record["time_tolerance_us"], name
