"""Launches of the tuned kernel."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from warpband._fec.crc import remainders
from warpband._fec.decoding import LLR_TYPES, Output
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.memory import Scratch
from warpband._runtime.cuda.program import Program
from warpband._runtime.cuda.structs import POINTER, Struct
from warpband._runtime.integers import ceil_div, round_up
from warpband.turbo._decoding.cuda.tables import cuts, program
from warpband.turbo._decoding.plan import ALGORITHMS, Plan
from warpband.turbo._interleaver import permutation
from warpband.turbo._schedule import TUNED_SUBBLOCKS, Schedule

MAX_LENGTH = 128  # Longer subblocks would leave most of a multiprocessor idle.
_STAGES = 6400  # In a launch's block: two such fit in a Hopper multiprocessor's shared memory.
_WARP = 32
_USUAL_LENGTHS = (48, 64)  # With the usual training, each has a kernel of its own.
_USUAL_TRAINING = 16
_SLOT_BYTES = 32
_FIRST_SLOTS, _SEGMENT_SLOTS = 3, 4  # See Slot in team.cuh.
_PROGRESS_BYTES = 16
_STATIC_SHARED = 16
LAYOUT = Struct(
    lengths=np.uint64,
    **dict.fromkeys(("teams", "subblocks", "length", "segments"), np.int32),
    **dict.fromkeys(("row_words", "stage_words", "array_words", "slots"), np.int32),
    **dict.fromkeys(("training_segments", "remember", "iterations", "workspace_fours"), np.int32),
    team_reciprocal=np.int32,
    reciprocal=np.uint32,
    scale=np.float32,
    **dict.fromkeys(("first_factor", "rise"), np.int32),
)
MEMORY = Struct(order=POINTER, weights=POINTER, workspace=POINTER, counter=POINTER)


class Geometry:
    """How tuned.cu lays a plan over its threads and memory.

    With ``mixed``, all plans get the same threads and shared memory, so that equally ``ragged``
    ones can share a launch. Any plan can be taken as ragged.
    """

    def __init__(self, plan: Plan, shared_limit: int, mixed: int = 0, ragged: bool = False) -> None:
        shared_limit -= _STATIC_SHARED
        self.plan = plan
        self.mixed = mixed
        self.packed = 1 if plan.exact else 2
        pitch = plan.length | 1
        self.borders, training_segments = cuts(plan, 8 if plan.length > 8 else 4)
        runs = [end - start for start, end in itertools.pairwise(self.borders)]
        self.ragged = ragged or set(runs) != {8}
        most_rows = min(TUNED_SUBBLOCKS, _STAGES // pitch)
        self.teams = most_rows // plan.subblocks
        rows = TUNED_SUBBLOCKS if mixed else self.teams * plan.subblocks
        self.threads = 2 * round_up(rows, _WARP)
        slots = _FIRST_SLOTS + _SEGMENT_SLOTS * ceil_div(len(runs), 2)
        is_usual = plan.training == _USUAL_TRAINING and plan.schedule.next_iteration_init
        is_usual &= plan.length in _USUAL_LENGTHS and not (mixed or self.ragged)
        self.fixed_length = plan.length if is_usual else 0

        self.row_words, self.stage_words = (pitch, 1) if self.ragged else (4, most_rows | 1)
        array_words = most_rows * pitch if self.ragged else plan.length * self.stage_words
        array_words = _STAGES + MAX_LENGTH if mixed else round_up(array_words, 4)
        most_teams = TUNED_SUBBLOCKS if mixed else self.teams
        self.shared = 8 * array_words + _PROGRESS_BYTES * most_teams * self.packed
        self.shared_parity = self.shared + 8 * array_words <= shared_limit
        self.shared += 8 * array_words * self.shared_parity
        self.shared_middles = self.shared + _SLOT_BYTES * self.threads <= shared_limit
        self.shared += _SLOT_BYTES * self.threads * self.shared_middles
        outside = 0 if self.shared_parity else round_up(8 * array_words, 128)
        self.workspace_bytes = _SLOT_BYTES * slots * self.threads + outside

        self.layout = LAYOUT(
            lengths=sum(run - 1 << 3 * i for i, run in enumerate(runs)),
            teams=self.teams, subblocks=plan.subblocks, length=plan.length,
            segments=len(runs), training_segments=training_segments,
            row_words=self.row_words, stage_words=self.stage_words, array_words=array_words,
            slots=slots, workspace_fours=self.workspace_bytes // 16,
            remember=plan.schedule.next_iteration_init, iterations=plan.iterations, scale=1,
            team_reciprocal=ceil_div(2**16, plan.subblocks),
            reciprocal=ceil_div(2**32, plan.length),
            first_factor=ALGORITHMS[plan.algorithm], rise=math.ceil(plan.rise * 2**16),
        )  # fmt: skip
        self.scale = self.layout.view(LAYOUT.dtype)["scale"]

    def program(self, soft: bool, has_dpx: bool) -> Program:
        return program(
            "tuned.cu",
            self.plan,
            LENGTH=self.fixed_length,
            STAGE_WORDS=self.fixed_length and self.stage_words,
            ONE_TEAM=self.fixed_length > 0 and self.plan.subblocks == TUNED_SUBBLOCKS,
            MOST_SUBBLOCKS=TUNED_SUBBLOCKS,
            MIXED=self.mixed,
            RAGGED=self.ragged,
            INTEGERS=has_dpx and not self.plan.exact,
            STOP=self.plan.stop is not None,
            SOFT=soft,
            SHARED_PARITY=self.shared_parity,
            SHARED_MIDDLES=self.shared_middles,
        )

    def order(self) -> Array:
        """On the GPU, for each decoder's stages: their byte offsets in the other's input."""
        interleaved = permutation(self.plan.size)
        places = self._by_segment(np.array([np.argsort(interleaved), interleaved]))
        subblock, stage = np.divmod(places, self.plan.length)
        words = subblock * self.row_words + (stage - stage % 4) * self.stage_words + stage % 4
        return cp.asarray((4 * words).astype(np.uint16, order="C"))

    def weights(self) -> Array:
        """On the GPU, the second decoder's stages' shares of the CRC, if there is one."""
        plan = self.plan
        if plan.stop is None:
            return None
        weights = self._by_segment(remainders(plan.stop, plan.size)[permutation(plan.size)])
        return cp.asarray(weights.reshape(-1, TUNED_SUBBLOCKS, 2, 4).swapaxes(1, 2).copy())

    def _by_segment(self, values: HostArray) -> HostArray:
        """From ``[..., K]`` to ``[..., segment, TUNED_SUBBLOCKS, 8]``. The spare places repeat."""
        plan = self.plan
        starts = plan.length * np.minimum(range(TUNED_SUBBLOCKS), plan.subblocks - 1)
        stages = np.minimum(np.add.outer(self.borders[:-1], range(8)), plan.length - 1)
        return np.asarray(values[..., starts[:, None] + stages[:, None]])


def programs() -> Iterator[Program]:
    usual = Schedule(subblocks=128, training=16)
    hopper, turing = 227 << 10, 64 << 10
    for stop, has_dpx in ((None, False), ("crc24b", True)):
        plan = Plan(6144, 6, stop, "scaled-max-log", usual)
        yield Geometry(plan, hopper).program(False, has_dpx)
    short = Plan(512, 6, None, "scaled-max-log", Schedule(subblocks=8, training=16))
    yield Geometry(short, hopper).program(False, True)
    punctured = Plan(6144, 6, "crc24b", "scaled-max-log", Schedule(subblocks=128, training=48))
    yield Geometry(punctured, hopper).program(True, True)
    yield Geometry(Plan(5760, 6, "crc24b", "log-map", usual), turing).program(True, False)


class Tuned:
    """One plan's tables. The workspace holds each resident block's checkpoints."""

    def __init__(self, gpu: Gpu, plan: Plan, workspace: Scratch) -> None:
        self._gpu = gpu
        self._workspace = workspace
        self._geometry = Geometry(plan, gpu.shared_limit)
        self._order = self._geometry.order()
        self._weights = self._geometry.weights()
        self._counter = cp.zeros(1, np.uint32)
        self._kernel = functools.cache(self._prepare)

    @staticmethod
    def compile(gpu: Gpu, plan: Plan, soft: bool = False) -> Kernel:
        return gpu.kernel(Geometry(plan, gpu.shared_limit).program(soft, gpu.has_dpx), "decode")

    def launch(self, llr: Array, scale: float, out: Output, resume: bool) -> None:
        """With ``resume``, blocks whose status has ``crc_ok`` are left alone."""
        shape = self._geometry
        kernel, resident, memory, _ = self._kernel(out.llr is not None)
        blocks = min(ceil_div(len(llr), shape.teams * shape.packed), resident)
        shape.scale[0] = scale
        arguments = llr, LLR_TYPES.index(llr.dtype), len(llr), shape.layout, memory, resume, *out
        kernel(blocks, shape.threads, *arguments, shared=shape.shared)

    def _prepare(self, soft: bool) -> tuple[Kernel, int, HostArray, Array]:
        """The view of the workspace keeps it alive, as a graph of the launch needs."""
        shape = self._geometry
        kernel = self.compile(self._gpu, shape.plan, soft)
        resident = kernel.resident_blocks(shape.threads, shape.shared) * self._gpu.multiprocessors
        workspace = self._workspace.view((resident, shape.workspace_bytes), np.uint8)
        memory = MEMORY(
            order=self._order, weights=self._weights, workspace=workspace, counter=self._counter
        )
        return kernel, resident, memory, workspace
