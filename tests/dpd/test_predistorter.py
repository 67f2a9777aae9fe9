import itertools
import threading

import numpy as np
import pytest
from numba.core import event

import warpband
from dpd_support import GMP312, MP16, by_definition, noise, random_model
from warpband import InputError, dpd
from warpband._runtime.cuda import gpu

# Every kind of term, and a memory too long for a thread's registers.
MIXED = (
    dpd.generalised_memory_polynomial(
        order=4, taps=2, lag=1, lead=1, look_ahead=1, even_orders=True, conjugate=True, dc=True
    )
    + dpd.volterra(delays=[-2, 11])
    + dpd.Basis([dpd.Term(power=3, envelope_delay=2), dpd.Term(delays=(3,), power=6)])
)
NEIGHBOURS = [[2, 1], [], [0]]
BASES = {
    "polynomial": MP16,
    "mixed": MIXED,
    "crossover": dpd.crossover(MIXED, NEIGHBOURS),
    "short crossover": dpd.crossover(MP16, NEIGHBOURS),
}
THROUGH = dpd.Model(MP16, np.eye(16)[0])


def streamed(stream, signal, cuts):
    edges = [0, *cuts, signal.shape[1]]
    parts = [stream.process(signal[:, a:b]) for a, b in itertools.pairwise(edges)]
    return np.concatenate([*parts, stream.flush()], axis=1)[:, stream.latency_samples :]


def pairs(signal, dtype):
    parts = np.stack([signal.real, signal.imag], axis=-1)
    return (np.rint(parts * 32768) if dtype == "int16" else parts).astype(dtype)


def values(samples):
    if samples.dtype.kind == "c":
        return samples
    return samples.astype(float) @ [1, 1j] / (32768 if samples.dtype == np.int16 else 1)


@pytest.mark.kernels
@pytest.mark.parametrize("name", BASES)
def test_uneven_chunks_equal_the_definition(backend, name):
    model, x = random_model(BASES[name], 3, limit=[0.5, 9, 0.7]), noise(3, 2601)
    expected = by_definition(model, x)
    stream = dpd.Predistorter(model, backend=backend)
    assert stream.backend == backend
    for cuts in [], [0, 1, 2, 5, 5, 18, 531, 2100]:  # The second run also shows that flush resets.
        np.testing.assert_allclose(streamed(stream, x, cuts), expected, atol=2e-6)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("name", "source", "sink"),
    [
        ("polynomial", "int16", None),
        ("polynomial", "float16", None),
        ("polynomial", "int16", "complex64"),
        ("polynomial", "complex64", "int16"),
        ("mixed", "float16", "int16"),
    ],
)
def test_sample_formats(backend, name, source, sink):
    model, x = random_model(BASES[name], 3, limit=0.9), noise(3, 2403)
    x = x if source == "complex64" else pairs(x, source)
    y = streamed(dpd.Predistorter(model, output_format=sink, backend=backend), x, [7, 1208])
    assert y.dtype == (sink or source)
    step = {"complex64": 2e-6, "float16": 3.6e-4, "int16": 0.73 / 32768}[y.dtype.name]
    np.testing.assert_allclose(values(y), by_definition(model, values(x)), atol=step)


@pytest.mark.kernels
def test_int16_saturates_and_counts(backend):
    stream = dpd.Predistorter(THROUGH, output_format="int16", backend=backend)
    y = stream.process(
        np.array([32767.4, -32768.4j, 32767.6, -32768.6j, 1e5 - 1e5j, 1.5, np.nan]) / 32768
    )
    assert y.tolist() == [[32767, 0], [0, -32768]] * 2 + [[32767, -32768], [2, 0], [0, 0]]
    assert stream.clipped_samples == 4
    stream.reset()
    stream.process(np.full(1001, 2j))
    assert stream.clipped_samples == 1005


def test_128_antennas_in_uneven_chunks(fast_backend):
    model, x = random_model(MP16, 128), noise(128, 5000)
    y = streamed(dpd.Predistorter(model, backend=fast_backend, threads=2), x, [1, 3, 700, 701])
    assert abs(y - by_definition(model, x)).max() < 1e-5


@pytest.mark.parametrize(
    "basis",
    [
        GMP312,
        dpd.Basis([dpd.Term(delays=(191,), power=14, envelope_delay=-64), dpd.Term(delays=(0,))]),
        dpd.Basis([dpd.Term()]),
    ],
    ids=["312 terms", "longest reach", "constant"],
)
def test_extreme_bases(fast_backend, basis):
    model, x = random_model(basis, 2), noise(2, 1500)
    y = streamed(dpd.Predistorter(model, backend=fast_backend), x, [100, 130])
    np.testing.assert_allclose(y, by_definition(model, x), atol=3e-6)


@pytest.mark.parametrize("unit", [1e-9, 3e4, 1e9])
def test_any_unit_of_amplitude(backend, unit):
    model, x = random_model(MP16, 1), noise(300)
    orders = np.array([term.order for term in MP16.terms])
    scaled = dpd.Model(MP16, model.coefficients * unit ** (1.0 - orders))
    np.testing.assert_allclose(
        scaled(x * unit, backend=backend) / unit, by_definition(model, x)[0], atol=2e-6
    )


@pytest.mark.parametrize("samples", [0, 1, 2, 3, 50])
def test_a_whole_signal_comes_out_aligned_in_its_own_shape(backend, samples):
    model, x = random_model(MIXED, 1), noise(samples)
    y = model(x, backend=backend)
    assert (y.shape, y.dtype, model(x[None], backend=backend).shape) == (
        x.shape,
        x.dtype,
        (1, samples),
    )
    np.testing.assert_allclose(y, by_definition(model, x)[0], atol=2e-6)


def test_look_ahead_delays_the_stream(backend):
    stream = dpd.Predistorter(dpd.Model(MIXED, np.eye(len(MIXED))[1]), backend=backend)
    assert stream.latency_samples == 2
    assert stream.process([1j, 2j, 3j]).tolist() == [0, 0, 1j]
    assert stream.flush().tolist() == [2j, 3j]


@pytest.mark.kernels
def test_update_changes_the_coefficients_and_keeps_the_state(backend):
    old, new, x = random_model(MP16, 3), random_model(MP16, 3, limit=0.3, seed=5), noise(3, 400)
    stream = dpd.Predistorter(old, backend=backend)
    first = stream.process(x[:, :150])
    stream.update(new)
    stream.warmup(input_format="int16", samples=64)
    np.testing.assert_allclose(
        stream.process(x[:, 150:]), by_definition(new, x)[:, 150:], atol=2e-6
    )
    np.testing.assert_allclose(first, by_definition(old, x)[:, :150], atol=2e-6)
    for other in random_model(MIXED, 3), random_model(MP16, 2):
        with pytest.raises(InputError, match="same basis and antennas"):
            stream.update(other)
    assert stream.model is new


def test_updates_from_another_thread_fall_between_blocks(backend):
    models = [dpd.Model(MP16, gain * np.eye(16)[0]) for gain in (1, 2)]
    stream = dpd.Predistorter(models[0], backend=backend)
    updater = threading.Thread(target=lambda: [stream.update(m) for m in models * 50])
    updater.start()
    blocks = [stream.process(np.ones(3000, np.complex64)) for _ in range(20)]
    updater.join()
    assert all(set(block) in ({1}, {2}) for block in blocks)


def test_the_limiter_is_never_exceeded_and_keeps_the_phase(backend):
    x = noise(5000, level=3)
    y = dpd.Model(MP16, np.eye(16)[0], limit=0.7)(x, backend=backend)
    assert abs(y.astype(complex)).max() <= 0.7
    np.testing.assert_allclose(y, x / np.maximum(abs(x) / 0.7, 1), atol=1e-6)


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["polynomial", "crossover"])
def test_limited_samples_are_counted(backend, name):
    x, limit = noise(3, 1301), np.array([0.3, 9, 0.5])
    over = abs(by_definition(random_model(BASES[name], 3), x)) > limit[:, None]
    stream = dpd.Predistorter(random_model(BASES[name], 3, limit=limit), backend=backend)
    stream.warmup()
    streamed(stream, x, [7, 600])
    assert (stream.limited_samples, stream.clipped_samples) == (over.sum(), 0)
    assert over.sum() > 40


@pytest.mark.kernels
@pytest.mark.parametrize(("name", "sink"), [("polynomial", "complex64"), ("crossover", "int16")])
def test_outputs_that_overflow_float32_are_still_limited(backend, name, sink):
    model, x = random_model(BASES[name], 3, limit=0.7), noise(3, 1301)
    clean = model(x, backend=backend, output_format=sink)
    x[:, 700:] *= np.logspace(0, 9, 601)
    stream = dpd.Predistorter(model, output_format=sink, backend=backend)
    y, expected = streamed(stream, x, [900]), by_definition(model, x)
    np.testing.assert_allclose(values(y), expected, atol=1e-4)
    np.testing.assert_array_equal(y[:, :690], clean[:, :690])
    assert stream.limited_samples == np.isclose(abs(expected), 0.7).sum()


@pytest.mark.kernels
@pytest.mark.parametrize("gain", [1, 1e25])
def test_int16_input_is_limited_whatever_the_gain(backend, gain):
    model = dpd.Model(MP16, gain * random_model(MP16, 1).coefficients, limit=0.3)
    x = np.round(32768 * noise(4000).view(np.float32).reshape(-1, 2)).astype(np.int16)
    stream = dpd.Predistorter(model, backend=backend)
    y, (expected,) = stream.process(x), by_definition(model, values(x))
    np.testing.assert_allclose(values(y), expected, atol=1e-4)
    assert stream.limited_samples == np.isclose(abs(expected), 0.3, rtol=1e-9).sum()


def test_a_bad_sample_spoils_only_the_outputs_that_it_reaches(backend):
    x = noise(100)
    x[40] = np.nan
    assert np.flatnonzero(np.isnan(random_model(MP16, 1)(x, backend=backend))).tolist() == [
        40,
        41,
        42,
        43,
    ]


def test_every_kind_of_array_gives_the_same(backend):
    model, x = random_model(MP16, 3), noise(3, 200)
    x.flags.writeable = False
    expected = model(x, backend=backend)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    wide = x.astype(complex), x.astype(">c8"), pairs(x, "float64"), x.astype(np.clongdouble)
    for variant in x.tolist(), strided, np.asfortranarray(x), *wide:
        np.testing.assert_array_equal(model(variant, backend=backend), expected)
    whole = pairs(x, "int16")
    np.testing.assert_array_equal(
        model(np.asfortranarray(whole), backend=backend), model(whole, backend=backend)
    )
    assert THROUGH([1, 2], backend=backend).tolist() == [1, 2]


def test_out_is_filled_or_refused(backend):
    stream, x = dpd.Predistorter(THROUGH, backend=backend), noise(99)
    out = np.zeros(100, np.complex64)[1:]
    assert stream.process(x, out=out) is out
    np.testing.assert_array_equal(out, x)
    for bad in x, out[1:], out.astype(complex), np.repeat(out, 2)[::2], list(out):
        with pytest.raises(InputError, match="out must"):
            stream.process(x, out=bad)


@pytest.mark.parametrize(
    "block",
    [1j, noise(2, 9), noise(1, 1, 9), np.zeros(9, np.int16), np.zeros((1, 9, 2), np.int32), ["a"]],
)
def test_a_bad_block_is_named(block):
    with pytest.raises(InputError, match="block must"):
        dpd.Predistorter(THROUGH, backend="reference").process(block)


@pytest.mark.kernels
def test_gpu_arrays_stay_on_the_gpu(backend, cupy):
    model, x = random_model(MIXED, 3), noise(3, 1001)
    stream = dpd.Predistorter(model, backend=backend, stream=cupy.cuda.Stream())
    given = cupy.asarray(x.astype(complex))
    parts = [stream.process(given[:, :300]), stream.process(given[:, 300:]), stream.flush()]
    assert all(isinstance(part, cupy.ndarray) for part in parts)
    expected = by_definition(model, x)
    np.testing.assert_allclose(cupy.concatenate(parts, axis=1).get()[:, 2:], expected, atol=2e-6)
    np.testing.assert_allclose(model(given, backend=backend).get(), expected, atol=2e-6)


@pytest.mark.kernels
def test_gpu_buffers_that_come_round_again_follow_the_stream(cupy):
    models, signal = [THROUGH, random_model(MP16, 1)], noise(1, 400)[0]
    streams = [dpd.Predistorter(THROUGH, backend=name) for name in ("cuda", "reference")]
    block, out = cupy.empty((2, 100), np.complex64)
    for number, part in enumerate(signal.reshape(4, 100)):
        for stream in streams:
            stream.update(models[number > 0])
        block.set(part.astype(np.complex64))
        assert streams[0].process(block, out=out) is out
        np.testing.assert_allclose(out.get(), streams[1].process(part), atol=1e-5)
    with pytest.raises(InputError, match="out must be complex64 of shape"):
        streams[0].process(block, out=out[:50])


@pytest.mark.kernels
@pytest.mark.parametrize(("source", "sink"), [(1, 0), (0, 3), (2, 2)])
def test_gpu_views_at_any_alignment(cupy, source, sink):
    model, x = random_model(MP16, 1), pairs(noise(1100), "int16")
    out = cupy.zeros((1110, 2), np.int16)
    stream = dpd.Predistorter(model, backend="cuda")
    stream.process(cupy.asarray(x)[source:][:1090], out=out[sink:][:1090])
    expected = np.pad(model(x[source:][:1090], backend="reference"), ((sink, 20 - sink), (0, 0)))
    np.testing.assert_allclose(out.get(), expected, atol=1)


@pytest.mark.kernels
@pytest.mark.parametrize("format", ["complex64", "float16"])
def test_a_block_long_enough_for_each_gpu_thread_to_make_several_passes(cupy, format):
    samples = 22_001 * cupy.cuda.Device().attributes["MultiProcessorCount"] | 1
    model, x = random_model(MP16, 3, limit=0.5), noise(3, samples)
    x = x if format == "complex64" else pairs(x, format)
    y = model(cupy.asarray(x), backend="cuda").get()
    tolerance = 2e-6 if format == "complex64" else 5e-4
    assert abs(y - model(x, backend="reference")).max() < tolerance


@pytest.mark.parametrize("allocate", [np.empty, warpband.pinned_empty])
def test_a_long_host_block_goes_through_in_pieces(cupy, allocate):
    model, x = random_model(MP16, 64), allocate((64, 70_001), np.complex64)
    x[...] = noise(*x.shape)
    np.testing.assert_allclose(model(x, backend="cuda"), model(x, backend="cpu"), atol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("format", ["complex64", "int16"])
def test_nothing_compiles_after_warmup(backend, format):
    stream = dpd.Predistorter(random_model(MP16, 2), backend=backend)
    stream.warmup(input_format=format, samples=8)
    programs = gpu._kernel.cache_info().misses
    signal = noise(2, 3000) / 4
    signal = pairs(signal, format) if format == "int16" else signal
    locked = signal.copy()
    locked.flags.writeable = False
    with event.install_recorder("numba:compile") as compiled:
        for block in signal[:, :1], signal[:, :0], signal[:, ::2], locked:
            stream.process(block)
            stream.update(random_model(MP16, 2))
        stream.flush()
    assert (compiled.buffer, gpu._kernel.cache_info().misses) == ([], programs)
    if backend == "cpu":  # Nor was a second variant loaded from the disk.
        assert len(stream._engine._kernel.signatures) == 1
