"""Streams as a demodulator gives them, and the check of how well input fits its code."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from trellis.exhaustive import K7, RECURSIVE, noisy

from warpband import InputError, trellis
from warpband.trellis import ConvolutionalCode, Reading
from warpband.trellis._receiver import frames, stream

CCSDS = trellis.preset("ccsds")
LTE = trellis.preset("lte")
CPU = {"backend": "cpu"}
replace = dataclasses.replace


def received(code, shape, ebn0_db, seed=0):
    return noisy(code, shape, (2 * code.rate * 10 ** (ebn0_db / 10)) ** -0.5, seed)


def errors(found, sent, start, stop):
    """Among sent[start:stop], wherever slips have moved them."""
    shifted = (found[start + shift : stop + shift] for shift in range(-8, 9))
    return min(np.count_nonzero(part != sent[start:stop]) for part in shifted)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_VALUES", 6000)
    monkeypatch.setattr(stream, "_MARGIN_VALUES", 2000)


@pytest.mark.parametrize("rate", ["1/2", "2/3", "3/4", "5/6", "7/8"])
def test_every_phase_is_found_and_cut_steps_give_no_bits(rate):
    code = trellis.preset("ccsds", rate=rate)
    bits, llr = received(code, 3000, 7)
    columns = np.sum(code.puncturing or [[1], [1]], axis=0)
    starts = np.resize(columns, 20).cumsum()
    for late in range(1, columns.sum() + 1):
        found = trellis.decode_stream(llr.ravel()[late:-1], code, **CPU)
        first = np.searchsorted(starts, late)
        assert (found.fits, found.slips, found.fades) == (True, (), ())
        assert (found.skipped, len(found.bits)) == (starts[first] - late, 2998 - first)
        np.testing.assert_array_equal(found.bits[20:-20], bits[first + 21 : -21])


@pytest.mark.parametrize(("rate", "ebn0_db"), [("1/2", 5), ("3/4", 6)])
def test_the_phase_is_found_after_slips_and_held_through_a_fade(small_blocks, rate, ebn0_db):
    code = trellis.preset("ccsds", rate=rate)
    bits, llr = received(code, 30_000, ebn0_db)
    llr = llr.ravel() * np.geomspace(1, 0.01, llr.size, dtype="f4")
    at = {bit: round(bit / code.rate) for bit in (3010, 9000, 14_000, 19_000, 24_000)}
    fade = slice(at[14_000], at[19_000])
    llr[fade] = 0.1 * np.random.default_rng(1).normal(size=llr[fade].size)
    llr = np.insert(np.delete(llr, [at[3010], at[24_000]]), at[9000], 1)
    found = trellis.decode_stream(iter(np.array_split(llr, 37)), code, **CPU)
    assert found.fits
    np.testing.assert_allclose(found.slips, [3010, 9000, 24_000], atol=60)
    np.testing.assert_allclose(found.fades, [(14_000, 19_000)], atol=500)
    for start, stop in (20, 2900), (3100, 8900), (9100, 13_900), (19_100, 23_900), (24_100, 29_900):
        assert errors(found.bits, bits, start, stop) == 0
    np.testing.assert_array_equal(trellis.decode_stream(llr, code, **CPU).bits, found.bits)
    unsynchronised = trellis.decode_stream(llr[: len(llr) // 4 * 4], code, sync=False, **CPU)
    assert (unsynchronised.fits, unsynchronised.better) == (False, Reading(code, sync=True))


def test_a_code_that_shows_the_sign_follows_a_flip():
    code = ConvolutionalCode(generators=(0o7, 0o5), constraint_length=3, termination="none")
    bits, llr = received(code, 2000, 9)
    llr[:1200] *= -1
    found = trellis.decode_stream(llr, code, backend="reference")
    np.testing.assert_allclose(found.slips, [1200], atol=10)
    assert np.count_nonzero(found.bits != bits) < 10


@pytest.mark.parametrize("rate", ["2/3", "7/8"])
def test_long_noise_has_no_slips(rate):
    noise = np.random.default_rng(4).normal(size=1_100_000).astype("f4")
    found = trellis.decode_stream(noise, trellis.preset("ccsds", rate=rate), **CPU)
    assert (found.fits, found.slips, found.fades) == (False, (), ((0, found.block_size - 1),))


def test_a_short_burst_in_long_noise_fits():
    bits, llr = received(CCSDS, 600, 4)
    noise = np.random.default_rng(2).normal(0, 3, 200_001).astype("f4")
    found = trellis.decode_stream(np.insert(noise, 150_001, llr.ravel()), CCSDS, **CPU)
    assert found.fits
    assert errors(found.bits[75_000:], bits, 30, 570) == 0


@pytest.mark.parametrize(
    "code",
    [K7, replace(K7, termination="truncated"), trellis.preset("ieee802.11", rate="3/4"), RECURSIVE],
)
def test_blocks_give_what_the_whole_frame_gives(small_blocks, code):
    _, llr = received(code, 8000, 2.5)
    whole = trellis.decode_frames(llr, code, **CPU)
    np.testing.assert_array_equal(whole.bits, trellis.Viterbi(code, **CPU).decode(llr))
    found = trellis.decode_stream(llr, code, sync=False, **CPU)
    np.testing.assert_array_equal(found.bits, whole.bits, strict=True)
    rate = ((llr < 0) != code.encode(whole.bits)).mean()
    assert found.fits & whole.fits
    assert found.channel_error_rate == whole.channel_error_rate == pytest.approx(rate)


def test_soft_output_in_blocks(small_blocks):
    _, llr = received(RECURSIVE, 7000, 2)
    found = trellis.decode_stream(llr, RECURSIVE, sync=False, soft=True, **CPU)
    expected = trellis.Bcjr(RECURSIVE, **CPU).decode(llr)
    np.testing.assert_allclose(found.llr, expected, atol=1e-3)


@pytest.mark.parametrize(
    "sent",
    [
        Reading(replace(CCSDS, generators=(0o133, 0o171), inverted=(0,))),
        Reading(replace(CCSDS, inverted=())),
        Reading(replace(CCSDS, generators=(0o117, 0o155))),
        Reading(CCSDS, sync=True),
    ],
)
@pytest.mark.parametrize("quantise", [np.sign, np.positive])
def test_a_better_reading_is_named(sent, quantise):
    llr = quantise(received(sent.code, 300, 6)[1]).ravel()
    llr = llr[1:-1] if sent.sync else llr
    for found in (
        trellis.decode_stream(llr, CCSDS, sync=False, **CPU),
        trellis.decode_frames(llr.reshape(-1, 2), CCSDS, **CPU),
    ):
        assert (found.fits, found.better) == (False, sent)


@pytest.mark.parametrize("size", [60, 9000])
def test_the_ends_show_the_sign_and_the_termination(size):
    _, llr = received(K7, (3, size), 6)
    assert trellis.decode_frames(-llr, K7, **CPU).better == Reading(K7, negate=True)
    assert trellis.decode_stream(-llr[0], K7, sync=False, **CPU).better == Reading(K7, negate=True)
    assert trellis.decode_frames(llr[:, 9:-9], K7, **CPU).better.code.termination == "none"


def test_noise_and_other_codes_do_not_fit():
    noise = np.random.default_rng(3).normal(size=(400, 40, 3)).astype("f4")
    other = received(trellis.preset("wcdma"), 3000, 6)[1]
    for found in (
        trellis.decode_frames(noise, LTE, **CPU),
        trellis.decode_stream(noise.ravel(), CCSDS, **CPU),
        trellis.decode_stream(np.sign(noise).ravel(), CCSDS, **CPU),
        trellis.decode_stream(np.zeros(100, "f4"), CCSDS, **CPU),
        trellis.decode_stream(other, CCSDS, **CPU),
    ):
        assert (found.fits, found.better) == (False, None)


@pytest.mark.parametrize("size", [1, 8, 40, 300, 3000])
def test_weak_and_short_frames_fit(size):
    for seed in range(4):
        assert trellis.decode_stream(received(K7, size, 0, seed)[1], K7, sync=False, **CPU).fits
        assert trellis.decode_frames(received(K7, (20, size), 0, seed)[1], K7, **CPU).fits
    assert trellis.decode_frames(received(LTE, (30, 40), -1, size)[1], LTE, **CPU).fits


def test_a_few_bad_hard_decisions_are_not_noise():
    for seed in range(30):
        llr = np.sign(received(CCSDS, 3 + seed, 0, seed)[1])
        assert trellis.decode_stream(llr, CCSDS, **CPU).fits


def test_a_carrier_before_the_data_is_not_taken_for_another_code():
    llr = np.concatenate([np.ones(20_000, "f4"), received(CCSDS, 10_000, 4)[1].ravel()])
    assert trellis.decode_stream(llr, CCSDS, **CPU).fits


def test_memory_does_not_grow_with_the_stream():
    piece = received(replace(CCSDS, termination="tail-biting"), 1 << 18, 8)[1].ravel()
    peaks = []
    for count in 3, 3, 12:  # The first run compiles.
        tracemalloc.start()
        # With more threads, the peak depends on how many happen to hold their scratch at once.
        found = trellis.decode_stream(iter([piece] * count), CCSDS, write=len, threads=1, **CPU)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (found.block_size, found.bits, found.fits) == (12 << 18, None, True)
    assert peaks[2] < peaks[1] + piece.nbytes / 2


@pytest.mark.parametrize(
    ("arrange", "size"),
    [
        (np.ravel, 500),
        (lambda llr: llr, None),
        (lambda llr: llr.reshape(len(llr), -1), None),
        (lambda llr: llr.swapaxes(1, 2), None),
    ],
    ids=["flat", "steps", "rows", "generators"],
)
def test_a_file_of_frames_is_read_in_batches(tmp_path, monkeypatch, arrange, size):
    monkeypatch.setattr(frames, "BATCH_VALUES", 30_000)
    bits, llr = received(K7, (2000, 500), 9)
    np.save(path := tmp_path / "llr.npy", np.ascontiguousarray(arrange(llr)))
    trellis.decode_frames(llr[:20], K7, **CPU)  # Compiles.
    tracemalloc.start()
    found = trellis.decode_file(path, K7, block_size=size, threads=1, **CPU)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found.bits, bits)
    assert found.fits
    assert peak < 0.75 * llr.nbytes


@pytest.mark.parametrize(
    ("llr", "code", "message"),
    [
        (np.ones(90), LTE, "tail-biting"),
        (np.ones(90), replace(RECURSIVE, puncturing=[[1, 1, 0], [1, 0, 1]]), "catastrophic"),
        (np.ones(91), CCSDS, "ends inside a step; sync=True"),
        (np.ones(12), K7, "too few"),
        (iter([]), CCSDS, "too few"),
        (np.ones((3, 90)), CCSDS, "one flat stream"),
        ([1, np.nan], CCSDS, "NaN"),
    ],
)
def test_bad_streams_are_refused(llr, code, message):
    with pytest.raises(InputError, match=message):
        trellis.decode_stream(llr, code, sync=False, backend="reference")


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("soft", [False, True])
def test_erasures_that_hide_the_state_at_a_cut_are_refused(sync, soft):
    code = trellis.preset("ieee802.11")
    bits = np.random.default_rng(0).integers(0, 2, 12_000)
    llr = 4.0 - 8.0 * code.encode(bits)
    llr[2500:3500, 1] = 0  # Between two cuts
    found = trellis.decode_stream(llr.ravel(), code, sync=sync, soft=soft, backend="reference")
    np.testing.assert_array_equal(found.bits[: len(bits)], bits)
    llr[3500:7000, 1] = 0
    with pytest.raises(InputError, match=r"has output \d erased for 168 steps.* stream is cut"):
        trellis.decode_stream(llr.ravel(), code, sync=sync, soft=soft, backend="reference")
