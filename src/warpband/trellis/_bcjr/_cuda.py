"""The BCJR algorithm on CUDA."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpband._runtime.cuda.program import Program
from warpband.trellis import _launch
from warpband.trellis._decoder import Site
from warpband.trellis._graph import Graph, graph
from warpband.trellis._launch import WARP
from warpband.trellis._presets import preset
from warpband.trellis._windows import Windows


class Engine(_launch.Launcher):
    dtype = np.float32

    def __init__(self, plan: Graph, exact: bool, site: Site) -> None:
        super().__init__(site.gpu, plan)
        self._exact = exact
        self._tables = [_launch.team_table(plan, way) for way in (plan.incoming, plan.outgoing)]

    def launch(self, call: tuple[Any, ...], dtype: str, jobs: int, windows: Windows) -> None:
        kernel = self.gpu.kernel(_program(self.graph, self._exact, dtype), "bcjr")
        lanes = _launch.team_lanes(self.graph)
        scratch = windows.span * -(-self.graph.states // lanes) * WARP * 4
        groups = -(-jobs * lanes // WARP)
        self.start(kernel, 2 * WARP, groups, scratch, *call, *self._tables, windows.circular)


def _program(plan: Graph, exact: bool, dtype: str) -> Program:
    return Program.beside(__file__, "bcjr.cu", **_launch.team_macros(plan, dtype), EXACT=exact)


def programs() -> Iterator[Program]:
    yield _program(graph(preset("ccsds").trellis), True, "float32")
    yield _program(graph(preset("wcdma").trellis, with_inputs=True), False, "float64")
