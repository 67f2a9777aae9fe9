"""Small host arrays through the GPU with the least delay: one graph, launched again and again."""

from collections.abc import Callable, Sequence

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import address, pinned_empty

_TO_GPU = 1  # cudaMemcpyKind


class Replay:
    """One copy to the GPU, and kernels that write their results straight to pinned memory.

    ``launch(source, addresses)`` starts them, for arrays like ``source`` and ``results``. It is
    called twice, of which only the first may allocate, and the memory it uses must outlive this.
    """

    def __init__(
        self,
        gpu: Gpu,
        source: HostArray,
        results: Sequence[HostArray],
        launch: Callable[[Array, list[np.uint64]], object],
    ) -> None:
        self._staged = pinned_empty(source.shape, source.dtype)
        self._staged[...] = source
        self._arrived = cp.empty(source.shape, source.dtype)
        self._results = [pinned_empty(result.shape, result.dtype) for result in results]

        def enqueue() -> None:
            ends = self._arrived.data.ptr, self._staged.ctypes.data
            stream = cp.cuda.get_current_stream()
            cp.cuda.runtime.memcpyAsync(*ends, source.nbytes, _TO_GPU, stream.ptr)
            launch(self._arrived, [address(result) for result in self._results])

        enqueue()
        cp.cuda.get_current_stream().synchronize()
        self._graph = gpu.capture(enqueue)

    def __call__(self, source: HostArray) -> list[HostArray]:
        """New arrays with the results for ``source``, computed on the current stream."""
        self._staged[...] = source
        stream = cp.cuda.get_current_stream()
        self._graph.launch(stream)
        stream.synchronize()
        return [result.copy() for result in self._results]
