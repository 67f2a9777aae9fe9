"""Host arrays through the GPU in pieces, with the copies in both directions beside the kernels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import Scratch, is_pinned

Piece = tuple[Sequence[HostArray], Sequence[HostArray]]
"""Views of the caller's arrays: those to read, and those to fill."""

_AHEAD = 2  # Pieces being staged before their turn; as many are on the GPU or on their way back.
_SLOTS = 2 * _AHEAD
_TO_GPU, _TO_HOST = 1, 2  # cudaMemcpyKind
_STAGE_BELOW = 1 << 14  # Copying this many bytes is quicker than asking whether they are pinned.
_BYTES_FOR_A_THREAD = 1 << 21
_MOST_COPIERS = 8  # More only wait for memory, and for the GIL.
_MAX_PITCH = 2**31 - 1


class Pipeline:
    """Holds the streams and buffers, so that memory depends on the piece and not on the whole."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # One thread copies at a tenth of the bus's rate. These run on while the caller's launches.
        threads = min(gpu.threads, _MOST_COPIERS)
        copiers = ThreadPoolExecutor(threads, "warpband-copy") if threads > 1 else None
        with gpu.device:
            self._inward = cp.cuda.Stream(non_blocking=True)
            self._outward = cp.cuda.Stream(non_blocking=True)
            self._slots = [_Slot(copiers) for _ in range(_SLOTS)]

    def run(
        self, pieces: Sequence[Piece], compute: Callable[[list[Array], list[Array]], object]
    ) -> None:
        """Call ``compute(inputs, outputs)`` on contiguous GPU copies of each piece, in order.

        It launches on the current stream and need not wait. The outputs are filled on return.
        """
        with self._gpu.active() as stream:
            inward, outward = (self._inward, self._outward) if len(pieces) > 1 else (stream, stream)
            slots = [self._slots[index % _SLOTS] for index in range(len(pieces) + _AHEAD)]
            try:
                for slot, (inputs, _) in zip(slots, pieces[:_AHEAD], strict=False):
                    slot.stage(inputs)
                for index, (_, outputs) in enumerate(pieces):
                    slot = slots[index]
                    sources = slot.upload(inward)
                    sinks = [slot.on_gpu(~key, a) for key, a in enumerate(outputs)]
                    slot.order(inward, stream)
                    compute(sources, sinks)
                    slot.order(stream, outward)
                    slot.download(sinks, outputs, outward)
                    slots[index + _AHEAD].deliver()
                    if index + _AHEAD < len(pieces):
                        slots[index + _AHEAD].stage(pieces[index + _AHEAD][0])
                for slot in slots[max(len(pieces) - _AHEAD, 0) : len(pieces)]:
                    slot.deliver()
                for slot in self._slots:
                    slot.await_copies()
            except BaseException:  # No copy may outlive the caller's arrays.
                for slot in self._slots:
                    slot.abandon()
                for used in (inward, stream, outward):
                    used.synchronize()
                raise


class _Slot:
    """The buffers of one piece in flight: it is staged, uploaded, downloaded and delivered."""

    def __init__(self, copiers: ThreadPoolExecutor | None) -> None:
        self._copiers = copiers
        self._device: dict[int, Scratch] = defaultdict(Scratch)
        self._pinned: dict[int, Scratch] = defaultdict(lambda: Scratch(pinned=True))
        self._event = cp.cuda.Event(disable_timing=True)
        self._copies: list[Future[None]] = []
        self._inputs: list[HostArray] = []
        self._due: list[tuple[HostArray, HostArray]] | None = None

    def on_gpu(self, key: int, array: HostArray) -> Array:
        return self._device[key].view(array.shape, array.dtype)

    def stage(self, inputs: Sequence[HostArray]) -> None:
        self._inputs = [self._within_reach(key, array) for key, array in enumerate(inputs)]
        for staged, array in zip(self._inputs, inputs, strict=True):
            self._start_copy(staged, array)

    def upload(self, stream: Any) -> list[Array]:
        self.await_copies()
        inputs, self._inputs, targets = self._inputs, [], []
        for key, array in enumerate(inputs):
            held = self._device[key].nbytes
            targets.append(self.on_gpu(key, array))
            if self._device[key].nbytes > held:
                # CuPy's pool hands out memory that kernels queued on the current stream may use.
                self.order(cp.cuda.get_current_stream(), stream)
            _transfer(array, targets[-1], _TO_GPU, stream)
        return targets

    def download(self, sources: list[Array], outputs: Sequence[HostArray], stream: Any) -> None:
        self._due = [(array, self._within_reach(~key, array)) for key, array in enumerate(outputs)]
        for source, (_, staged) in zip(sources, self._due, strict=True):
            _transfer(staged, source, _TO_HOST, stream)
        self._event.record(stream)

    def deliver(self) -> None:
        due, self._due = self._due, None
        if due is not None:
            self._event.synchronize()
            for target, staged in due:
                self._start_copy(target, staged)

    def await_copies(self) -> None:
        while self._copies:
            self._copies[-1].result()
            self._copies.pop()

    def abandon(self) -> None:
        wait(self._copies)
        self._copies, self._inputs, self._due = [], [], None

    def order(self, first: Any, then: Any) -> None:
        if first is not then:
            self._event.record(first)
            then.wait_event(self._event)

    def _within_reach(self, key: int, array: HostArray) -> HostArray:
        return array if _reachable(array) else self._pinned[key].view(array.shape, array.dtype)

    def _start_copy(self, target: HostArray, source: HostArray) -> None:
        if target is source:
            return
        if self._copiers is None or source.nbytes < _BYTES_FOR_A_THREAD:
            np.copyto(target, source)
            return
        if target.flags.c_contiguous and source.flags.c_contiguous:
            target, source = target.reshape(-1), source.reshape(-1)
        step = -(-len(source) // (source.nbytes // _BYTES_FOR_A_THREAD))
        for start in range(0, len(source), step):
            part = slice(start, start + step)
            self._copies.append(self._copiers.submit(np.copyto, target[part], source[part]))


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
