import math

import numpy as np
import pytest
from hypothesis import strategies as st

from property_support import EXAMPLES, as_llr, batches, for_all, laid_out, through
from warpband import channel, turbo
from warpband._runtime.arrays import to_host

# The kernels are compiled for kinds of sizes and schedules, so a quick run keeps to a few.
sizes = st.sampled_from(turbo.BLOCK_SIZES if EXAMPLES else (1056,))
schedules = st.builds(
    turbo.Schedule,
    subblocks=st.none() | st.integers(1, 512) if EXAMPLES else st.just(32),
    training=st.none() | st.integers(0, 100) if EXAMPLES else st.integers(0, 7),
    next_iteration_init=st.booleans(),
)


@pytest.mark.parametrize(("algorithm", "rounding"), [("log-map", 2e-3), ("scaled-max-log", 0.05)])
@for_all(6)
def test_soft_output_agrees_with_the_reference(fast_backend, algorithm, rounding, data, rng):
    shape = *data.draw(batches), data.draw(sizes)
    coded = turbo.encode(rng.integers(0, 2, shape, np.uint8))
    llr = as_llr(data, channel.bpsk_llr(coded, ebn0_db=1, rate=1 / 3, seed=rng))
    settings = {"block_size": shape[-1], "algorithm": algorithm}
    settings["iterations"] = data.draw(st.integers(1, 2))
    decoder = turbo.Decoder(schedule=data.draw(schedules), backend=fast_backend, **settings)
    judge = turbo.Decoder(schedule=decoder.schedule, backend="reference", **settings)
    result = through(lambda x: decoder.decode(x, soft=True), llr, data, fast_backend)
    found, expected = to_host(result.llr), judge.decode(llr, soft=True).llr
    assert found.shape == shape
    np.testing.assert_array_equal(to_host(result.bits), found < 0)
    assert np.linalg.norm(found - expected) <= rounding * np.linalg.norm(expected)


@for_all(6)
def test_decoding_undoes_encoding(fast_backend, data, rng):
    bits = rng.integers(0, 2, (*data.draw(batches), data.draw(sizes)), np.uint8)
    llr = as_llr(data, 1.0 - 2.0 * to_host(through(turbo.encode, bits, data, fast_backend)))
    settings = {"block_size": bits.shape[-1], "iterations": 1, "schedule": data.draw(schedules)}
    decoder = turbo.Decoder(backend=fast_backend, **settings)
    found = through(decoder.decode, llr, data, fast_backend).bits
    np.testing.assert_array_equal(to_host(found), bits, strict=True)


@st.composite
def grants(draw):
    """With every bit of the circular buffer sent, as redundancy versions start anywhere in it."""
    payload = draw(st.integers(1, 20_000) if EXAMPLES else st.integers(1, 80))
    order, layers = draw(st.sampled_from([1, 2, 4, 6, 8, 10])), draw(st.integers(1, 4))
    symbols = math.ceil((payload + 64) * draw(st.floats(3.1, 7)) / (order * layers))
    return turbo.Grant(
        payload_bits=payload,
        coded_bits=symbols * order * layers,
        bits_per_symbol=order,
        layers=layers,
        redundancy_version=draw(st.integers(0, 3)),
        soft_buffer_bits=draw(st.none() | st.integers(2 * payload + 200, 4 * payload + 200)),
    )


@for_all(6)
def test_transport_blocks_come_back(fast_backend, data, rng):
    listed = data.draw(st.lists(grants(), max_size=3))
    payloads = [rng.integers(0, 2, grant.payload_bits, np.uint8) for grant in listed]
    coded = map(turbo.encode_transport_block, payloads, listed)
    llrs = [data.draw(laid_out(as_llr(data, 1.0 - 2.0 * word), fast_backend)) for word in coded]
    harqs = [turbo.HarqBuffer() if data.draw(st.booleans()) else None for _ in listed]
    decoder = turbo.TransportDecoder(backend=fast_backend)
    for _ in range(2):
        for block, payload in zip(decoder.decode_batch(llrs, listed, harqs), payloads, strict=True):
            assert block.crc_ok
            np.testing.assert_array_equal(to_host(block.payload), payload, strict=True)
