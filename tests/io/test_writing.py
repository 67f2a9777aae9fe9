import os
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.io

from signals_support import assert_holds, signal
from warpband import InputError, io
from warpband._files.access import refuse_overwriting
from warpband.io import _matlab

X = signal(3, 40)


@pytest.fixture(params=["sigmf-meta", "sigmf", "npy", "npz", "mat", "csv", "txt", "cf32"])
def path(request, tmp_path):
    if "sigmf" in request.param:
        pytest.importorskip("sigmf")
    return tmp_path / f"a.{request.param}"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("real", [False, True])
def test_what_is_written_in_pieces_reads_back(path, channels, real):
    x, raw = (X.real if real else X)[:channels], path.suffix == ".cf32"
    path = path.with_suffix(".f32") if raw and real else path
    dtype = "rf32" if real else None
    with io.create(path, channels=channels, sample_rate_hz=1.92e6, dtype=dtype) as writer:
        for piece in np.split(x, [0, 7, 8], axis=1):
            writer.write(piece)
        assert not path.exists()
    rate_hz = assert_holds(path, x, channels=channels if raw else None).sample_rate_hz
    assert rate_hz == (1.92e6 if path.suffix[1:4] in ("sig", "npz", "mat") else None)


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.cf32"])
def test_short_recordings_keep_their_axes(tmp_path, name):
    for channels, length in (1, 1), (2, 2), (3, 1), (3, 2), (3, 3):
        for x in X[:channels, :length], X.real[:channels, :length]:
            io.write(tmp_path / name, io.Recording(x))
            found = io.read(tmp_path / name, channels=channels if name == "a.cf32" else None)
            assert found.samples.tolist() == x.tolist()


def test_numpy_and_scipy_read_what_is_written(tmp_path):
    x = X / np.float32(3)
    for suffix in "npy", "npz", "mat", "csv":
        io.write(tmp_path / f"a.{suffix}", io.Recording(x, 1e6))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), x)
    with np.load(tmp_path / "a.npz") as archive:
        np.testing.assert_array_equal(archive["samples"], x)
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "a.mat")["samples"], x.T)
    table = np.loadtxt(tmp_path / "a.csv", "f4", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(table.view("c8"), x.T)


@pytest.mark.parametrize("x", [X, X.real[:2]])
def test_a_long_matlab_file_is_version_7_3(tmp_path, monkeypatch, x):
    monkeypatch.setattr(_matlab, "_VERSION_5_BYTES", 100)
    io.write(tmp_path / "a.mat", io.Recording(x, 1e6))
    assert scipy.io.matlab.matfile_version(tmp_path / "a.mat") == (2, 0)
    assert assert_holds(tmp_path / "a.mat", x).sample_rate_hz == 1e6


@pytest.mark.parametrize("name", ["a.ci16", "a.npy", "a.npz"])
def test_memory_does_not_grow_with_the_length(tmp_path, name):
    piece = signal(1 << 14)
    tracemalloc.start()
    with io.create(tmp_path / name) as writer:
        for _ in range(128):
            writer.write(piece)
    with io.open(tmp_path / name) as reader:
        assert sum(np.array_equal(own[0], piece) for own in reader.pieces(len(piece))) == 128
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128 * piece.nbytes / 4


def test_integers_round_and_saturate_only_if_asked(tmp_path):
    recording = io.Recording([1 - 1j, 0.01j, 3 - 3j, complex(0, np.inf)])
    with pytest.raises(InputError, match=r"reach inf.*a.ci8 ends at 1.0.*clip=True"):
        io.write(tmp_path / "a.ci8", recording)
    assert not list(tmp_path.iterdir())
    io.write(tmp_path / "a.ci8", io.Recording([1.0000001 - 1j]))
    with io.create(tmp_path / "a.ci8", clip=True) as writer:
        writer.write(recording.samples)
    assert writer.clipped_samples == 2
    io.write(tmp_path / "a.ci8", recording, clip=True)
    assert np.fromfile(tmp_path / "a.ci8", "i1").tolist() == [127, -128, 0, 1, 127, -128, 0, 127]


@pytest.mark.parametrize(
    ("name", "samples", "dtype", "cause"),
    [
        ("a.cvs", X, None, "must say what to write"),
        ("a.cf32", X, "ci16", "says cf32_le"),
        ("a.f32", X, None, "must be real"),
        ("a.ci16", [np.nan], None, "NaN"),
        ("a.csv", X, "ci16", "dtype must be"),
        ("a.npy", X[:, :2], None, "which axis is time"),
        ("none/a.cf32", X, None, "folder that exists"),
        ("a.cf32", np.ones((2, 3, 4)), None, r"\[channels, n\]"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, samples, dtype, cause):
    with pytest.raises(InputError, match=cause):
        io.write(tmp_path / name, io.Recording(samples), dtype=dtype)
    assert not contents(tmp_path)


def test_an_interruption_or_a_full_disk_leaves_the_old_files(path, monkeypatch):
    def interrupted():
        with io.create(path) as writer:
            writer.write(X[1])
            raise KeyboardInterrupt

    def full(descriptor):
        raise OSError(28, "No space left on device")

    io.write(path, io.Recording(X[0]))
    before = contents(path.parent)
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\."):
        io.write(path, io.Recording(X[1]))
    assert contents(path.parent) == before


def test_an_interruption_between_sigmfs_two_files_still_gives_a_pair(tmp_path, monkeypatch):
    def interrupting(self, target):
        monkeypatch.undo()
        self.replace(target)
        raise KeyboardInterrupt

    pytest.importorskip("sigmf")
    io.write(tmp_path / "a.sigmf-meta", io.Recording(X[0]))
    monkeypatch.setattr(Path, "replace", interrupting)
    with pytest.raises(KeyboardInterrupt):
        io.write(tmp_path / "a.sigmf-meta", io.Recording(X))
    assert_holds(tmp_path / "a.sigmf-meta", X)
    assert len(contents(tmp_path)) == 2


def test_an_input_is_recognised_under_another_name(tmp_path):
    (given := tmp_path / "in").touch()
    (tmp_path / "soft").symlink_to(given)
    (tmp_path / "hard").hardlink_to(given)
    os.mkfifo(tmp_path / "pipe")
    refuse_overwriting([tmp_path / "out", None], [given, None])
    for names, cause in [
        (["soft"], "overwrite the input"),
        (["hard"], "overwrite the input"),
        (["out", "out"], "overwrite the other output"),
        (["pipe"], "must name a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            refuse_overwriting([tmp_path / name for name in names], [given])


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "csv", "txt", "i16", "f32"])
def test_arrays_keep_their_shape_and_scale(tmp_path, suffix):
    llr = (X.real * 128).astype(np.int16)
    io.write_array(tmp_path / f"a.{suffix}", llr)
    found = io.read_array(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(found, llr.ravel() if suffix[-1].isdigit() else llr)
    with pytest.raises(InputError, match="whole and in range"):
        io.write_array(tmp_path / "a.u8", llr)


@pytest.mark.parametrize("suffix", ["csv", "npy", "npz", "mat", "f32"])
def test_bfloat16_keeps_its_fractions(tmp_path, suffix):
    values = [0.5, -1.75, 2.5]
    io.write_array(tmp_path / f"a.{suffix}", np.array(values, ml_dtypes.bfloat16))
    assert io.read_array(tmp_path / f"a.{suffix}").ravel().tolist() == values
    io.write(tmp_path / f"b.{suffix}", io.Recording(np.array(values, ml_dtypes.bfloat16)))
    assert io.read(tmp_path / f"b.{suffix}").samples.tolist() == [values]
