"""The decoder's contract, on every back end."""

import numpy as np
import pytest

import support
import warpband
from signals_support import blocks, frame_errors
from warpband import InputError, sim, turbo
from warpband.turbo._decoding.plan import Plan

ALGORITHMS = {"scaled-max-log": "err_scaled6", "max-log": "err_maxlog6", "log-map": "err_logmap6"}


def test_soft_output_vectors():
    for case in support.cases("turbo/turbo_soft_output.npz"):
        decoder = turbo.Decoder(
            block_size=case["K"],
            iterations=case["iterations"],
            algorithm=case["algorithm"].replace("max-log-map", "max-log"),
            schedule=turbo.Schedule(subblocks=1),
            backend="reference",
        )
        np.testing.assert_allclose(decoder.decode(case["llr"], soft=True).llr, case["app"], 0, 1e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_noisy_vectors(backend, algorithm):
    for case in support.cases("turbo/turbo_noisy.npz"):
        settings = {"block_size": case["K"], "algorithm": algorithm, "llr_scale": 1 / 8}
        errors = frame_errors(turbo.Decoder(backend=backend, **settings), case["llr_q3"], case["c"])
        assert errors <= np.count_nonzero(case[ALGORITHMS[algorithm]]) + 2, (
            case["K"],
            case["ebn0_db"],
        )


def test_every_block_size(backend):
    for size in turbo.BLOCK_SIZES[:: 9 if backend == "reference" else 1]:
        bits, llr = blocks(size, 3, 4.5 if size < 400 else 2.5)
        result = turbo.Decoder(block_size=size, stop="crc24b", backend=backend).decode(llr)
        assert result.crc_ok.all(), size
        np.testing.assert_array_equal(result.bits, bits)


@pytest.mark.parametrize("scale", [1, 0.001, 500])
def test_frame_errors_at_the_waterfall(fast_backend, scale):
    bits, llr = blocks(6144, 1000, 0.8)
    assert (
        frame_errors(turbo.Decoder(block_size=6144, backend=fast_backend), scale * llr, bits) <= 5
    )


@pytest.mark.parametrize("iterations", [2, 6, 12, 100])
def test_the_factor_rises_to_one_for_the_last_half_iteration(iterations):
    factors = Plan(40, iterations, None, "scaled-max-log", turbo.Schedule()).factors
    assert factors == sorted(factors)
    assert (factors[0], factors[-2]) == (21 / 32, 1)
    assert factors[-3] < 1


def test_the_error_floor_is_below_that_of_aff3ct(cupy):
    limits = {"frames": 400_000, "frame_errors": None}
    (point,) = sim.turbo_ber(block_size=6144, ebn0_db=0.8, backend="cuda", **limits).points
    assert point.frame_errors < 3.74e-4 * point.frames


def test_strong_signals_have_no_errors(fast_backend):
    decoder = turbo.Decoder(block_size=6144, backend=fast_backend)
    for ebn0_db in range(3, 41):
        bits, llr = blocks(6144, 16, ebn0_db, seed=ebn0_db)
        assert frame_errors(decoder, llr, bits) == 0


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int64, np.float16, np.float64])
def test_input_types_and_soft_output_in_their_units(backend, dtype):
    _, llr = blocks(512, 3, 1.5)
    steps = np.rint(8 * llr).clip(-127, 127).astype(np.float32)
    decoder = turbo.Decoder(block_size=512, iterations=2, backend=backend)
    result, expected = decoder.decode(steps.astype(dtype), True), decoder.decode(steps / 8, True)
    np.testing.assert_allclose(result.llr, 8 * expected.llr, rtol=1e-5)
    np.testing.assert_array_equal(result.bits, result.llr < 0)
    assert (result.iterations.tolist(), result.crc_ok) == ([2, 2, 2], None)


def test_llr_scale_tells_log_map_what_a_step_is_worth(backend):
    steps = np.rint(64 * blocks(512, 2, 1)[1]).astype(np.int16)
    settings = {"block_size": 512, "algorithm": "log-map", "backend": backend}
    expected = turbo.Decoder(**settings).decode(steps / 64, soft=True).llr
    for result in (
        turbo.Decoder(llr_scale=1 / 64, **settings).decode(steps, soft=True),
        turbo.Decoder(**settings).decode(steps, soft=True, llr_scale=1 / 64),
    ):
        np.testing.assert_allclose(result.llr, 64 * expected, rtol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("size", [104, 1056])
def test_each_block_stops_at_its_own_crc(backend, size):
    bits, llr = map(
        np.concatenate, zip(*(blocks(size, 3, db, "crc24a") for db in (9, -5, 2.5)), strict=True)
    )
    decoder = turbo.Decoder(block_size=size, stop="crc24a", iterations=5, backend=backend)
    result = decoder.decode(llr, soft=True)
    assert result.crc_ok.tolist() == 3 * [True] + 3 * [False] + 3 * [True]
    assert result.iterations[:6].tolist() == [1, 1, 1, 5, 5, 5]
    np.testing.assert_array_equal(result.bits[result.crc_ok], bits[result.crc_ok])
    for index in (0, 4, 8):
        np.testing.assert_array_equal(result.llr[index], decoder.decode(llr[index], soft=True).llr)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("certain", [np.inf, 1e30])
def test_certainty(backend, algorithm, certain):
    bits, llr = blocks(1024, 4, 0.5)
    known = np.float32(certain) * (1 - 2 * turbo.encode(bits).astype(np.float32))
    llr[0], llr[1:, 0, ::3] = known[0], known[1:, 0, ::3]
    llr = llr.clip(-1e6, 1e6) if backend == "reference" and np.isfinite(certain) else llr
    result = turbo.Decoder(block_size=1024, algorithm=algorithm, backend=backend).decode(llr, True)
    np.testing.assert_array_equal(result.bits, bits)
    assert not np.isnan(result.llr).any()


def test_hard_decisions_at_the_largest_float(fast_backend):
    bits, _ = blocks(512, 2, 0)
    llr = np.finfo(np.float32).max * (1 - 2 * turbo.encode(bits).astype(np.float32))
    assert frame_errors(turbo.Decoder(block_size=512, backend=fast_backend), llr, bits) == 0


@pytest.mark.kernels
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_few_values_of_another_size_do_not_set_the_level(backend, factor):
    bits, llr = blocks(512, 3, 4)
    chosen = np.s_[:, 2, :] if factor < 1 else np.s_[:, 0, :40]
    llr[chosen] = factor * (1 - 2.0 * turbo.encode(bits))[chosen]
    llr[:, 2, ::2] = blocks(512, 3, 4)[1][:, 2, ::2]
    assert frame_errors(turbo.Decoder(block_size=512, backend=backend), llr, bits) == 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_erasures_do_not_pass_as_zeros(backend, algorithm):
    llr = np.zeros((3, 3, 516))
    llr[1], llr[2, 1, :50] = 1, 1
    decoder = turbo.Decoder(block_size=512, stop="crc24a", algorithm=algorithm, backend=backend)
    assert decoder.decode(llr).crc_ok.tolist() == [False, True, False]


@pytest.mark.kernels
def test_a_long_block_is_scaled_whatever_a_sample_of_it_misses(cupy):
    bits, llr = blocks(2112, 7, 3)
    certain = 1 - 2.0 * turbo.encode(bits)
    llr[0, 1, 5] = llr[1, 2, -1] = np.nan
    llr[2, 0, 4:8] = np.inf * certain[2, 0, 4:8]
    llr[3, 0, 4:8] = 1e30 * certain[3, 0, 4:8]
    llr[4, 0, ::3] = 1e6 * certain[4, 0, ::3]
    llr[5].reshape(-1, 4)[::7] = 0
    decoder = turbo.Decoder(block_size=2112, stop="crc24b", backend="cuda")
    result = decoder.decode(cupy.asarray(llr), soft=True)
    assert result.valid.get().tolist() == 2 * [False] + 5 * [True]
    np.testing.assert_array_equal(result.bits.get(), bits)
    np.testing.assert_array_equal(result.llr.get()[6], decoder.decode(llr[6], soft=True).llr)


def test_nan_is_refused_by_name(backend):
    _, llr = blocks(40, 3, 3)
    llr[1, 2, 43] = np.nan
    with pytest.raises(InputError, match=r"llr \(block 1\) holds NaN"):
        turbo.Decoder(block_size=40, backend=backend).decode(llr)


@pytest.mark.kernels
def test_gpu_arrays_stay_on_the_gpu_and_flag_nan(cupy, backend):
    bits, llr = blocks(512, 3, 4)
    llr[1, 0, 0] = np.nan
    unaligned = cupy.asarray(np.r_[np.float32(0), llr.ravel()])[1:].reshape(llr.shape)
    result = turbo.Decoder(block_size=512, stop="crc24b", backend=backend).decode(unaligned)
    assert result.valid.get().tolist() == result.crc_ok.get().tolist() == [True, False, True]
    np.testing.assert_array_equal(result.bits.get(), bits)


@pytest.mark.parametrize("batch", [(), (0,), (2, 0), (2, 3)])
def test_batches_views_and_lists(backend, batch):
    bits, llr = blocks(40, 1, 6)
    view = np.broadcast_to(np.asfortranarray(llr[0]), (*batch, 3, 44))
    decoder = turbo.Decoder(block_size=40, stop="crc24b", backend=backend)
    for result in map(decoder.decode, [view, view.tolist()] if view.size else [view]):
        assert result.iterations.shape == result.crc_ok.shape == result.valid.shape == batch
        np.testing.assert_array_equal(result.bits, np.broadcast_to(bits[0], (*batch, 40)))


@pytest.mark.kernels
def test_a_later_call_leaves_an_earlier_result(backend):
    (bits, llr), decoder = blocks(512, 2, 4), turbo.Decoder(block_size=512, backend=backend)
    results = [decoder.decode(block, soft=True) for block in llr]
    np.testing.assert_array_equal([result.bits for result in results], bits)
    np.testing.assert_array_equal([result.llr < 0 for result in results], bits)


def test_threads_change_nothing():
    _, llr = blocks(504, 301, 1)
    one, three = (turbo.Decoder(block_size=504, backend="cpu", threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.decode(llr, True).llr, three.decode(llr, True).llr)


def test_a_host_batch_goes_through_the_gpu_in_pieces(cupy):
    bits, llr = blocks(6144, 7, 2)
    steps, pool = np.rint(4 * llr).astype(np.int8), cupy.get_default_memory_pool()
    before, decoder = pool.used_bytes(), turbo.Decoder(block_size=6144, backend="cuda")
    assert frame_errors(decoder, np.tile(steps, (1000, 1, 1, 1)), bits) == 0
    assert pool.used_bytes() - before < 100e6
    pinned = warpband.pinned_empty((200, *steps.shape), np.int8)
    pinned[...] = steps
    assert frame_errors(decoder, pinned, bits) == 0


@pytest.mark.parametrize(
    "setting", [{"block_size": 41}, {"iterations": 0}, {"stop": "crc16"}, {"algorithm": "sova"}]
)
def test_wrong_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        turbo.Decoder(**{"block_size": 40, **setting})


@pytest.mark.parametrize(
    "llr", [np.zeros(132), np.zeros((3, 44), complex), np.zeros((3, 44), np.uint8)]
)
def test_wrong_input_is_refused(llr):
    with pytest.raises(InputError, match="llr must"):
        turbo.Decoder(block_size=40, backend="reference").decode(llr)
