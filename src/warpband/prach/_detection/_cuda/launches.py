"""The kernels for one shape, their memory, and how the work is laid out over them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.memory import Scratch, address, pinned_empty
from warpband._runtime.cuda.program import Program
from warpband.prach._detection import _plan as p

THREADS = 256
PASSES_AT_ONCE = 2  # One UE takes two: one finds it, and one finds nothing more.
_FUSED_SIZES = (256, 512, 1024, 2048, 4096)
_POINTS_FOR_ONE_BLOCK = 16384  # Up to here, one block is quicker than three launches.
_SHARED_BESIDE_ROWS = 58 * 1024
_ROW_BUDGET = 27 * 1024
_BATCH_WORKSPACE = 1 << 29
_CONSTANTS = (
    *(
        "MAX_PATHS",
        "DEGREE",
        "TONES_PER_PASS",
        "MIN_FREEDOM",
        "BAND",
        "BAND_OUTLIER",
        "MIN_TURN",
        "REFINE_POINTS",
        "REFINE_SPAN",
    ),
    *("EARLY", "SAME_PATH", "SKIRT", "SKIRT_RATIO", "OUTLIER", "SIGMAS", "DEPENDENT", "SATURATION"),
    *("DEAD", "DELAY", "METRIC", "POWER", "FOUND", "RSSI", "DONE", "RESULT_SIZE"),
)
_SIZES = ("length", "ports", "symbols", "reach", "max_rows", "max_basis", "whole_offsets", "tails")


def _program(file: str, shape: p.Shape, shared_limit: int) -> Program:
    macros: dict[str, Any] = {name: getattr(p, name) for name in _CONSTANTS}
    macros |= {name.upper(): getattr(shape, name) for name in (*_SIZES, "image_ratio")}
    return Program.beside(
        __file__,
        file,
        **{name: f"{v}f" if isinstance(v, float) else v for name, v in macros.items()},
        THREADS=THREADS,
        THRESHOLDS=p.MAX_ROWS,
        SIZE=shape.transform_size,
        FUSED=shape.transform_size in _FUSED_SIZES,
        ROW_BUDGET=min(_ROW_BUDGET, shared_limit - _SHARED_BESIDE_ROWS),
    )


def programs() -> Iterator[Program]:
    yield _program("whole.cu", p.Shape(139, 1, 12, 0, 256), 99 * 1024)
    yield _program("passes.cu", p.Shape(839, 4, 1, 0, 2048), 99 * 1024)
    yield _program("passes.cu", p.Shape(839, 2, 1, 1, 1536), 99 * 1024)


class Launches:
    """Enqueues work on the current stream. A ``job`` is the address of a ``Job`` in state.cuh."""

    def __init__(self, gpu: Gpu, shape: p.Shape) -> None:
        self._gpu, self._shape = gpu, shape
        self.fused = shape.transform_size in _FUSED_SIZES
        self._kernels: dict[str, Kernel] = {}
        self._shared = self._workspace_bytes = 0
        self._workspace: Array = None
        self._batch_workspace = Scratch()
        self._transforms: dict[int, tuple[Any, Array]] = {}
        self.input = pinned_empty(8 * shape.values, np.uint8)
        """Host occasions lie here, and the first kernel reads them in place."""
        self.input[:] = 0
        self._at_once = 16 * THREADS // shape.transform_size

    def in_one_block(self, roots: int) -> bool:
        """Whether one launch finishes a single occasion."""
        points = roots * self._shape.images * self._shape.transform_size
        return self.fused and self._shape.ports == 1 and points <= _POINTS_FOR_ONE_BLOCK

    def reserve(self, roots: int) -> None:
        """Compile and allocate what a single occasion with this many roots needs."""
        search = ("search_roots",) if self.fused else ("correlate", "find_peak")
        for name in ("detect_whole",) if self.in_one_block(roots) else ("average_ports", *search):
            self._kernel(name)
        if self._workspace is None:
            self._workspace = cp.zeros(self._workspace_bytes, np.uint8)
        if not self.fused and roots not in self._transforms:
            from cupy.cuda import cufft

            size, count = self._shape.transform_size, roots * self._shape.max_rows
            count *= self._shape.images
            spectra = cp.empty((count, size), np.complex64)
            self._transforms[roots] = cufft.Plan1d(size, cufft.CUFFT_C2C, count), spectra

    def start(self, samples: np.uint64, job: np.uint64, roots: int, result: np.uint64) -> None:
        """Begin one occasion. It may need more ``passes``, which its result's DONE tells."""
        if self.in_one_block(roots):
            lanes = self._row_lanes(roots, 1)
            self._launch("detect_whole", 1, samples, job, 0, 1, self._workspace, result, lanes)
        else:
            self._launch("average_ports", self._shape.ports, samples, job, self._workspace, result)
            self.passes(job, roots, result)

    def passes(self, job: np.uint64, roots: int, result: np.uint64) -> None:
        """Search again. Passes that a finished occasion does not need return at once."""
        for _ in range(PASSES_AT_ONCE):
            if self.fused:
                lanes = self._row_lanes(roots, self._gpu.multiprocessors)
                blocks = -(-roots * lanes // self._at_once)
                self._launch("search_roots", blocks, job, self._workspace, result, lanes)
            else:
                transform, spectra = self._transforms[roots]
                self._launch("correlate", len(spectra), job, self._workspace, spectra)
                transform.fft(spectra, spectra, 1)  # CUFFT_INVERSE
                self._launch("find_peak", roots, job, self._workspace, result, spectra)

    def batch(self, occasions: Array, jobs: np.uint64, each: bool, roots: int, out: Array) -> None:
        """A batch in one launch; with ``each``, ``jobs`` has one for each occasion."""
        resident = self._kernel("detect_whole").resident_blocks(THREADS, self._shared)
        blocks = min(
            len(out),
            resident * self._gpu.multiprocessors,
            _BATCH_WORKSPACE // self._workspace_bytes,
        )
        workspace = self._batch_workspace.view((blocks, self._workspace_bytes), np.uint8)
        samples, lanes = address(occasions), self._row_lanes(roots, 1)
        self._launch("detect_whole", blocks, samples, jobs, each, len(out), workspace, out, lanes)

    def _row_lanes(self, roots: int, blocks: int) -> int:
        """How many of a block's transforms share a root, so that ``blocks`` take fewest rounds."""
        terms = self._shape.ports * self._shape.images

        def rounds(lanes: int) -> int:
            return -(-roots * lanes // (self._at_once * blocks)) * -(-terms // lanes)

        return min((1 << i for i in range(self._at_once.bit_length())), key=rounds)

    def _kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            file = "whole.cu" if name == "detect_whole" else "passes.cu"
            program = _program(file, self._shape, self._gpu.shared_limit)
            self._kernels[name] = self._gpu.kernel(program, name)
            if not self._shared:
                sizes = cp.empty(2, np.int32)
                self._gpu.kernel(program, "sizes")(1, 1, sizes)
                self._shared, self._workspace_bytes = sizes.get().tolist()
        return self._kernels[name]

    def _launch(self, name: str, blocks: int, *args: Any) -> None:
        self._kernels[name](blocks, THREADS, *args, shared=self._shared)
