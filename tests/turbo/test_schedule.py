import itertools

import numpy as np
import pytest

from signals_support import blocks, frame_errors
from warpband import InputError, sim, turbo
from warpband._runtime.cuda.gpu import Gpu
from warpband.turbo import Schedule

kernels = pytest.mark.kernels


def _distance(backend, size, schedule, algorithm, stop=None):
    """How far the soft output is from the reference's under the same schedule."""
    _, llr = blocks(size, 3, 1.0)
    settings = {"block_size": size, "iterations": 3, "algorithm": algorithm, "stop": stop}
    decoder = turbo.Decoder(schedule=schedule, backend=backend, **settings)
    judge = turbo.Decoder(schedule=decoder.schedule, backend="reference", **settings)
    found, expected = decoder.decode(llr, soft=True), judge.decode(llr, soft=True)
    np.testing.assert_array_equal(found.bits, found.llr < 0)
    return np.linalg.norm(found.llr - expected.llr) / np.linalg.norm(expected.llr)


@pytest.mark.parametrize(("algorithm", "rounding"), [("log-map", 1e-3), ("scaled-max-log", 0.04)])
@pytest.mark.parametrize(
    ("size", "subblocks", "training", "remember"),
    [
        pytest.param(1056, 32, 5, True, marks=kernels),
        pytest.param(504, 7, 0, True, marks=kernels),
        pytest.param(128, 16, 8, True, marks=kernels),
        (1024, 1, 0, True),
        (1024, 64, 0, False),
        (1024, 16, 41, False),
        (960, 40, 24, True),
        (960, 24, 32, True),
        (960, 30, 16, True),
        (960, 120, 8, True),
        (6144, 512, 4, True),
    ],
)
def test_subblocks_and_recovery_are_honoured(
    fast_backend, algorithm, rounding, size, subblocks, training, remember
):
    schedule = Schedule(subblocks=subblocks, training=training, next_iteration_init=remember)
    assert _distance(fast_backend, size, schedule, algorithm) < rounding


@kernels
def test_a_gpu_with_no_paired_integers_and_little_shared_memory(cupy, monkeypatch):
    make = Gpu.__init__

    def turing(gpu, *args, **kwargs):
        make(gpu, *args, **kwargs)
        gpu.has_dpx, gpu.shared_limit = False, 58 << 10

    monkeypatch.setattr(Gpu, "__init__", turing)
    assert _distance("cuda", 6144, None, "scaled-max-log", "crc24b") < 0.04


@pytest.mark.parametrize(
    ("state", "both_ways", "branch", "radix"), list(itertools.product(*3 * [(False, True)], (2, 4)))
)
def test_trellis_level_schemes_change_only_the_rounding(cupy, state, both_ways, branch, radix):
    schedule = Schedule(
        subblocks=8,
        training=(5, 0, 63, 40)[state + 2 * branch],
        state_parallel=state,
        forward_backward=both_ways,
        branch_parallel=branch,
        radix=radix,
        shared_percent=75 * (radix == 4),
    )
    algorithm, stop = ("log-map", "crc24b") if state == both_ways else ("max-log", None)
    assert _distance("cuda", 504, schedule, algorithm, stop) < 1e-4


def test_each_recovery_scheme_helps(backend):
    bits, llr = blocks(1024, 60, 1.5)

    def errors(training, remember):
        schedule = Schedule(subblocks=64, training=training, next_iteration_init=remember)
        return frame_errors(
            turbo.Decoder(block_size=1024, schedule=schedule, backend=backend), llr, bits
        )

    assert errors(0, False) > max(errors(12, False), errors(0, True)) > errors(12, True)


def test_the_decoder_shows_what_the_block_size_allows():
    asked = Schedule(subblocks=256, training=100, radix=4)
    for size, subblocks, training in [(6144, 256, 24), (6080, 190, 32), (40, 5, 8)]:
        chosen = turbo.Decoder(block_size=size, schedule=asked, backend="reference").schedule
        assert chosen == Schedule(subblocks=subblocks, training=training, radix=4)


@pytest.mark.parametrize(
    "setting", [{"subblocks": 513}, {"training": -1}, {"radix": 8}, {"state_parallel": "yes"}]
)
def test_wrong_schedules_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Schedule(**setting)


def test_a_chosen_schedule_keeps_its_loss(fast_backend):
    settings = {"block_size": 1024, "backend": fast_backend}
    chosen = turbo.choose_schedule(max_latency_s=60, max_loss_db=0.1, **settings)
    bits, llr = blocks(1024, 2000, 0.7)
    whole = frame_errors(turbo.Decoder(schedule=Schedule(subblocks=1), **settings), llr, bits)
    assert (
        frame_errors(turbo.Decoder(schedule=chosen, **settings), blocks(1024, 2000, 0.83)[1], bits)
        < whole
    )
    with pytest.raises(InputError, match=r"no schedule meets .* the fastest takes"):
        turbo.choose_schedule(max_latency_s=1e-9, max_loss_db=1, **settings | {"block_size": 40})


def test_the_study_ranks_the_recovery_schemes():
    points = list(sim.turbo_study(frames=2, backend="cpu"))
    needs = {(p.scheme, p.subblocks): p.ebn0_db for p in points if p.part == "figures 3 and 4"}
    assert needs["TS-0", 512] > needs["TS-4", 512] > needs["NII+TS-4", 512] > needs["NII+TS-4", 16]
    assert [p.published["ebn0_db"] for p in points if p.published] == [1.7, 1.7, 1.3, 1.3, 1.1]
