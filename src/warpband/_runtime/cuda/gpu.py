"""One GPU and stream as an object uses them: kernels, launches and graphs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warpband._runtime import checks
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.program import OPTIONS, Program
from warpband._runtime.errors import BackendError, InputError

_SHARED_WITHOUT_OPT_IN = 48 * 1024


class Kernel:
    """A compiled ``extern "C"`` kernel."""

    def __init__(self, function: Any, shared_limit: int) -> None:
        self.function = function
        self.shared_limit = shared_limit - function.shared_size_bytes
        """The most dynamic shared memory that a launch may ask for, in bytes."""
        if shared_limit > _SHARED_WITHOUT_OPT_IN:
            function.max_dynamic_shared_size_bytes = self.shared_limit

    def __call__(
        self, grid: int | tuple[int, ...], threads: int, *args: Any, shared: int = 0
    ) -> None:
        """Launch on the current stream.

        A Python int goes as ``int``, a float as ``float`` and None as a null pointer. Anything
        wider goes as a NumPy scalar.
        """
        values = tuple(_SCALARS[type(a)](a) if type(a) in _SCALARS else a for a in args)
        blocks = grid if isinstance(grid, tuple) else (grid,)
        self.function(blocks, (threads,), values, shared_mem=shared)

    def resident_blocks(self, threads: int, shared: int = 0) -> int:
        """How many blocks of this size one multiprocessor runs at once."""
        occupancy = cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        return int(occupancy(self.function.kernel.ptr, threads, shared))


_SCALARS: dict[type, Callable[[Any], Any]] = {
    bool: np.int32,
    int: np.int32,
    float: np.float32,
    type(None): lambda _: np.uint64(0),
}


class Gpu:
    """A device, and the stream on which work for it is ordered.

    Without a ``stream``, each call uses CuPy's current one, as CuPy's own functions do.
    """

    def __init__(self, device: int | None = None, stream: object = None, threads: int = 1) -> None:
        self.device = cp.cuda.Device(device)
        self.threads = threads
        """CPU threads that may copy host arrays into pinned memory."""
        facts = self.device.attributes
        self.multiprocessors: int = facts["MultiProcessorCount"]
        self.shared_limit: int = facts["MaxSharedMemoryPerBlockOptin"]
        self._owner = stream  # Another library's stream lives only as long as its object.
        self._last: Any = None
        with self.device:
            self.stream = _as_cupy_stream(stream)

    @contextlib.contextmanager
    def active(self) -> Iterator[Any]:
        """Make the device and stream current, and yield the stream.

        When the stream differs from the last call's, it first waits for that one: the calls of
        one object share their workspace.
        """
        with self.device, self.stream or cp.cuda.get_current_stream() as stream:
            if self._last is not None and self._last.ptr != stream.ptr:
                stream.wait_event(self._last.record())
            self._last = stream
            try:
                yield stream
            except cp.cuda.memory.OutOfMemoryError as error:
                raise BackendError(
                    f"GPU {self.device.id} is out of memory ({error}). Pass a smaller batch, "
                    "or host arrays, which go through in pieces."
                ) from error

    def contiguous(self, name: str, array: Any, dtype: Any = None) -> Any:
        """A GPU array in C order as ``dtype``, once it is known to lie on this device."""
        if array.size and array.device.id != self.device.id:
            raise InputError(
                f"{name} lies on GPU {array.device.id}, but this object works on GPU "
                f"{self.device.id}; choose it with device="
            )
        return cp.ascontiguousarray(array, dtype)

    def kernel(self, program: Program, name: str) -> Kernel:
        """The kernel ``name`` of a program, compiled on first use and cached on disk."""
        with self.device:
            return _kernel(program, name, self.device.id, self.shared_limit)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """The graph of what ``enqueue`` launches, which must allocate nothing."""
        with self.device, cp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                enqueue()
            finally:
                graph = stream.end_capture()
            graph.upload(stream)
            stream.synchronize()
        return graph


@functools.cache
def _module(program: Program) -> Any:
    return cp.RawModule(code=program.source(), options=OPTIONS)


@functools.cache
def _kernel(program: Program, name: str, device: int, shared_limit: int) -> Kernel:
    return Kernel(_module(program).get_function(name), shared_limit)


class _StreamHandle:
    """A raw ``cudaStream_t`` under the CUDA stream protocol."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def _as_cupy_stream(stream: Any) -> Any:
    if stream is None or isinstance(stream, cp.cuda.Stream | cp.cuda.ExternalStream):
        return stream
    if not hasattr(stream, "__cuda_stream__"):
        handle = getattr(stream, "cuda_stream", stream)
        if type(handle) is not int or handle < 0:
            raise checks.refusal("stream", stream, "a CuPy or PyTorch stream, or a stream handle")
        stream = _StreamHandle(handle)
    return cp.cuda.Stream.from_external(stream)
