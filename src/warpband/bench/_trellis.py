"""Viterbi, BCJR and Baum-Welch."""

import functools
import importlib.util
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from warpband import trellis
from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband.bench._measure import Row, Setup, require, row

_EBN0_DB = 3.0
_DISTINCT_BITS = 1 << 19  # Larger batches repeat these.
_STATES, _SYMBOLS, _ITERATIONS = 16, 32, 5


def rows(setup: Setup) -> Iterator[Row]:
    settings: dict[str, Any] = {"backend": setup.backend, "threads": setup.threads}
    bits = {"cuda": 1 << 26, "cpu": 1 << 20, "reference": 1 << 14}[setup.backend]
    wifi, lte = trellis.preset("ieee802.11"), trellis.preset("lte")
    viterbi: Any = functools.partial(trellis.Viterbi, **settings)
    cases: list[tuple[str, Any, int, int]] = [
        ("Viterbi, 64 states", viterbi(wifi), bits // 1024, 1024),
        ("Viterbi, 64 states", viterbi(wifi), 1, 1024),
        ("Viterbi, 64 states, stream", viterbi(trellis.preset("ccsds")), 1, bits),
        ("Viterbi, LTE tail-biting", viterbi(lte), bits // 512, 40),
        ("Viterbi, 256 states", viterbi(trellis.preset("wcdma")), bits // 4096, 1024),
        ("BCJR log-MAP, 64 states", trellis.Bcjr(wifi, **settings), bits // 8192, 1024),
    ]
    for name, decoder, frames, size in cases:
        yield from _decoding(f"{name}, {frames} x {size} bits", setup, decoder, frames, size)
    yield from _training(setup, settings)


def _places(setup: Setup) -> list[Any]:
    return [cp, np] if setup.backend == "cuda" else [np]


def _decoding(case: str, setup: Setup, decoder: Any, frames: int, size: int) -> Iterator[Row]:
    rng, code = np.random.default_rng(0), decoder.code
    if size > _DISTINCT_BITS:  # A tail-biting word can follow itself.
        code = replace(code, termination="tail-biting")
    distinct = min(size, _DISTINCT_BITS)
    sent = rng.integers(0, 2, (min(frames, _DISTINCT_BITS // distinct), distinct), np.uint8)
    signal = 1 - 2 * code.encode(sent).astype(np.float32)
    variance = 0.5 / code.rate / 10 ** (_EBN0_DB / 10)
    llr = (signal + variance**0.5 * rng.standard_normal(signal.shape, np.float32)) * (2 / variance)

    def repeated(xp: Any, array: HostArray) -> Array:
        repeats = -(-frames // len(array)), size // distinct, 1
        return xp.tile(xp.asarray(array), repeats[: array.ndim])[:frames]

    for xp in _places(setup):
        call = functools.partial(decoder.decode, repeated(xp, llr))
        decided = call() < 0 if isinstance(decoder, trellis.Bcjr) else call()
        ber = float((decided != repeated(xp, sent)).mean())
        require(ber < 1e-3 + 50 / decided.size, case)  # A few bursts weigh much in a small batch.
        work = decided.size / 1e6
        yield row("trellis", case, setup, call, work, "Mbit/s", xp is cp, ebn0_db=_EBN0_DB, ber=ber)


def _training(setup: Setup, settings: dict[str, Any]) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    shapes = (_STATES, None), (_STATES, _STATES), (_SYMBOLS, _STATES)
    numbers = [rng.dirichlet(np.ones(size), count) for size, count in shapes]
    model = trellis.HiddenMarkovModel(*numbers, **settings)
    sequences = rng.integers(0, _SYMBOLS, (2 if setup.backend == "reference" else 1000, 1000))
    case = f"Baum-Welch, {_STATES} states, {len(sequences)} x 1000 steps"
    work = _ITERATIONS * sequences.size / 1e6
    ours, judged = (
        trellis.baum_welch(model, sequences[:2], iterations=1, backend=name)
        for name in (setup.backend, "reference")
    )
    require(np.allclose(ours.transition, judged.transition), case)
    details = {}
    if setup.backend != "reference" and importlib.util.find_spec("hmmlearn"):
        seconds, transition = _hmmlearn(numbers, sequences)
        once = trellis.baum_welch(model, sequences, iterations=1)
        require(np.allclose(once.transition, transition), case)
        details["hmmlearn_rate"] = sequences.size / 1e6 / seconds
    for xp in _places(setup):
        given = xp.asarray(sequences)
        call = functools.partial(trellis.baum_welch, model, given, iterations=_ITERATIONS)
        yield row("trellis", case, setup, call, work, "Mstep/s", arrays.on_gpu(given), **details)


def _hmmlearn(numbers: list[HostArray], sequences: HostArray) -> tuple[float, HostArray]:
    """One iteration in its faster mode, "scaling": the best time of three, and the transitions."""
    hmm = importlib.import_module("hmmlearn.hmm")
    times = []
    for _ in range(3):
        peer = hmm.CategoricalHMM(_STATES, n_iter=1, init_params="", implementation="scaling")
        peer.startprob_, peer.transmat_, peer.emissionprob_ = numbers
        start = time.perf_counter()
        peer.fit(sequences.reshape(-1, 1), [sequences.shape[1]] * len(sequences))
        times.append(time.perf_counter() - start)
    return min(times), peer.transmat_
