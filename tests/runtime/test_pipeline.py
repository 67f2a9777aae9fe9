import numpy as np
import pytest

import warpband
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.pipeline import Pipeline

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("allocate", [np.empty, warpband.pinned_empty])
@pytest.mark.parametrize("axis", [0, 1])
def test_pieces_arrive_whole(cupy, allocate, axis):
    source, sink = allocate((700, 7000), np.float32), allocate((700, 7000), np.float32)
    source[:] = np.random.default_rng(0).random(source.shape)
    parts = zip(np.array_split(source, 8, axis), np.array_split(sink, 8, axis), strict=True)
    Pipeline(Gpu(threads=2)).run(
        [([a], [b]) for a, b in parts], lambda a, b: cupy.multiply(a[0], 2, out=b[0])
    )
    np.testing.assert_array_equal(sink, 2 * source)
