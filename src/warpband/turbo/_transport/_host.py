"""The receive chain around a host decoder, in NumPy."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import HostArray
from warpband.trellis import crc
from warpband.turbo._decoding._plan import Engine, Plan
from warpband.turbo._transport.grant import CodeBlock, sending_order, turns
from warpband.turbo._transport.harq import HarqBuffer, memory_for
from warpband.turbo._transport.jobs import Job, TransportBlock


class HostChain:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def decode(self, jobs: Sequence[Job], scale: float) -> list[TransportBlock]:
        receptions = [_Reception(job) for job in jobs]
        groups: dict[Plan, list[tuple[_Reception, int]]] = defaultdict(list)
        for reception in receptions:
            for index in np.flatnonzero(~reception.memory.passed).tolist():
                groups[reception.job.plans[index]].append((reception, index))
        for plan, members in groups.items():
            soft = np.stack([reception.combine(index) for reception, index in members])
            out = self._engine.decode(plan, soft.reshape(len(soft), 3, -1), scale, False)
            for row, (reception, index) in enumerate(members):
                reception.memory.bits[reception.job.blocks[index].bits] = out.bits[row]
                reception.memory.passed[index] = out.crc_ok[row]
                reception.iterations[index] = out.iterations[row]
        return [reception.conclude() for reception in receptions]


class _Reception:
    """One transport block on its way through."""

    def __init__(self, job: Job) -> None:
        self.job = job
        with np.errstate(over="ignore"):
            self.llr = arrays.to_host(job.llr).astype(np.float32)
        broken = np.isnan(self.llr)
        self.valid, self.llr[broken] = not broken.any(), 0
        self.memory = memory_for(job.harq or HarqBuffer(), job.grant, self.llr)
        self.iterations = np.zeros(len(job.blocks), np.int16)

    def combine(self, index: int) -> HostArray:
        """Add this transmission to a code block's soft values, and return them."""
        block = self.job.blocks[index]
        soft: HostArray = self.memory.soft[block.soft]
        with np.errstate(invalid="ignore", over="ignore"):
            soft += _dematched(self.llr[block.coded], block)
        soft[np.isnan(soft)] = 0  # Certainties that contradict each other.
        return soft

    def conclude(self) -> TransportBlock:
        blocks, (_, bits, passed) = self.job.blocks, self.memory
        parts = [bits[b.bits][b.ring.fillers :][: b.data.stop - b.data.start] for b in blocks]
        data, block_crc_ok = np.concatenate(parts), passed.copy()
        crc_ok = bool(passed.all())
        if crc_ok and len(blocks) > 1 and crc(data, "crc24a").any():
            crc_ok = passed[:] = False  # One passed by chance, and there is no telling which.
        payload = data[: self.job.grant.payload_bits]
        fields = payload, crc_ok and self.valid, self.valid, block_crc_ok, self.iterations
        if not isinstance(self.job.llr, np.ndarray):
            return TransportBlock(*(arrays.like(self.job.llr, np.asarray(f)) for f in fields))
        return TransportBlock(*fields)


def _dematched(llr: HostArray, block: CodeBlock) -> HostArray:
    lap = len(sending_order(block.ring))
    sums = np.zeros(lap + 2, np.float32)
    sums[-2] = np.inf  # At FILLER: a filler bit is known to be zero. NOT_SENT finds a zero.
    laps, rest = divmod(len(llr), lap)
    if laps:
        sums[:lap] = llr[: laps * lap].reshape(laps, lap).sum(axis=0)
    sums[:rest] += llr[laps * lap :]
    return sums.take(turns(block.ring))
