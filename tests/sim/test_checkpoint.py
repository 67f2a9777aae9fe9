import contextlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from warpband import InputError, sim, trellis, turbo
from warpband.sim import _links

SAMPLE = Path(__file__).with_name("checkpoint_version_1.json")
SETTINGS = {"block_size": 40, "ebn0_db": [0, 1.5], "iterations": 2, "seed": 7, "frames": 40}
REFERENCE = SETTINGS | {"backend": "reference"}


class Stop(BaseException):
    pass


def stop(*_):
    raise Stop


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(SAMPLE, tmp_path / "counts.json"))


@pytest.mark.parametrize("frame_errors", [None, 3000])
def test_a_resumed_campaign_counts_the_same(fast_backend, frame_errors, tmp_path, monkeypatch):
    monkeypatch.setitem(_links._PIECE_BITS, fast_backend, (40, 40_000))
    whole = SETTINGS | {"frames": 9000, "frame_errors": frame_errors, "backend": fast_backend}
    path, frames = tmp_path / "counts.json", []
    for _ in range(5):
        with pytest.raises(Stop):
            sim.turbo_ber(**whole, checkpoint=path, progress=stop)
        frames.append(json.loads(path.read_text())["points"]["0.0 dB"]["frames"])
    assert frames == [1, 2, 4, 8, 16]
    assert sim.turbo_ber(**whole, checkpoint=path).points == sim.turbo_ber(**whole).points
    assert sim.turbo_ber(**whole, checkpoint=path).bits_per_s == 0
    assert list(tmp_path.iterdir()) == [path]


def test_limits_may_rise_and_points_may_change(fast_backend, tmp_path):
    def run(ebn0_db, **options):
        options |= {"block_size": 64, "ebn0_db": ebn0_db, "backend": fast_backend}
        return sim.trellis_ber(trellis.preset("ccsds"), **options).points

    path = tmp_path / "counts.json"
    path.touch()
    first = run([1, 2], frame_errors=10, checkpoint=path)
    assert run([0, 2], frame_errors=30, checkpoint=path) == run([0, 2], frame_errors=30)
    assert run([1], frames=1, checkpoint=path) == first[:1]


def test_prach_tests_resume_and_do_not_depend_on_each_other(tmp_path):
    rows = [r for r in sim.prach_requirements() if (r.config.format, r.ports) == ("C0", 2)][:2]
    options = {"trials": 500, "checkpoint": tmp_path / "counts.json"}
    with pytest.raises(Stop):
        sim.prach_conformance(rows, progress=stop, **options)
    assert len(json.loads(options["checkpoint"].read_text())["points"]) == 1
    alone = [sim.prach_conformance(row, trials=500) for row in rows]
    assert sim.prach_conformance(rows, **options) == alone
    assert sim.prach_conformance(rows, progress=stop, **options) == alone  # With nothing to count.
    with pytest.raises(InputError, match="made with trials 500, not 600"):
        sim.prach_conformance(rows, **options | {"trials": 600})


def test_version_1_is_read_and_its_seed_still_gives_the_same_frames(path):
    stored = sim.turbo_ber(**REFERENCE, checkpoint=path)
    assert (stored.bits_per_s, stored.points) == (0, sim.turbo_ber(**REFERENCE).points)
    assert json.loads(path.read_text()) == json.loads(SAMPLE.read_text())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 8}, "seed 7, not 8"),
        ({"block_size": 48}, "block_size 40, not 48"),
        ({"iterations": 3}, "iterations 2, not 3"),
        ({"algorithm": "max-log"}, "algorithm 'scaled-max-log', not 'max-log'"),
        ({"schedule": turbo.Schedule(subblocks=2)}, "subblocks 1, not 2"),
        ({"backend": "cpu"}, "backend 'reference', not 'cpu'"),
    ],
)
def test_other_settings_are_refused(path, change, cause):
    with pytest.raises(InputError, match=cause):
        sim.turbo_ber(**REFERENCE | change, checkpoint=path)
    assert path.read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version": 1', b'"version": 2', "its version must be 1"),
        (b"warpband campaign", b"notes", "JSON of another kind"),
        (b'"frames": 40', b'"frames": 1', "frame_errors must be an integer from 0 to 1"),
        (b"{", b"", "cannot be read as a campaign's checkpoint"),
        (b"{", b"[" * 50_000, "cannot be read as a campaign's checkpoint"),
    ],
    ids=["newer", "foreign", "impossible", "damaged", "nested"],
)
def test_other_files_are_refused_and_kept(path, old, new, cause):
    path.write_bytes(content := SAMPLE.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=cause):
        sim.turbo_ber(**REFERENCE, checkpoint=path)
    assert path.read_bytes() == content


def test_a_missing_folder_is_found_before_any_work(tmp_path):
    with pytest.raises(InputError, match="folder that exists"):
        sim.turbo_ber(**REFERENCE, checkpoint=tmp_path / "absent" / "counts.json", progress=stop)


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.integers(0, SAMPLE.stat().st_size),
    st.integers(0, 6),
    st.sampled_from([b"0", b"-1", b"9" * 30, b"1e999", b"null", b"[]", b"{}"]) | st.binary(),
)
def test_a_damaged_checkpoint_is_refused_or_gives_rates(path, at, cut, patch):
    whole = SAMPLE.read_bytes()
    path.write_bytes(whole[:at] + patch + whole[at + cut :])
    with contextlib.suppress(InputError):
        for point in sim.turbo_ber(**REFERENCE | {"frames": 1}, checkpoint=path).points:
            assert 0 <= point.ber_interval[0] <= point.ber <= point.ber_interval[1] <= 1
