"""Viterbi, BCJR and Baum-Welch."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpband import channel, trellis
from warpband._runtime import arrays
from warpband.bench._baselines import hmmlearn, sionna
from warpband.bench._case import Case, Figures, Setup, placed, require
from warpband.bench._frames import Frames, least_frames
from warpband.bench._results import Data

_EBN0_DB = 3.0
_FRAME_BITS = 1024
_DISTINCT_BITS = 1 << 23  # A larger batch repeats its frames.
_STATES, _SYMBOLS, _ITERATIONS = 16, 32, 5


def cases(setup: Setup) -> Iterator[Case]:
    bits, home = setup.size(cuda=1 << 26, cpu=1 << 20), setup.home
    batch, fewer = (max(bits // (share * _FRAME_BITS), 1) for share in (1, 8))
    wifi, lte = trellis.preset("ieee802.11"), trellis.preset("lte")
    terminated = replace(lte, termination="zero")
    frames = _frames_for(setup, wifi, batch, _FRAME_BITS)
    usual = _decoding(setup, "Viterbi", wifi, batch, _FRAME_BITS, home)
    yield replace(usual, rivals=sionna.viterbi(setup, frames, wifi))
    if setup.backend == "cuda":
        yield _decoding(setup, "Viterbi", wifi, fewer, _FRAME_BITS, "pinned")
        yield _decoding(setup, "Viterbi", wifi, fewer, _FRAME_BITS, "host")
    yield _decoding(setup, "Viterbi", wifi, 1, _FRAME_BITS, "host")
    yield _stream(setup, bits // 2)
    yield _decoding(setup, "Viterbi", terminated, batch, _FRAME_BITS, home)
    yield _decoding(setup, "Viterbi", lte, max(bits // 512, 1), 40, home)
    yield _decoding(setup, "Viterbi", trellis.preset("wcdma"), fewer, _FRAME_BITS, home)
    yield _decoding(setup, "Bcjr", wifi, fewer, _FRAME_BITS, home)
    yield _training(setup, 1000)


def batched(setup: Setup, factor: int) -> Iterator[Case]:
    batch = factor * setup.size(cuda=16384, cpu=512)
    yield _decoding(setup, "Viterbi", trellis.preset("ieee802.11"), batch, _FRAME_BITS, setup.home)
    yield _stream(setup, factor * max(setup.size(cuda=1 << 22, cpu=1 << 19), _FRAME_BITS))
    yield _training(setup, factor * 400)


def _frames(home: Data, code: trellis.ConvolutionalCode, count: int, size: int) -> Frames:
    bits = np.random.default_rng(0).integers(0, 2, (count, size), np.uint8)
    llr = channel.bpsk_llr(
        code.encode(placed(bits, home)), ebn0_db=_EBN0_DB, rate=code.rate, seed=1
    )
    return Frames(bits, llr, _EBN0_DB)


def _frames_for(setup: Setup, code: trellis.ConvolutionalCode, batch: int, size: int) -> Frames:
    count = min(max(batch, least_frames(setup)), _DISTINCT_BITS // size)
    return setup.kept(_frames, setup.home, code, 1 if size > _FRAME_BITS else count, size)


def _stream(setup: Setup, bits: int) -> Case:
    code, size = trellis.preset("ccsds"), max(bits, 2 * _FRAME_BITS)
    return _decoding(setup, "Viterbi", code, 1, size, setup.home)


def _decoding(
    setup: Setup, decoder: str, code: trellis.ConvolutionalCode, batch: int, size: int, data: Data
) -> Case:
    frames, soft = _frames_for(setup, code, batch, size), decoder == "Bcjr"
    settings = {
        "generators": list(code.generators),
        "constraint_length": code.constraint_length,
        "termination": code.termination,
        "frame_bits": size,
    }
    words = ["BCJR log-MAP" if soft else decoder, f"{2 ** (code.constraint_length - 1)} states"]
    words += [f"rate 1/{len(code.generators)}"] + ["tail-biting"] * (
        code.termination == "tail-biting"
    )
    for_peers = setup.backend != "cuda" and not soft and not code.inverted
    return frames.case(
        setup,
        functools.partial(getattr(trellis, decoder), code, **setup.options),
        lambda result: result < 0 if soft else result,
        batch,
        data,
        settings,
        name=", ".join([*words, f"{_EBN0_DB:g} dB", f"{batch} x {size} bits"]),
        task=functools.partial(frames.task, "viterbi", setup, batch) if for_peers else None,
    )


def _training(setup: Setup, steps: int) -> Case:
    rng, count = np.random.default_rng(0), setup.size(cuda=1000, cpu=100)
    shapes = (_STATES, None), (_STATES, _STATES), (_SYMBOLS, _STATES)
    numbers = [rng.dirichlet(np.ones(size), rows) for size, rows in shapes]
    sequences = placed(rng.integers(0, _SYMBOLS, (count, steps)), setup.home)
    model = trellis.HiddenMarkovModel(*numbers, **setup.options)

    def check(trained: trellis.HiddenMarkovModel) -> Figures:
        before, after = (
            arrays.to_host(m.log_likelihood(sequences)).sum() for m in (model, trained)
        )
        few = arrays.to_host(sequences[:2, :200])
        ours, judged = (
            trellis.baum_welch(model, few, iterations=1, backend=name).transition
            for name in (setup.backend, "reference")
        )
        require(after > before, "the likelihood fell")
        require(np.allclose(ours, judged), "other transitions than the reference's")
        return {}

    def build() -> functools.partial[trellis.HiddenMarkovModel]:
        fresh = trellis.HiddenMarkovModel(*numbers, **setup.options)
        return functools.partial(trellis.baum_welch, fresh, sequences, iterations=_ITERATIONS)

    return Case(
        name=f"Baum-Welch, {_STATES} states, {count} x {steps} steps",
        settings={"states": _STATES, "batch": count, "steps": steps, "iterations": _ITERATIONS},
        data=setup.home,
        work=_ITERATIONS * count * steps / 1e6,
        unit="Mstep/s",
        build=build,
        check=check,
        rivals=hmmlearn.rivals(model, sequences),
    )
