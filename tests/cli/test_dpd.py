"""``warpband dpd``, from files to files as a new user runs it."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from dpd_support import BAND, MP16, noise, ofdm, random_model
from report_support import Page
from support import arrays, data_path
from warpband import channel, dpd, io
from warpband.io import _reader

AHEAD = dpd.memory_polynomial(order=3, taps=2, look_ahead=3)
QUICK = "--order 7 --taps 4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result_of(run, line):
    status, text, error = run(f"{line} --json")
    assert (status, error) == (0, "")
    return json.loads(text)


def test_csv_captures_to_a_model_and_a_predistorted_sigmf_file(run):
    """A user's own data, as it was saved."""
    sigmf, files = pytest.importorskip("sigmf"), data_path("dpd/csv_excerpt/DPA_200MHz")
    pair, band = f"{files}/train_input.csv {files}/train_output.csv", "--bandwidth 200e6"
    framing = "--carriers 10 --frame-length 2560"
    fit = result_of(run, f"dpd fit {pair} --sample-rate 800e6 {band} {framing} -o model.npz")
    (own,) = fit["antennas"]
    assert own["measured"]["evm_db"] == pytest.approx(-20.2, abs=0.5)
    assert own["measured"]["aclr_lower_db"] == pytest.approx(-31.3, abs=1)
    assert (
        run(f"dpd apply model.npz {files}/test_input.csv --sample-rate 800e6 -o out.sigmf-meta")[0]
        == 0
    )
    written = sigmf.sigmffile.fromfile("out.sigmf-meta")
    assert written.get_global_field("core:sample_rate") == 800e6
    # The PA model is another model than the command's own, from a longer capture.
    data = arrays("dpd/dpa_200mhz.npz")
    pa_model = dpd.fit_amplifier(
        data["x_train"], data["y_train"], dpd.memory_polynomial(order=7, taps=24)
    )
    output = pa_model(written.read_samples())
    assert dpd.nmse_db(data["x_test"][:2560], output, trim=128, remove_gain=True) < -35


def test_an_unaligned_mat_capture_to_a_model_and_its_coefficients(run):
    capture = data_path("dpd/apa_200mhz_unaligned.mat")
    status, _, error = run(f"dpd fit {capture} {capture}")
    assert (status, "'x', 'y', choose one by name with --sent-variable," in error) == (2, True)
    line = f"dpd fit {capture} --sent-variable x --captured-variable y --bandwidth 200e6 {QUICK}"
    (own,) = result_of(run, f"{line} -o model.npz")["antennas"]
    assert own["delay_samples"] == pytest.approx(137.45, abs=0.05)
    assert (
        own["simulated_predistorted"]["aclr_upper_db"]
        < -42
        < own["simulated_back_off"]["aclr_upper_db"]
    )
    assert result_of(run, "dpd export model.npz -o dpd.mat")["basis"][0] == "x[n]"
    for model in "model.npz", "dpd.mat":
        assert run(f"dpd apply {model} {capture} --variable x -o out.npz")[0] == 0
        expected = dpd.load("model.npz")(io.read(capture, variable="x").samples)
        np.testing.assert_allclose(io.read("out.npz").samples, expected, atol=1e-5)


def test_fit_takes_one_file_of_both_signals_or_a_capture_at_another_rate(run):
    sent = ofdm()[:4096]
    captured = channel.RappAmplifier()(sent)
    io.write("both.npy", io.Recording([sent, captured]))
    status, text, error = run(f"dpd fit both.npy {QUICK} --samples 3000")
    assert (status, "simulated, predistorted" in text, "only 3000 of the 4096" in error) == (
        0,
        True,
        True,
    )
    io.write("sent.npz", io.Recording(sent, 4e8))
    fast = dpd.resample(captured, from_rate_hz=4, to_rate_hz=5)
    io.write("captured.dat", io.Recording(fast / np.abs(fast).max()), dtype="ci16")
    fit = result_of(run, f"dpd fit sent.npz captured.dat --dtype ci16 --captured-rate 5e8 {QUICK}")
    assert (fit["sample_rate_hz"], fit["antennas"][0]["coherence"] > 0.99) == (4e8, True)


@pytest.mark.parametrize(("antennas", "length"), [(1, 1000), (2, 1000), (1, 2)])
def test_apply_in_pieces_equals_the_whole_signal(run, backend, monkeypatch, antennas, length):
    monkeypatch.setattr(_reader, "PIECE_VALUES", 300)
    model, x = random_model(AHEAD, antennas), noise(antennas, length)
    model.save("model.npz")
    x.T.astype("c8").tofile("in.cf32")
    line = f"dpd apply model.npz in.cf32 --channels {antennas} -o out.cf32 --backend {backend}"
    assert result_of(run, line)["samples"] == length
    found = np.fromfile("out.cf32", "c8").reshape(length, antennas).T
    np.testing.assert_allclose(found, model(x, backend="reference"), atol=1e-4)


@pytest.fixture
def bench():
    dpd.Model(MP16, np.eye(16)[0], limit=10).save("model.npz")
    np.save("in.npy", 5 * noise(200))
    np.save("real.npy", noise(200).real)
    np.save("two.npy", noise(2, 200))
    np.save("nan.npy", np.append(noise(200), np.nan))


def test_progress_shows_on_a_terminal_and_only_on_standard_error(run, bench, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    status, text, error = run("dpd apply model.npz in.npy -o out.npy --json")
    assert (status, json.loads(text)["samples"], "200/200" in error) == (0, 200, True)


@pytest.mark.parametrize("unit", [32768, 2, 1 / 32768])
def test_apply_refuses_another_scale_until_it_is_given(run, unit):
    random_model(MP16, 1, limit=1).save("model.npz")
    np.save("x.npy", unit * ofdm())
    line = "dpd apply model.npz x.npy -o out.npy --backend reference"
    status, _, error = run(line)
    assert (status, "--scale multiplies" in error, os.path.exists("out.npy")) == (2, True, False)
    assert run(f"{line} --scale {1 / unit}")[0] == 0
    expected = dpd.load("model.npz")(ofdm(), backend="reference")
    np.testing.assert_allclose(io.read("out.npy").samples[0], expected, atol=1e-6)


def test_apply_interpolates_reduces_the_crest_factor_and_counts_limited_samples(run):
    x = dpd.nr_waveform(bandwidth_hz=20e6, sample_rate_hz=30.72e6).samples
    np.save("x.npy", x)
    basis = dpd.memory_polynomial(order=1, taps=1)
    dpd.Model(basis, [1], limit=10**0.35 * x.std(), sample_rate_hz=122.88e6).save("model.npz")
    line = "dpd apply model.npz x.npy -o out.npy --backend reference --sample-rate 30.72e6 --json"
    assert "give --bandwidth" in run(f"{line} --interpolation 4")[2]
    assert "change --interpolation" in run(f"{line} --bandwidth 20e6 --interpolation 2")[2]
    assert "must hold the signal" in run(f"{line} --bandwidth 10e6 --interpolation 4")[2]
    line += " --bandwidth 20e6 --interpolation 4 --papr"
    facts = json.loads(run(f"{line} 6.5")[1])
    y = np.load("out.npy").ravel()
    assert (facts["sample_rate_hz"], facts["limited_samples"], len(y)) == (122.88e6, 0, 4 * len(x))
    assert dpd.papr_db(y) == pytest.approx(6.5, abs=0.4)
    assert (y[::4] - x).std() < 0.08 * x.std()
    facts = json.loads(run(f"{line} 7.5")[1])
    at_limit = abs(np.load("out.npy")) > 10**0.35 * x.std() * (1 - 1e-6)
    assert facts["limited_samples"] == at_limit.sum() > 100


def test_apply_refuses_another_rate_and_clipping(run, bench):
    dpd.Model(MP16, np.eye(16)[0], sample_rate_hz=8e8).save("model.npz")
    line = "dpd apply model.npz in.npy -o out.ci16 --backend reference --sample-rate"
    status, _, error = run(f"{line} 4e8")
    assert (status, "800 MHz, but is at 400 MHz" in error) == (2, True)
    status, _, error = run(f"{line} 8e8")
    assert (status, "ends at 1.0" in error, Path("out.ci16").exists()) == (2, True, False)
    beyond = (abs(np.load("in.npy").astype("c8").view("f4")) > 1).reshape(-1, 2).any(axis=1)
    assert result_of(run, f"{line} 8e8 --clip")["clipped_samples"] == beyond.sum() > 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("apply model.npz in.npy -o in.npy", "would overwrite the input"),
        ("apply model.npz in.npy -o ./model.npz", "would overwrite the input"),
        ("apply model.npz a.sigmf-data -o a.sigmf-meta", "would overwrite the input"),
        ("apply model.npz in.npy -o none/out.npy", "folder that exists"),
        ("apply in.npy model.npz -o out.npy", "in.npy cannot be read as a model"),
        ("apply model.npz none.npy -o out.npy", "No such file"),
        ("apply model.npz real.npy -o out.npy", "real samples"),
        ("apply model.npz two.npy -o out.npy", "1 antennas, but has 2"),
        ("apply model.npz nan.npy -o out.npy", "sample 200 is NaN"),
        ("fit in.npy in.npy", "the same signal"),
        ("fit in.npy", "name a second file"),
        ("fit two.npy --order 7", "--order and --taps"),
        ("fit two.npy --bandwidth 1e6", "needs --sample-rate"),
        ("fit two.npy -o two.npy", "would overwrite the input"),
        ("fit two.npy -o model.csv", "dpd export"),
        ("export model.npz -o c.txt", "format"),
        ("export model.npz -o c.csv --backend gpu", "backend must be"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(run, bench, line, cause):
    before = sorted(os.listdir())
    status, text, error = run(f"dpd {line}")
    assert (status, text, error.count("\n"), sorted(os.listdir())) == (2, "", 1, before)
    assert cause in error


def poor_bench(drive, seed):
    """Late, at any gain and phase, noisy, and with a glitch."""
    random = np.random.default_rng(seed)
    output = np.pad(channel.RappAmplifier()(drive), (0, 400))
    captured = channel.delay(output, delay_samples=random.uniform(20, 300))
    captured += noise(len(captured), seed=seed, level=1e-3)
    captured[random.integers(400, len(drive))] = 2
    return captured * random.uniform(0.5, 2) * np.exp(7j * random.random())


def test_four_rounds_through_files_on_a_poor_bench(run):
    drive = ofdm(8192)
    np.save("x.npy", drive)
    line = "dpd learn x.npy y.npy --state state.npz --drive next.npy -o model.npz --json"
    options = "--sample-rate 491.52e6 --bandwidth 100e6 --terms 16"
    for seed, more in enumerate([options, options, "", "--report loop.html"]):
        np.save("y.npy", poor_bench(drive, seed))
        status, text, _ = run(f"{line} {more}")
        assert status == 0
        drive = io.read("next.npy").samples[0]
    output = channel.RappAmplifier()(dpd.load("model.npz")(ofdm(seed=2), backend="reference"))
    assert dpd.aclr(output, **BAND).worse_db < -58
    measured_db = [each["aclr_lower_db"][0] for each in json.loads(text)["rounds"]]
    assert measured_db[0] > -36 > -50 > measured_db[3]
    assert "ACLR of each round" in Path("loop.html").read_text()

    before = Path("state.npz").read_bytes()
    np.save("other.npy", ofdm(8192, seed=3))
    for wrong, cause in [
        (line, "already given in round 4"),
        (f"{line} --terms 8", "--terms must be as in the first round"),
        (line.replace("x.npy", "other.npy"), "signal must be as in the first round"),
        (line.replace("y.npy", "other.npy"), "do not correlate"),
        (line.replace("state.npz", "model.npz").replace("-o model.npz", ""), "no state_version"),
    ]:
        status, _, error = run(wrong)
        assert (status, cause in error, Path("state.npz").read_bytes()) == (2, True, before)


def start_long_apply(**settings):
    pytest.importorskip("sigmf")
    dpd.Model(dpd.memory_polynomial(order=1, taps=1), [1]).save("model.npz")
    with open("in.cf32", "wb") as file:
        file.truncate(1 << 31)
    line = "-m warpband dpd apply model.npz in.cf32 -o out.sigmf-meta --backend reference"
    return subprocess.Popen(
        [sys.executable, *line.split()], stderr=subprocess.PIPE, text=True, **settings
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_one_line_and_no_file(number):
    process = start_long_apply(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    while process.poll() is None and not any(
        entry.name.endswith(".partial") and entry.stat().st_size for entry in os.scandir()
    ):
        time.sleep(0.01)
    process.send_signal(number)
    assert process.communicate()[1] == f"warpband: stopped by {number.name}\n"
    assert (process.returncode, sorted(os.listdir())) == (128 + number, ["in.cf32", "model.npz"])


def test_running_out_of_room_leaves_one_line_and_no_file():
    process = start_long_apply(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))
    )
    assert process.communicate()[1] == "warpband: out.sigmf-data: File too large\n"
    assert (process.returncode, sorted(os.listdir())) == (1, ["in.cf32", "model.npz"])


def test_a_closed_pipe_ends_the_command_quietly(bench, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "warpband", "dpd", "export", "model.npz", "-o", "c.csv"]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (1, b"")


def test_seams_between_frames_and_swapped_files_are_named(run):
    files = data_path("dpd/csv_excerpt/DPA_200MHz")
    line = f"dpd fit {files}/train_input.csv {files}/train_output.csv --sample-rate 800e6"
    assert "give --frame-length" in run(f"{line} --bandwidth 200e6")[1]
    assert "give --frame-length" not in run(f"{line} --bandwidth 200e6 --frame-length 2560")[1]
    pair = f"{files}/train_output.csv {files}/train_input.csv"
    status, _, error = run(f"dpd fit {pair} --sample-rate 800e6 --bandwidth 200e6 {QUICK}")
    assert (status, "swapped" in error) == (2, True)


def test_a_signal_is_measured_from_the_files_alone(run):
    band = "--bandwidth 10e6 --carriers 2"
    line = f"dpd signal {band} --sample-rate 61.44e6 --papr 7 --bits-per-symbol 8 --seed 3"
    made = result_of(run, f"{line} --output-dtype ci16 --peak 0.9 -o x.sigmf-meta")
    assert made["papr_db"] == pytest.approx(7, abs=0.3)
    (x,) = io.read("x.sigmf-meta").samples
    looped = np.tile(x, 2)[9999:80_000]
    np.save("y.npy", [channel.RappAmplifier()(drive * looped) for drive in (0.05, 1.5)])

    status, text, _ = run(f"dpd measure x.sigmf-meta y.npy {band} --json")
    result = json.loads(text)
    linear, driven = result["antennas"]
    assert (status, result["passed"], result["evm_limit_percent"]) == (1, False, 3.5)
    assert linear["evm_percent"] == pytest.approx(made["evm_percent"], rel=0.05)
    assert (linear["aclr_passed"], driven["aclr_passed"]) == (True, False)

    line = f"dpd measure x.sigmf-meta y.npy {band} --report m.html"
    status, text, _ = run(line)
    assert (status, "fails ACLR and EVM" in text, "FAIL" in text) == (1, True, True)
    page = Page(Path("m.html"))
    assert ["ACLR limit, \N{MINUS SIGN}45 dB" in plot for plot in page.plots] == [True, False] * 2
    assert f"{driven['evm_percent']:.2f} %" in page.text
    assert run(f"dpd measure x.sigmf-meta y.npy {band} --aclr-limit -9 --evm-limit 50")[0] == 0
    status, _, error = run("dpd measure x.sigmf-meta y.npy --bandwidth 10e6")
    assert (status, "is 2 x 5 MHz at 30 kHz in FR1, which contradicts --carriers" in error) == (
        2,
        True,
    )


def test_tables_are_exported_or_the_remedy_is_named(run):
    random_model(MP16, 1, limit=1).save("model.npz")
    result = result_of(run, "dpd export model.npz --tables 128 --bits 14 -o fpga")
    tables = dpd.load_tables("fpga")
    assert (result["tables"], tables.entries, tables.bits) == (4, 128, 14)
    random_model(dpd.volterra(delays=[0, 1]), 1).save("volterra.npz")
    for line, message in {
        "volterra.npz --tables 256 -o other": "--for-tables",
        "model.npz --tables 1 -o other": "--tables must be",
        "model.npz --bits 12 -o other.csv": "give --tables",
        "model.npz --tables 8 -o model.npz": "must be a folder",
    }.items():
        status, _, error = run(f"dpd export {line}")
        assert (status, message in error) == (2, True), error
    assert not list(Path().glob("other*"))
