"""The CUDA back end: the tuned kernel where the schedule allows it, else the general one."""

import contextlib
import dataclasses

import numpy as np

from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda.gpu import Gpu
from warpband._runtime.cuda.memory import Scratch, is_pinned, pinned_empty
from warpband._runtime.cuda.pipeline import Pipeline
from warpband._runtime.cuda.replay import Replay
from warpband.turbo._decoding._cuda.general import General
from warpband.turbo._decoding._cuda.tuned import MAX_LENGTH, Tuned
from warpband.turbo._decoding._plan import LLR_TYPES, Engine, Output, Plan
from warpband.turbo._schedule import TUNED_SUBBLOCKS, Schedule

_BITS_IN_A_PIECE = 6144 * 528  # One wave of the tuned kernel on 132 multiprocessors.
_REPLAY_BYTES = 1 << 20  # Less input than this takes longer to launch than to copy.
_REPLAYS_KEPT = 32


class CudaEngine(Engine):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._pipeline = Pipeline(gpu)
        self._workspace = Scratch()
        self._launchers: dict[Plan, Tuned | General] = {}
        self._replays: dict[tuple[object, ...], Replay] = {}

    def active(self) -> contextlib.AbstractContextManager[object]:
        return self.gpu.active()

    def decode(self, plan: Plan, llr: Array, scale: float, soft: bool) -> Output:
        on_host, step = isinstance(llr, np.ndarray), _BITS_IN_A_PIECE // plan.size
        if on_host and 0 < llr.nbytes <= _REPLAY_BYTES:
            if llr.dtype not in LLR_TYPES:
                with np.errstate(over="ignore"):
                    llr = llr.astype(np.float32)
            if replay := self._replay(plan, llr, scale if plan.exact else 1, soft):
                return Output(*replay(llr))
        # Whoever pins a large input wants the full transfer rate, which needs pinned output too.
        allocate = pinned_empty if on_host and len(llr) > step and is_pinned(llr) else None
        out = Output.empty(llr, plan.size, np.dtype(np.float32) if soft else None, allocate)
        if on_host:

            def compute(inputs: list[Array], outputs: list[Array]) -> None:
                self.launch(plan, inputs[0], scale, Output(*outputs))

            parts = [slice(start, start + step) for start in range(0, len(llr), step)]
            self._pipeline.run([([llr[p]], out.part(p)[: 2 + soft]) for p in parts], compute)
        elif len(llr):
            self.launch(plan, llr, scale, out)
        return out

    def launch(
        self, plan: Plan, llr: Array, scale: float, out: Output, resume: bool = False
    ) -> None:
        """Decode on the current stream. ``resume`` skips blocks whose status has ``crc_ok``."""
        llr = self.gpu.contiguous("llr", llr, llr.dtype if llr.dtype in LLR_TYPES else np.float32)
        if llr.data.ptr % (4 * llr.itemsize):  # The kernels load four values at once.
            llr = llr.copy()
        self._launcher(plan).launch(llr, scale, out, resume)

    def _launcher(self, plan: Plan) -> Tuned | General:
        if plan not in self._launchers:
            kind = Tuned if _suits_tuned(plan) else General
            self._launchers[plan] = kind(self.gpu, plan, self._workspace)
        return self._launchers[plan]

    def _replay(self, plan: Plan, llr: HostArray, scale: float, soft: bool) -> Replay | None:
        """The graph for such a call, if it can have one and there is room."""
        key = plan, len(llr), llr.dtype, scale, soft
        replay = self._replays.get(key)
        if replay is None and len(self._replays) < _REPLAYS_KEPT and _suits_tuned(plan):

            def launch(source: Array, results: list[np.uint64]) -> None:
                self._launcher(plan).launch(source, scale, Output(*results), False)

            out = Output.empty(llr, plan.size, np.dtype(np.float32) if soft else None)
            replay = self._replays[key] = Replay(self.gpu, llr, out[: 2 + soft], launch)
        return replay


def _suits_tuned(plan: Plan) -> bool:
    others = dataclasses.replace(
        plan.schedule, subblocks=None, training=None, next_iteration_init=True
    )
    return others == Schedule() and plan.length <= MAX_LENGTH and plan.subblocks <= TUNED_SUBBLOCKS
