import itertools

import numpy as np
import pytest
from hypothesis import strategies as st

from property_support import cuts, for_all, laid_out
from warpband import io


@pytest.mark.parametrize(
    "suffix", [".sigmf-meta", ".sigmf", ".npy", ".npz", ".mat", ".csv", ".cf32"]
)
@for_all()
def test_pieces_come_back_exactly(tmp_path, suffix, data, rng):
    if "sigmf" in suffix:
        pytest.importorskip("sigmf")
    channels = data.draw(st.integers(1, 5))
    length = data.draw(st.integers(channels + 1 if suffix == ".npy" else 1, 60))
    # A raw file of absurd values is taken for one of another type.
    level = 10.0 ** data.draw(st.integers(-9, 9) if suffix == ".cf32" else st.integers(-44, 37))
    samples = (level * rng.standard_normal((channels, length, 2)) @ [1, 1j]).astype(np.complex64)
    rate = data.draw(st.none() | st.floats(1, 1e10))
    path = tmp_path / f"recording{suffix}"
    with io.create(path, channels=channels, sample_rate_hz=rate) as writer:
        for start, stop in itertools.pairwise(data.draw(cuts(length))):
            writer.write(data.draw(laid_out(samples[:, start:stop])))

    with io.open(path, **({"channels": channels} if suffix == ".cf32" else {})) as reader:
        pieces = list(reader.pieces(data.draw(st.integers(1, 70))))
        np.testing.assert_array_equal(np.concatenate(pieces, axis=1), samples, strict=True)
        start = data.draw(st.integers(0, length - 1))
        count = data.draw(st.integers(1, length - start))
        np.testing.assert_array_equal(reader.read(start, count), samples[:, start : start + count])
        assert reader.sample_rate_hz == (None if suffix in (".npy", ".csv", ".cf32") else rate)
