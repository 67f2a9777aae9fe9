"""Predistortion: streaming at the paper's sizes and beyond, and the fit of a whole array."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import warpband
from warpband import channel, dpd
from warpband._runtime import arrays
from warpband._runtime.arrays import INT16_FULL_SCALE, Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.memory import address
from warpband.bench._measure import Row, Setup, measure, require, row

_ANTENNAS = 128
_GPU_SAMPLES = 1 << 20  # For each antenna: a gigabyte in all, far beyond any cache.
_HOST_SAMPLES = {"cuda": 1 << 18, "cpu": 1 << 14, "reference": 1 << 11}
_CHECKED_SAMPLES = 512
_FIT_SAMPLES = 32768
_EITHER_WAY = 4  # cudaMemcpyDefault


def rows(setup: Setup) -> Iterator[Row]:
    """Rates count the samples of all antennas together."""
    paper = {
        f"order {order}, taps {taps}": dpd.memory_polynomial(order=order, taps=taps)
        for order, taps in [(3, 1), (5, 2), (7, 4), (9, 4)]
    }
    usual = "order 7, taps 4"
    line = channel.AmplifierArray(abs, antennas=_ANTENNAS).neighbours
    large = {"GMP, 124 terms": _gmp(124), "GMP, 312 terms": _gmp(312)}
    if setup.backend == "cuda":
        large["crossover, 3 x 124 terms"] = dpd.crossover(_gmp(124), line)
        for name, basis in (paper | large).items():
            yield _on_gpu(setup, name, basis, "complex64")
        for format in ("int16", "float16"):
            yield _on_gpu(setup, usual, paper[usual], format)
    elif setup.backend == "cpu":
        for name, basis in (paper | large).items():
            if name != usual:
                yield _on_host(setup, name, basis, "complex64")
    for format in ("complex64", "int16"):
        yield _on_host(setup, usual, paper[usual], format)
    yield _fit(setup, usual, paper[usual])


def _gmp(terms: int) -> dpd.Basis:
    """Linear, aligned and moved envelopes, each with its own taps and look-ahead."""
    linear, aligned, moved, shift = {
        124: ((20, 4), (5, 1), (3, 1), 2),
        312: ((40, 8), (10, 2), (6, 2), 3),
    }[terms]
    part = functools.partial(dpd.generalised_memory_polynomial, even_orders=True)
    return (
        part(order=1, taps=linear[0], look_ahead=linear[1])
        + part(order=7, taps=aligned[0], look_ahead=aligned[1])
        + part(order=5, taps=moved[0], look_ahead=moved[1], lag=shift, lead=shift)
    )


def _model(basis: dpd.Basis) -> dpd.Model:
    """A plain gain, disturbed differently on each antenna."""
    pairs = np.random.default_rng(1).standard_normal((_ANTENNAS, len(basis), 2))
    coefficients = pairs.view(complex)[..., 0] * 0.1 / len(basis)
    coefficients[:, basis.terms.index(dpd.Term(delays=(0,)))] += 1
    return dpd.Model(basis, coefficients, limit=0.95)


@functools.cache
def _signal(samples: int, format: str) -> HostArray:
    """OFDM, shifted differently on each antenna."""
    one = dpd.ofdm_signal(
        samples=samples, sample_rate_hz=491.52e6, bandwidth_hz=100e6, peak=0.9, seed=1
    )
    signal = np.stack([np.roll(one, 251 * antenna) for antenna in range(_ANTENNAS)])
    if format == "complex64":
        return signal
    pairs = signal.view(np.float32).reshape(_ANTENNAS, samples, 2)
    return (pairs * (INT16_FULL_SCALE if format == "int16" else 1)).astype(format)


def _streamed(setup: Setup, name: str, model: dpd.Model, block: Array, out: Array) -> Row:
    case = f"{_ANTENNAS} antennas, {name}, {block.dtype}"
    stream = dpd.Predistorter(model, backend=setup.backend, threads=setup.threads)
    stream.process(block, out=out)
    judge = dpd.Predistorter(model, backend="reference")
    span = model.basis.memory_samples + model.basis.look_ahead_samples
    expected = judge.process(arrays.to_host(block[:, -_CHECKED_SAMPLES:]))[:, span:]
    found = arrays.to_host(out[:, -expected.shape[1] :])
    tolerance = {"complex64": 1e-5, "float16": 1e-3, "int16": 1}[block.dtype.name]
    require(np.abs(found - expected).max() <= tolerance, case)
    samples = _ANTENNAS * block.shape[1]
    call = functools.partial(stream.process, block, out=out)
    result = row("dpd", case, setup, call, samples / 1e9, "GS/s", arrays.on_gpu(block))
    sustained = {f"antennas_at_{rate}_MS/s": 1e3 * result.rate // rate for rate in (100, 500)}
    return replace(result, details=sustained)


def _against(result: Row, name: str, seconds: float) -> Row:
    """The row with another way to handle as many samples: its rate, and the ratio to that."""
    ratio = seconds / result.median_s
    return replace(
        result,
        details=result.details | {f"{name}_GS/s": result.rate / ratio, f"over_{name}": ratio},
    )


def _on_gpu(setup: Setup, name: str, basis: dpd.Basis, format: str) -> Row:
    part = cp.asarray(_signal(_HOST_SAMPLES["cpu"], format))
    # A small card gets a shorter block: input and output then take an eighth of its memory.
    samples = min(_GPU_SAMPLES, cp.cuda.Device().mem_info[1] // (128 * _ANTENNAS))
    block = cp.concatenate([part] * (samples // part.shape[1]), axis=1)
    out = cp.empty_like(block)
    result = _streamed(setup, name, _model(basis), block, out)
    copy = measure(lambda: _copy(out, block, cp.cuda.get_current_stream()), setup.seconds, True)
    return _against(result, "copy", copy.median_s)


def _on_host(setup: Setup, name: str, basis: dpd.Basis, format: str) -> Row:
    signal = _signal(_HOST_SAMPLES[setup.backend], format)
    allocate = warpband.pinned_empty if setup.backend == "cuda" else np.empty
    block, out = allocate(signal.shape, format), allocate(signal.shape, format)
    block[...] = signal
    model = _model(basis)
    result = _streamed(setup, name, model, block, out)
    if setup.backend == "cuda":
        return _against(result, "two_way_transfer", _two_way_s(block, out, setup.seconds))
    if (len(basis), format) != (16, "complex64"):
        return result
    plain = functools.partial(_with_numpy, block, model.coefficients.reshape(_ANTENNAS, 4, 4))
    require(np.abs(plain() - model(block, backend=setup.backend)).max() < 1e-5, "NumPy baseline")
    return _against(result, "numpy", measure(plain, setup.seconds).median_s)


def _copy(target: Array, source: Array, stream: Array) -> None:
    pointers = (int(address(array)) for array in (target, source))
    cp.cuda.runtime.memcpyAsync(*pointers, source.nbytes, _EITHER_WAY, stream.ptr)


def _two_way_s(source: HostArray, sink: HostArray, seconds: float) -> float:
    """The time to move one pinned array to the GPU while another comes back."""
    arrived, leaving = cp.asarray(source), cp.asarray(source)
    inward, outward = (cp.cuda.Stream(non_blocking=True) for _ in range(2))

    def both() -> None:
        _copy(arrived, source, inward)
        _copy(sink, leaving, outward)
        inward.synchronize()
        outward.synchronize()

    return measure(both, seconds).median_s


def _with_numpy(signal: HostArray, coefficients: HostArray) -> HostArray:
    """The baseline: Horner's rule in complex64, an antenna at a time to stay in the cache."""
    result = np.zeros_like(signal)
    for x, y, table in zip(signal, result, coefficients.astype(np.complex64), strict=True):
        power = x.real**2 + x.imag**2
        for tap, orders in enumerate(table.T):
            gain = orders[-1] * power
            for coefficient in orders[-2:0:-1]:
                gain += coefficient
                gain *= power
            gain += orders[0]
            gain *= x
            y[tap:] += gain[: len(x) - tap]
    return result


def _fit(setup: Setup, name: str, basis: dpd.Basis) -> Row:
    on_gpu = setup.backend == "cuda"
    antennas = _ANTENNAS if on_gpu else 4
    case = f"fit, {antennas} antennas, {name}, {_FIT_SAMPLES} samples"
    array = channel.AmplifierArray(channel.RappAmplifier(), antennas=antennas, spread=0.1, seed=1)
    sent = _signal(_FIT_SAMPLES, "complex64")[:antennas]
    captured = array(sent)
    x, y = map(cp.asarray if on_gpu else np.asarray, (sent, captured))
    call = functools.partial(
        dpd.fit_predistorter, x, y, basis, backend=setup.backend, threads=setup.threads
    )
    linearised = array(call()(sent, backend=setup.backend))
    before, after = (dpd.nmse_db(sent, v, remove_gain=True) for v in (captured, linearised))
    require((after < before - 10).all(), case)
    result = row("dpd", case, setup, call, sent.size / 1e6, "MS/s", on_gpu)
    return replace(result, details={"least_nmse_gain_db": float((before - after).min())})
