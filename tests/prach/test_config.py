import dataclasses
import pickle

import numpy as np
import pytest

import support
from prach_support import LONG, config_of
from warpband import InputError, prach
from warpband.prach._sequences import physical_root, roots_and_shifts


def test_every_preamble_vector():
    vectors = support.arrays("prach/preambles.npz")
    for record in support.records("prach/preambles.json"):
        config, key = config_of(record), record["key"]
        np.testing.assert_array_equal(roots_and_shifts(config), vectors[f"{key}_u_cv"], key)
        made = [prach.preamble(config, index) for index in record["preambles"]]
        np.testing.assert_allclose(made, vectors[f"{key}_y"], atol=2e-6 * config.length**0.5)


@pytest.mark.parametrize("length", [139, 839])
def test_root_order(length):
    rows = support.table(f"prach/tables/root_order_{length}.csv")
    assert [physical_root(length, i) for i in range(length - 1)] == [int(r["u"]) for r in rows]


def test_shift_steps_and_reserved_zones():
    for row in support.table("prach/tables/n_cs.csv"):
        name = {"1250": "0", "5000": "3", "any": "B4"}[row["scs_hz"]]
        record = {**row, "format": name, "root_index": 0, "zcz": int(row["zcz"])}
        record |= {"l_ra": int(row["l_ra"]), "scs_hz": 120_000 if name == "B4" else None}
        if row["n_cs"]:
            assert config_of(record).shift_step == int(row["n_cs"])
        else:
            with pytest.raises(InputError, match=r"zero_correlation_zone 1\d is reserved"):
                config_of(record)


def test_formats():
    for row in support.table("prach/tables/formats.csv"):
        spacing = 15_000 if row["scales_with_mu"] == "1" else int(row["scs_hz"])
        config = dataclasses.replace(LONG, format=row["format"], spacing_hz=spacing, length=None)
        assert config.symbols == int(row["symbols"])
        assert config.prefix_s * 30.72e6 == pytest.approx(int(row["n_cp"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "B5"}, "format must be one of"),
        ({"spacing_hz": 15_000}, "not of the uplink data.* must be one of 1250"),
        ({"format": "B4"}, "spacing_hz .* got None"),
        ({"format": "B4", "spacing_hz": 15_000, "length": 571}, "length 571 must be one of 30000"),
        ({"format": "B4", "spacing_hz": 15_000, "restricted_set": "A"}, "restricted_set exists"),
        ({"format": "B4", "spacing_hz": 15_000, "root_index": 138}, "root_index .* 0 to 137"),
        ({"length": 139}, "length of format 0"),
        ({"zero_correlation_zone": 16}, "zero_correlation_zone"),
        ({"zero_correlation_zone": 1.5}, "zero_correlation_zone"),
        ({"preambles": [64]}, "preambles"),
        ({"preambles": []}, "preambles"),
        ({"preambles": 64}, "preambles"),
    ],
)
def test_contradictions_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        prach.Config(**{"format": "0", "root_index": 0, "zero_correlation_zone": 0, **settings})


def test_a_config_is_a_value():
    same = prach.Config(format=0, spacing_hz=1.25e3, root_index=122, zero_correlation_zone=8)
    assert {same} == {pickle.loads(pickle.dumps(LONG))}
