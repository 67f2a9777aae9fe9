"""The Viterbi algorithm on CUDA: a kernel for shift registers, and one for any trellis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpband._runtime.cuda.gpu import Kernel
from warpband._runtime.cuda.program import Program
from warpband.trellis import _launch
from warpband.trellis._code import ConvolutionalCode, taps
from warpband.trellis._decoder import Site
from warpband.trellis._framing import Framing
from warpband.trellis._graph import Graph, graph
from warpband.trellis._launch import WARP
from warpband.trellis._presets import preset
from warpband.trellis._trellis import Trellis
from warpband.trellis._windows import Windows

_BUSY_WARPS = 8  # For each multiprocessor. With fewer, more threads share a job.


class Engine(_launch.Launcher):
    dtype = np.uint8

    def __init__(self, framing: Framing, site: Site) -> None:
        super().__init__(site.gpu, graph(framing.trellis))
        self._code = framing.code
        self._kernels: dict[tuple[str, int, bool], Kernel] = {}
        by_table = isinstance(self._code, Trellis)
        self._tables = [_launch.team_table(self.graph, self.graph.incoming)] if by_table else []
        self._circular = framing.circular

    def compile(self, dtype: str) -> None:
        """Every variant that a batch size may call for."""
        for circular in {False, self._circular}:
            for lanes in _team_sizes(self._code, circular):
                self._kernel(dtype, lanes, circular)

    def launch(self, call: tuple[Any, ...], dtype: str, jobs: int, windows: Windows) -> None:
        sizes = _team_sizes(self._code, windows.circular)
        busy = _BUSY_WARPS * self.gpu.multiprocessors
        for lanes in sizes:
            held = -(-self.graph.states // lanes)
            step_bytes = 2 * held if self._tables else -(-held // 8)
            scratch = -(-windows.span // WARP) * WARP * WARP * step_bytes
            if min(jobs * lanes // WARP, _launch.SCRATCH_BYTES // scratch) >= busy:
                break
        kernel = self._kernel(dtype, lanes, windows.circular)
        self.start(kernel, WARP, -(-jobs * lanes // WARP), scratch, *call, *self._tables)

    def _kernel(self, *variant: Any) -> Kernel:
        if variant not in self._kernels:
            program = _program(self._code, self.graph, *variant)
            self._kernels[variant] = self.gpu.kernel(program, "viterbi")
        return self._kernels[variant]


def _team_sizes(code: ConvolutionalCode | Trellis, circular: bool) -> list[int]:
    """The threads that may share a job, from the least work to the least latency."""
    if isinstance(code, Trellis):
        return [_launch.team_lanes(graph(code))]
    states = code.trellis.states
    # Registers also hold the costs of 2^n labels, and for tail-biting a bound for each state.
    held = 16 if circular else 64 if len(code.generators) <= 3 else 32
    fewest, most = max(states // held, 1), min(states // 2, WARP)
    return sorted({fewest, min(4 * fewest, most), most})


def _program(
    code: ConvolutionalCode | Trellis, plan: Graph, dtype: str, lanes: int, circular: bool
) -> Program:
    if isinstance(code, Trellis):
        return Program.beside(__file__, "any_trellis.cu", **_launch.team_macros(plan, dtype))
    generators, feedback = taps(code)
    return Program.beside(
        __file__,
        "shift_register.cu",
        **_launch.window_macros(plan, dtype, lanes),
        GENERATORS=", ".join(map(str, generators)),
        FEEDBACK=feedback,
        INVERTED=sum(1 << output for output in code.inverted),
        CIRCULAR=circular,
    )


def programs() -> Iterator[Program]:
    for code, circular in (preset("ccsds"), False), (preset("lte"), True), (preset("wcdma"), False):
        for lanes in _team_sizes(code, circular)[::2]:
            yield _program(code, graph(code.trellis), "float32", lanes, circular)
    for trellis in (
        preset("lte").trellis,
        Trellis(np.eye(3, 2, dtype=int), np.eye(3, 2, dtype=int)),
    ):
        yield _program(trellis, graph(trellis), "int8", 0, False)
