"""Look-up tables: their accuracy, and their files against the manual's datapath."""

import csv
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from dpd_support import GMP124, GMP312, MP16, by_definition, measured, noise, ofdm, random_model
from warpband import InputError, channel, dpd

SAMPLE = Path(__file__).with_name("tables_version_1")
MIXED = dpd.generalised_memory_polynomial(
    order=3, taps=1, look_ahead=1, lag=1, even_orders=True, conjugate=True, dc=True
) + dpd.Basis([dpd.Term(delays=(5,))])


def pairs_of(x):
    return np.rint(np.stack([x.real, x.imag], -1) * 32768).clip(-32768, 32767).astype(np.int16)


def error_db(model, x, scale=1, **settings):
    pairs = pairs_of(x / scale)
    wanted = by_definition(model, scale * (pairs / 32768) @ [1, 1j]).reshape(x.shape) / scale
    return np.max(dpd.nmse_db(pairs_of(wanted), dpd.tabulate(model, **settings)(pairs)))


def words(path, bits):
    """A ``$readmemh`` file as signed (real, imaginary)."""
    parts = [divmod(int(line, 16), 1 << bits)[::-1] for line in path.read_text().split()]
    return [[part - (part >> (bits - 1) << bits) for part in pair] for pair in parts]


def by_the_manual(folder, antenna):
    """The steps of docs/guides/lookup-tables.md, in Python's integers."""

    def rounded(a, k):
        return (a + (1 << (k - 1))) >> k

    def saturate(a, k):
        return max(-(1 << (k - 1)), min(a, (1 << (k - 1)) - 1))

    def x(branch, n):
        signal = inputs[branch]
        return signal[n] if 0 <= n < len(signal) else (0, 0)

    manifest = json.loads((folder / "tables.json").read_text())
    own, taps, bits = manifest["antennas"][antenna], manifest["taps"], manifest["bits"]
    inputs = [words(folder / f"antenna{a}_input.mem", 16) if a >= 0 else [] for a in own["sources"]]
    tables = [words(folder / f"antenna{antenna}_table{t}.mem", bits) for t in range(len(taps))]
    for n in range(len(inputs[0])):
        u = [0, 0]
        for tap, table, shift in zip(taps, tables, own["shifts"], strict=True):
            i, q = x(tap["branch"], n - tap["envelope_delay"])
            p = min(math.isqrt(i * i + q * q) * own["step"], ((manifest["entries"] - 1) << 16) - 1)
            k, f = p >> 16, p & 65535
            g = [
                4 * a + rounded((b - a) * f, 14)
                for a, b in zip(table[k], table[k + 1], strict=True)
            ]
            assert g == [saturate(part, bits + 2) for part in g]
            i, q = x(tap["branch"], n - tap["delay"])
            q = -q if tap["conjugate"] else q
            product = [i * g[0] - q * g[1], i * g[1] + q * g[0]]
            assert product == [saturate(part, bits + 19) for part in product]
            assert shift <= 8
            u = [u[0] + (product[0] << shift), u[1] + (product[1] << shift)]
        v = [saturate(rounded(u[c], own["output_shift"]) + own["dc"][c], 24) for c in (0, 1)]
        m = math.isqrt(v[0] ** 2 + v[1] ** 2)
        if m > own["limit"]:
            v = [abs(part) * own["limit"] // m * (1 if part > 0 else -1) for part in v]
        yield [saturate(part, 16) for part in v]


@pytest.mark.parametrize(
    ("model", "entries", "bits"),
    [
        (random_model(MP16, 1, limit=0.7), 256, 16),
        (random_model(MIXED, 1), 33, 11),
        (dpd.Model(dpd.memory_polynomial(order=15, taps=1), [1, 0, 0, 0, 0, 0, 0, 9]), 64, 24),
        (
            random_model(
                dpd.crossover(dpd.memory_polynomial(order=3, taps=1), [[1], []]), 2, [0.5, 1]
            ),
            16,
            18,
        ),
    ],
)
def test_the_manuals_datapath_gives_the_exported_vectors(tmp_path, model, entries, bits):
    dpd.export_tables(dpd.tabulate(model, entries=entries, bits=bits), tmp_path)
    for antenna in range(model.antennas):
        expected = words(tmp_path / f"antenna{antenna}_expected.mem", 16)
        assert list(by_the_manual(tmp_path, antenna)) == expected
        assert len({*map(tuple, expected)}) > 2000


def test_the_three_kinds_of_file_hold_the_same(tmp_path):
    dpd.export_tables(dpd.tabulate(random_model(MP16, 2), entries=8, bits=13), tmp_path)

    def rows(name, *start):
        _, *lines = csv.reader((tmp_path / name).read_text().splitlines())
        numbers = [[*map(int, line)] for line in lines]
        return [row[len(start) + 1 :] for row in numbers if row[: len(start)] == [*start]]

    assert rows("tables.csv", 1, 2) == words(tmp_path / "antenna1_table2.mem", 13)
    vectors = [words(tmp_path / f"antenna1_{name}.mem", 16) for name in ("input", "expected")]
    assert rows("vectors.csv", 1) == np.hstack(vectors).tolist()
    listed = ",".join((tmp_path / "antenna1_table2.mem").read_text().split())
    assert "".join((tmp_path / "antenna1_table2.coe").read_text().split()) == (
        f"memory_initialization_radix=16;memory_initialization_vector={listed};"
    )


@pytest.mark.parametrize("name", ["dpa_200mhz", "apa_200mhz_b"])
@pytest.mark.parametrize("basis", [MP16, GMP124, GMP312], ids=len)
def test_tables_follow_the_models_of_measured_amplifiers(name, basis):
    data = measured(name)
    sent, captured = data["x_train"][:6000], data["y_train"][:6000]
    model = dpd.fit_predistorter(sent, captured, basis, backend="reference")
    assert error_db(model, data["x_test"][:4000]) < -75


def test_every_kind_of_term_on_an_array_and_over_the_whole_range():
    model = random_model(dpd.crossover(MIXED, [[1], [0, 2], [1]]), 3, limit=[0.4, 0.6, 1])
    assert error_db(model, noise(3, 40_000, level=0.3)) < -70


def test_a_model_in_another_unit_needs_its_full_scale():
    x = ofdm()
    y = channel.RappAmplifier()(x)
    for scale in (0.002, 30_000):
        model = dpd.fit_predistorter(scale * x, y, MP16, backend="reference")
        with pytest.raises(InputError, match=r"far from int16's full scale.*full_scale="):
            dpd.tabulate(model)
        assert error_db(model, scale * x, 1.2 * scale, full_scale=1.2 * scale) < -75


def test_the_stated_error_is_that_of_other_signals():
    x = ofdm()
    model = dpd.fit_predistorter(x, channel.RappAmplifier()(x), MP16, backend="reference")
    for size in ({"entries": 8}, {"bits": 8}):
        stated_db = dpd.tabulate(model, **size).error_db
        assert -60 < stated_db == pytest.approx(error_db(model, x, **size), abs=4)


def test_leading_axes_are_separate_signals():
    tables = dpd.tabulate(random_model(MIXED, 1))
    pairs = pairs_of(noise(2, 3, 50))
    np.testing.assert_array_equal(tables(pairs)[1, 2], tables(pairs[1, 2]))
    assert tables(pairs[0, 0, :0]).shape == (0, 2)
    assert tables.latency_samples == 1


def test_format_1_opens_whole():
    tables = dpd.load_tables(SAMPLE)
    vectors = np.loadtxt(SAMPLE / "vectors.csv", np.int16, delimiter=",", skiprows=1)
    vectors = vectors.reshape(2, -1, 6)
    np.testing.assert_array_equal(tables(vectors[..., 2:4]), vectors[..., 4:])
    assert (tables.entries, tables.bits, tables.full_scale) == (5, 12, 2)
    assert tables.sample_rate_hz == 491.52e6


def test_an_export_replaces_the_last_one_and_nothing_else(tmp_path):
    (tmp_path / "bench.v").write_text("mine")
    for basis, antennas in ((MIXED, 2), (dpd.memory_polynomial(order=3, taps=1), 1)):
        tables = dpd.tabulate(random_model(basis, antennas), entries=4)
        dpd.export_tables(tables, tmp_path)
        pairs = pairs_of(noise(antennas, 99))
        np.testing.assert_array_equal(dpd.load_tables(tmp_path)(pairs), tables(pairs))
    own = {f"antenna0_{n}" for n in ("table0.mem", "table0.coe", "input.mem", "expected.mem")}
    own |= {"tables.json", "tables.csv", "vectors.csv"}
    assert {path.name for path in tmp_path.iterdir()} == own | {"bench.v"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("tables.json", '"format_version": 1', '"format_version": 2', "a newer warpband"),
        ("tables.json", '"bits": 12', '"bits": 8', "do not fit 8 bits"),
        ("tables.json", '"entries": 5', '"entries": 6', "tables.csv cannot be read"),
        ("tables.json", '"branch": 1', '"branch": 2', "the length of sources"),
        ("tables.json", '"step"', '"stride"', "tables.json cannot be read"),
        ("tables.csv", "\n0,0,1,", "\n0,0,2,", "out of order"),
    ],
)
def test_a_damaged_export_is_refused(tmp_path, name, old, new, message):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text((SAMPLE / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        dpd.load_tables(tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: dpd.tabulate(random_model(MP16 + dpd.volterra(delays=[0, 1]), 1)),
            r"2 terms .* \(x\[n\] x\[n\] conj\(x\[n-1\]\), .*for_tables=True",
        ),
        (lambda: dpd.tabulate(dpd.Model(MP16, [300] * 16), bits=8), "too large for entries of 8"),
        (lambda: dpd.tabulate(dpd.Model(MP16, [1e308] * 16)), "too large"),
        (lambda: dpd.tabulate(random_model(MP16, 1), entries=1), "entries must be"),
        (lambda: dpd.tabulate(random_model(MP16, 1))(noise(9)), r"int16 \[\.\.\., samples, 2\]"),
        (lambda: dpd.tabulate(random_model(MP16, 2))(pairs_of(noise(9))), r"\.\.\., 2, samples"),
        (lambda: dpd.export_tables(dpd.load_tables(SAMPLE), __file__), "must be a folder"),
        (lambda: dpd.load(SAMPLE), "look-up tables, not a model; .* dpd.load_tables"),
        (lambda: dpd.read_model(SAMPLE / "tables.csv"), "look-up tables, not a model"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
