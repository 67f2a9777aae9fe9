"""What the CUDA decoders share: the way of the data, and the tables and sizes of a launch."""

import abc
from typing import Any

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.pipeline import Piece, Pipeline
from warpband.trellis import _soft
from warpband.trellis._graph import Branches, Graph
from warpband.trellis._windows import Windows

WARP = 32
SCRATCH_BYTES = 1 << 30
"""Fewer blocks are launched rather than take more than this."""
_PIECE_BYTES = 1 << 25


class Launcher(abc.ABC):
    """An engine whose kernels take ``Call`` of ``window.cuh``, scratch memory and their tables."""

    dtype: type

    def __init__(self, gpu: Gpu, graph: Graph) -> None:
        self.gpu, self.graph = gpu, graph
        self._pipeline = Pipeline(gpu)
        self._uploaded: tuple[Windows | None, Array] = None, None

    @abc.abstractmethod
    def launch(self, call: tuple[Any, ...], dtype: str, jobs: int, windows: Windows) -> None:
        """Start the kernel for values of ``dtype``."""

    def __call__(self, values: Array, windows: Windows) -> Array | None:
        shape = len(values), windows.results * self.graph.input_bits
        results = arrays.namespace(values).empty(shape, self.dtype)
        strays = cp.zeros(1, np.int32)

        def compute(inputs: list[Array], outputs: list[Array]) -> None:
            (part, table), (out,) = inputs, outputs
            jobs = len(part) * len(table)
            sizes = np.int64(jobs), len(table), part.shape[1], out.shape[1], windows.span
            self.launch((part, table, out, strays, *sizes), part.dtype.name, jobs, windows)

        if arrays.on_gpu(values):
            if self._uploaded[0] is not windows:
                self._uploaded = windows, cp.asarray(windows.table)
            compute([cp.ascontiguousarray(values), self._uploaded[1]], [results])
        else:
            self._pipeline.run(self._pieces(values, results, windows), compute)
        return None if strays.get()[0] else results

    def start(
        self, kernel: Kernel, threads: int, groups: int, scratch_bytes: int, *args: Any
    ) -> None:
        """Launch blocks that loop over ``groups``, each with ``scratch_bytes`` of its own."""
        resident = kernel.resident_blocks(threads) * self.gpu.multiprocessors
        most = max(min(resident, SCRATCH_BYTES // scratch_bytes), 1)
        blocks = -(-groups // -(-groups // most))  # The same number of rounds for each.
        kernel(blocks, threads, *args, cp.empty(blocks * scratch_bytes, np.uint8))

    def _pieces(self, values: HostArray, results: HostArray, windows: Windows) -> list[Piece]:
        """Several frames at a time, or some windows of a long one."""
        frames, count = _PIECE_BYTES // values[0].nbytes, len(windows.table)
        if frames or count == 1 or windows.circular:
            parts = [slice(i, i + max(frames, 1)) for i in range(0, len(values), max(frames, 1))]
            return [([values[part], windows.table], [results[part]]) for part in parts]
        pieces: list[Piece] = []
        stride, k = max(count * _PIECE_BYTES // values[0].nbytes, 1), self.graph.input_bits
        for first in range(0, count, stride):
            steps, out, some = windows.select(first, first + stride)
            bits = slice(k * out.start, k * out.stop)
            for frame in range(len(values)):
                pieces.append(
                    ([values[frame, None, steps], some.table], [results[frame, None, bits]])
                )
        return pieces


def window_macros(graph: Graph, dtype: str, lanes: int) -> dict[str, object]:
    """What ``window.cuh`` needs."""
    limits = {name: getattr(_soft, name) for name in ("SMALLEST", "LARGEST", "CERTAIN")}
    sizes = {"STATES": graph.states, "PER_STEP": graph.width, "INPUT_BITS": graph.input_bits}
    floats = {name: f"{value!r}f" for name, value in limits.items()}
    return {"VALUE": _soft.KERNEL_TYPES[dtype], "LANES": lanes, **sizes, **floats}


def team_lanes(graph: Graph) -> int:
    """The threads that share a job in ``team.cuh``."""
    return min(1 << (max(graph.states, 2) - 1).bit_length(), WARP)


def team_macros(graph: Graph, dtype: str) -> dict[str, object]:
    """What ``team.cuh`` needs."""
    shape = {"LABELS": len(graph.patterns), "FAN": graph.fan}
    shared = window_macros(graph, dtype, team_lanes(graph))
    return {**shared, **shape, "UNREACHABLE": f"{_soft.UNREACHABLE!r}f"}


def team_table(graph: Graph, branches: Branches) -> Array:
    """``Table`` of ``team.cuh``, on the GPU."""
    packed = branches.other | branches.label << 8 | branches.symbol << 20
    return cp.asarray(np.concatenate([branches.first, packed, graph.patterns]))
