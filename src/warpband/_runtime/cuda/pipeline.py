"""Host arrays through the GPU in pieces, with the copies in both directions beside the kernels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import Scratch, is_pinned
from warpband._runtime.threads import split

Piece = tuple[Sequence[HostArray], Sequence[HostArray]]
"""Views of the caller's arrays: those to read, and those to fill."""

_SLOTS = 3  # One each for the piece coming in, the one being worked on and the one going out.
_TO_GPU, _TO_HOST = 1, 2  # cudaMemcpyKind
_STAGE_BELOW = 1 << 14  # Copying this many bytes is quicker than asking whether they are pinned.
_BYTES_FOR_A_THREAD = 1 << 20
_MAX_PITCH = 2**31 - 1


class Pipeline:
    """Holds the streams and buffers, so that memory depends on the piece and not on the whole."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        with gpu.device:
            self._inward = cp.cuda.Stream(non_blocking=True)
            self._outward = cp.cuda.Stream(non_blocking=True)
            self._slots = [_Slot(gpu.threads) for _ in range(_SLOTS)]

    def run(
        self, pieces: Sequence[Piece], compute: Callable[[list[Array], list[Array]], object]
    ) -> None:
        """Call ``compute(inputs, outputs)`` on contiguous GPU copies of each piece, in order.

        It launches on the current stream and need not wait. The outputs are filled on return.
        """
        with self._gpu.active() as stream:
            inward, outward = (self._inward, self._outward) if len(pieces) > 1 else (stream, stream)
            try:
                for index, (inputs, outputs) in enumerate(pieces):
                    slot = self._slots[index % _SLOTS]
                    slot.finish()
                    sources = [slot.upload(key, a, inward) for key, a in enumerate(inputs)]
                    sinks = [slot.on_gpu(~key, a) for key, a in enumerate(outputs)]
                    slot.order(inward, stream)
                    compute(sources, sinks)
                    slot.order(stream, outward)
                    for key, (sink, array) in enumerate(zip(sinks, outputs, strict=True)):
                        slot.download(~key, sink, array, outward)
                    slot.start_waiting(outward)
            except BaseException:
                self._gpu.device.synchronize()  # No copy may outlive the caller's arrays.
                raise
            finally:
                for slot in self._slots:
                    slot.finish()


class _Slot:
    """The buffers of one piece in flight."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._device: dict[int, Scratch] = defaultdict(Scratch)
        self._pinned: dict[int, Scratch] = defaultdict(lambda: Scratch(pinned=True))
        self._event = cp.cuda.Event(disable_timing=True)
        self._busy = False
        self._staged: list[tuple[HostArray, HostArray]] = []

    def on_gpu(self, key: int, array: HostArray) -> Array:
        return self._device[key].view(array.shape, array.dtype)

    def upload(self, key: int, array: HostArray, stream: Any) -> Array:
        held, target = self._device[key].nbytes, self.on_gpu(key, array)
        if self._device[key].nbytes > held:
            # CuPy's pool hands out memory that kernels queued on the current stream may still use.
            self.order(cp.cuda.get_current_stream(), stream)
        if not _reachable(array):
            staged = self._pinned[key].view(array.shape, array.dtype)
            self._copy(staged, array)
            array = staged
        _transfer(array, target, _TO_GPU, stream)
        return target

    def download(self, key: int, source: Array, array: HostArray, stream: Any) -> None:
        if not _reachable(array):
            staged = self._pinned[key].view(array.shape, array.dtype)
            self._staged.append((array, staged))
            array = staged
        _transfer(array, source, _TO_HOST, stream)

    def order(self, first: Any, then: Any) -> None:
        if first is not then:
            self._event.record(first)
            then.wait_event(self._event)

    def start_waiting(self, stream: Any) -> None:
        self._event.record(stream)
        self._busy = True

    def finish(self) -> None:
        staged, self._staged = self._staged, []
        if self._busy:
            self._busy = False
            self._event.synchronize()
            for target, source in staged:
                self._copy(target, source)

    def _copy(self, target: HostArray, source: HostArray) -> None:
        if source.nbytes < 2 * _BYTES_FOR_A_THREAD:
            np.copyto(target, source)
            return
        if target.flags.c_contiguous and source.flags.c_contiguous:
            target, source = target.reshape(-1), source.reshape(-1)
        grain = -(-_BYTES_FOR_A_THREAD * len(source) // source.nbytes)
        split(
            lambda _, a, b: np.copyto(target[a:b], source[a:b]), len(source), self._threads, grain
        )


def _reachable(array: HostArray) -> bool:
    """Whether the GPU can copy the array as it lies: pinned, and whole or in rows."""
    if array.nbytes < _STAGE_BELOW:
        return False
    in_rows = array[0].flags.c_contiguous and array[0].nbytes <= array.strides[0] <= _MAX_PITCH
    return (array.flags.c_contiguous or in_rows) and is_pinned(array)


def _transfer(host: HostArray, device: Array, kind: int, stream: Any) -> None:
    if host.size == 0:
        return
    order = 1 if kind == _TO_HOST else -1
    if host.flags.c_contiguous:
        target, source = (host.ctypes.data, device.data.ptr)[::order]
        cp.cuda.runtime.memcpyAsync(target, source, host.nbytes, kind, stream.ptr)
    else:
        row = host[0].nbytes
        target, source = ((host.ctypes.data, host.strides[0]), (device.data.ptr, row))[::order]
        cp.cuda.runtime.memcpy2DAsync(*target, *source, row, len(host), kind, stream.ptr)
