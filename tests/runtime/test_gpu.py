import gc

import numpy as np
import pytest

import warpband
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import address
from warpband._runtime.cuda.program import Program

pytestmark = pytest.mark.kernels
TRIPLE = Program.beside(__file__, "scale.cu", FACTOR=3)


def test_a_launch_may_use_all_shared_memory(cupy):
    gpu = Gpu(stream=cupy.cuda.Stream(non_blocking=True))
    scale = gpu.kernel(TRIPLE, "scale")
    with gpu.active():
        out = cupy.empty(40, np.float32)
        scale(2, 32, cupy.arange(40, dtype=np.float32), out, 40, 0.5, shared=scale.shared_limit)
        np.testing.assert_array_equal(out.get(), 3 * np.arange(40) + 0.5)
    assert scale.resident_blocks(32, scale.shared_limit) == 1


def test_a_graph_replays_on_pinned_memory(cupy):
    gpu = Gpu()
    scale = gpu.kernel(TRIPLE, "scale")
    values = warpband.pinned_empty(32, np.float32)
    values[:] = 1
    graph = gpu.capture(lambda: scale(1, 32, address(values), address(values), 32, 0.0, shared=128))
    with gpu.active() as stream:
        graph.launch(stream)
        graph.launch(stream)
        stream.synchronize()
    np.testing.assert_array_equal(values, 9)


def test_a_stream_of_no_known_kind_is_refused(cupy):
    with pytest.raises(warpband.InputError, match="stream must be"):
        Gpu(stream="fast")


@pytest.mark.kernels
def test_an_object_in_a_cycle_of_garbage_waits_for_a_stream_that_still_exists(cupy):
    events = []

    class Stream(cupy.cuda.Stream):
        def synchronize(self):
            events.append("waited")

        def __del__(self):
            events.append("destroyed")

    stream, gpu = Stream(non_blocking=True), Gpu()
    for current in (cupy.cuda.Stream.null, stream):
        with current, gpu.active():
            pass
    gpu.cycle = gpu
    del gpu, stream, current
    gc.collect()
    assert events == ["waited", "destroyed"]
