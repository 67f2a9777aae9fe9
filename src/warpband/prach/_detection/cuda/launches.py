"""The kernels for one shape, their memory, and the order in which they are launched."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from warpband._runtime.arrays import Array
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.memory import Scratch, address, pinned_empty
from warpband._runtime.cuda.program import Program
from warpband._runtime.integers import ceil_div
from warpband.prach._detection import plan as p
from warpband.prach._tables import PREAMBLES

THREADS = 256
MOST_TASKS = 64  # In a team, besides the one that reports.
PASSES_AT_ONCE = 2  # One UE takes two: one finds it, and one finds nothing more.
_FUSED_SIZES = (256, 512, 1024, 2048, 4096)
_POINTS_FOR_ONE_BLOCK = 8192  # Up to here, one block is quicker than a team.
_ROW_BUDGET = 27 * 1024  # Where several blocks are to share a multiprocessor.
_BATCH_WORKSPACE = 1 << 29
_CONSTANTS = {k: v for k, v in vars(p).items() if k.isupper() and isinstance(v, int | float)}
_SIZES = ("length", "ports", "symbols", "reach", "max_rows", "blanking_size")


def _is_fused(shape: p.Shape, shared_limit: int) -> bool:
    """Whether the search has its own transform. The largest does not fit in Turing's memory."""
    return shape.transform_size in _FUSED_SIZES[: None if shared_limit > 1 << 16 else -1]


def _room_for_rows(shape: p.Shape, shared_limit: int) -> int:
    """The bytes that the rest of ``Shared`` in state.cuh, and static arrays, are sure to leave."""
    twiddles = 4 * shape.transform_size * _is_fused(shape, shared_limit)
    return shared_limit - THREADS * 17 * 8 - twiddles - 40 * shape.ports - 12 * 1024


def _roots_in_a_block(shape: p.Shape, row_lanes: int) -> int:
    """A transform takes two roots where each has one term (see search.cuh), or else two terms."""
    transforms = 16 * THREADS // shape.transform_size
    return transforms * (2 if shape.ports * shape.images == 1 else 1) // row_lanes


def _row_lanes(shape: p.Shape, roots: int, blocks: int) -> int:
    """How many of a block's transforms share a root, so that ``blocks`` take fewest rounds."""
    transforms = 16 * THREADS // shape.transform_size

    def rounds(lanes: int) -> int:
        over_roots = ceil_div(roots, _roots_in_a_block(shape, lanes) * blocks)
        return over_roots * ceil_div(shape.ports * shape.images, 2 * lanes)

    return min((1 << i for i in range(transforms.bit_length())), key=rounds)


def _team_macros(shape: p.Shape, multiprocessors: int) -> dict[str, int]:
    """They suit the most roots, so that a shape compiles only once."""
    lanes = _row_lanes(shape, PREAMBLES, min(multiprocessors, MOST_TASKS))
    # Where it can, half of each block rests, and leaves the other half all the issue slots.
    warps_rest = shape.ports * shape.images == 1 and shape.transform_size <= 512
    return {
        "ROW_LANES": lanes,
        "ROOTS": _roots_in_a_block(shape, lanes) // (2 if warps_rest else 1),
    }


def _program(file: str, shape: p.Shape, shared_limit: int, **macros: Any) -> Program:
    macros |= _CONSTANTS
    macros |= {name.upper(): getattr(shape, name) for name in (*_SIZES, "image_ratio")}
    room = max(_room_for_rows(shape, shared_limit), 0)
    return Program.beside(
        __file__,
        file,
        **{name: f"{v}f" if isinstance(v, float) else v for name, v in macros.items()},
        THREADS=THREADS,
        SIZE=shape.transform_size,
        FUSED=_is_fused(shape, shared_limit),
        ROW_BUDGET=room if file == "team.cu" else min(_ROW_BUDGET, room),
    )


def programs() -> Iterator[Program]:
    yield _program("whole.cu", p.Shape(139, 1, 12, 0, 256), 99 * 1024)
    for shape in p.Shape(139, 4, 12, 0, 256), p.Shape(839, 4, 1, 0, 2048):
        yield _program("team.cu", shape, 99 * 1024, **_team_macros(shape, MOST_TASKS))
    yield _program("passes.cu", p.Shape(839, 2, 1, 1, 1536), 99 * 1024)


class _Module:
    """One file's kernels for one shape."""

    def __init__(self, gpu: Gpu, file: str, shape: p.Shape, **macros: Any) -> None:
        self._gpu = gpu
        self._program = _program(file, shape, gpu.shared_limit, **macros)
        self.shared, self.workspace_bytes = self.ask("sizes", 2)

    @functools.cached_property
    def workspace(self) -> Array:
        """For one occasion."""
        return cp.zeros(self.workspace_bytes, np.uint8)

    def ask(self, name: str, count: int) -> list[int]:
        """What a kernel that only reports sizes says."""
        sizes = cp.empty(count, np.int32)
        self.kernel(name)(1, 1, sizes)
        return list(sizes.get().tolist())

    def kernel(self, name: str) -> Kernel:
        return self._gpu.kernel(self._program, name)

    def launcher(self, name: str, blocks: int) -> Callable[..., None]:
        return functools.partial(self.kernel(name), blocks, THREADS, shared=self.shared)


class Route(NamedTuple):
    """How one occasion is enqueued, with no allocation. The arguments are addresses."""

    start: Callable[[np.uint64, np.uint64, np.uint64], None]
    """Takes the samples, the job and the result."""
    further: Callable[[np.uint64, np.uint64], None] | None = None
    """More passes, while the result has no report. None if ``start`` does it all."""


class Launches:
    """Enqueues work on the current stream. A ``job`` is the address of a ``Job`` in state.cuh."""

    def __init__(self, gpu: Gpu, shape: p.Shape) -> None:
        self._gpu = gpu
        self._shape = shape
        self.fused = _is_fused(shape, gpu.shared_limit)
        self._modules: dict[str, _Module] = {}
        self._routes: dict[int, Route] = {}
        self._mailbox: Array = None
        self._batch_workspace = Scratch()
        self.input = pinned_empty(8 * shape.values, np.uint8)
        """Host occasions lie here, and the first kernel reads them in place."""
        self.input[:] = 0

    def route(self, roots: int) -> Route:
        """Compile and allocate what a single occasion with this many roots needs."""
        if roots not in self._routes:
            shape = self._shape
            room = _room_for_rows(shape, self._gpu.shared_limit)
            fits = 8 * shape.max_rows * shape.length <= room
            if self._suits_one_block(roots):
                self._routes[roots] = self._in_one_block(roots)
            elif self.fused and fits and shape.ports <= MOST_TASKS:
                self._routes[roots] = self._as_team(roots)
            else:
                self._routes[roots] = self._in_passes(roots)
        return self._routes[roots]

    def compile(self, roots: int) -> None:
        """Compile the kernels for a single occasion and for batches, side by side."""
        with ThreadPoolExecutor(1, "warpband-compile") as pool:
            if self.fused and not self._suits_one_block(roots):
                program = _program("whole.cu", self._shape, self._gpu.shared_limit)
                pool.submit(self._gpu.kernel, program, "detect_whole")  # A batch repeats an error.
            self.route(roots)

    def batch(self, occasions: Array, jobs: np.uint64, each: bool, roots: int, out: Array) -> None:
        """A batch in one launch; with ``each``, ``jobs`` has one for each occasion."""
        module = self._module("whole.cu")
        resident = module.kernel("detect_whole").resident_blocks(THREADS, module.shared)
        blocks = min(
            len(out),
            resident * self._gpu.multiprocessors,
            _BATCH_WORKSPACE // module.workspace_bytes,
        )
        workspace = self._batch_workspace.view((blocks, module.workspace_bytes), np.uint8)
        launch = module.launcher("detect_whole", blocks)
        lanes = _row_lanes(self._shape, roots, 1)
        launch(address(occasions), jobs, each, len(out), workspace, out, lanes)

    def _suits_one_block(self, roots: int) -> bool:
        points = roots * self._shape.images * self._shape.transform_size
        return self.fused and self._shape.ports == 1 and points <= _POINTS_FOR_ONE_BLOCK

    def _in_one_block(self, roots: int) -> Route:
        module = self._module("whole.cu")
        launch = module.launcher("detect_whole", 1)
        lanes = _row_lanes(self._shape, roots, 1)
        workspace = module.workspace
        return Route(lambda samples, job, out: launch(samples, job, 0, 1, workspace, out, lanes))

    def _as_team(self, roots: int) -> Route:
        macros = _team_macros(self._shape, self._gpu.multiprocessors)
        module = self._module("team.cu", **macros)
        if self._mailbox is None:
            blank = np.full(module.ask("mailbox_size", 1), 0xFF, np.uint8)
            self._mailbox = cp.asarray(blank)  # CuPy would compile a kernel to fill it.
        tasks = max(ceil_div(roots, macros["ROOTS"]), self._shape.ports) + 1
        launch = module.launcher("detect_as_team", tasks)
        memory = module.workspace, self._mailbox
        return Route(lambda samples, job, out: launch(samples, job, *memory, out))

    def _in_passes(self, roots: int) -> Route:
        module = self._module("passes.cu")
        workspace = module.workspace
        average = module.launcher("average_ports", self._shape.ports)
        one_pass = (self._fused_pass if self.fused else self._cufft_pass)(module, roots)

        def further(job: np.uint64, out: np.uint64) -> None:
            for _ in range(PASSES_AT_ONCE):  # Those that an occasion does not need return at once.
                one_pass(job, workspace, out)

        def start(samples: np.uint64, job: np.uint64, out: np.uint64) -> None:
            average(samples, job, workspace, out)
            further(job, out)

        return Route(start, further)

    def _fused_pass(self, module: _Module, roots: int) -> Callable[..., None]:
        lanes = _row_lanes(self._shape, roots, self._gpu.multiprocessors)
        search = module.launcher(
            "search_roots", ceil_div(roots, _roots_in_a_block(self._shape, lanes))
        )
        return lambda *memory: search(*memory, lanes)

    def _cufft_pass(self, module: _Module, roots: int) -> Callable[..., None]:
        from cupy.cuda import cufft

        size = self._shape.transform_size
        count = roots * self._shape.max_rows * self._shape.images
        spectra = cp.empty((count, size), np.complex64)
        transform = cufft.Plan1d(size, cufft.CUFFT_C2C, count)
        correlate = module.launcher("correlate", count)
        find = module.launcher("find_peak", roots)

        def one_pass(job: np.uint64, workspace: Array, out: np.uint64) -> None:
            correlate(job, workspace, spectra)
            transform.fft(spectra, spectra, 1)  # CUFFT_INVERSE
            find(job, workspace, out, spectra)

        return one_pass

    def _module(self, file: str, **macros: Any) -> _Module:
        if file not in self._modules:
            self._modules[file] = _Module(self._gpu, file, self._shape, **macros)
        return self._modules[file]
