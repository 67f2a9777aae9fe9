"""The receive chain around a host decoder: which code blocks to decode, and what they add up to."""

import abc
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpband._runtime import arrays
from warpband._runtime.arrays import HostArray
from warpband.turbo._decoding._plan import Output, Plan
from warpband.turbo._transport.grant import Ring
from warpband.turbo._transport.harq import Memory, memory_for
from warpband.turbo._transport.jobs import Job, TransportBlock

_NOTHING = np.empty(0, np.float32)


class Arrival(NamedTuple):
    """One transmission of one code block."""

    llr: HostArray
    """Contiguous float32, without NaN."""
    ring: Ring
    held: HostArray
    """The flat ``[3, K + 4]`` of its HARQ buffer, to which it is added. Empty without one."""


class HostChain(abc.ABC):
    @abc.abstractmethod
    def decode_blocks(self, plan: Plan, arrivals: list[Arrival], scale: float) -> Output:
        """De-match, combine and decode. Certainties that contradict each other cancel."""

    @abc.abstractmethod
    def passes(self, data: HostArray) -> bool:
        """Whether these bits end in their CRC24A."""

    def decode(self, jobs: Sequence[Job], scale: float) -> list[TransportBlock]:
        receptions = [_Reception(job) for job in jobs]
        groups: dict[Plan, list[tuple[_Reception, int]]] = defaultdict(list)
        for reception in receptions:
            for index, passed in enumerate(reception.memory.passed.tolist()):
                if not passed:
                    groups[reception.job.plans[index]].append((reception, index))
        for plan, members in groups.items():
            out = self.decode_blocks(plan, [each.arrival(index) for each, index in members], scale)
            results = zip(members, out.bits, out.crc_ok, out.iterations, strict=True)
            for (reception, index), bits, passed, iterations in results:
                reception.memory.bits[reception.job.blocks[index].bits] = bits
                reception.memory.passed[index], reception.iterations[index] = passed, iterations
        return [self._conclude(reception) for reception in receptions]

    def _conclude(self, reception: "_Reception") -> TransportBlock:
        job, (_, bits, passed) = reception.job, reception.memory
        starts = (block.bits.start + block.ring.fillers for block in job.blocks)
        parts = zip(starts, (block.data for block in job.blocks), strict=True)
        data = np.concatenate([bits[at : at + own.stop - own.start] for at, own in parts])
        block_crc_ok, crc_ok = passed.copy(), all(passed.tolist())
        if crc_ok and len(job.blocks) > 1 and not self.passes(data):
            crc_ok = passed[:] = False  # One passed by chance, and there is no telling which.
        payload, valid = data[: job.grant.payload_bits], reception.valid
        fields = payload, crc_ok and valid, valid, block_crc_ok, reception.iterations
        if not isinstance(job.llr, np.ndarray):
            return TransportBlock(*(arrays.like(job.llr, np.asarray(f)) for f in fields))
        return TransportBlock(*fields)


class _Reception:
    """One transport block on its way through."""

    def __init__(self, job: Job) -> None:
        self.job, self.llr, self.valid = job, arrays.to_host(job.llr), True
        if not (self.llr.dtype == np.float32 and self.llr.flags.carray):
            with np.errstate(over="ignore"):
                self.llr = self.llr.astype(np.float32)
        if not isinstance(job.llr, np.ndarray):  # In a host array, NaN has been refused.
            broken = np.isnan(self.llr)
            self.valid, self.llr[broken] = not broken.any(), 0
        count = len(job.blocks)
        self.iterations = np.zeros(count, np.int16)
        if job.harq is None:
            bits = np.empty(job.blocks[-1].bits.stop, np.uint8)
            self.memory = Memory(_NOTHING, bits, np.zeros(count, np.bool_))
        else:
            self.memory = memory_for(job.harq, job.grant, self.llr)

    def arrival(self, index: int) -> Arrival:
        block = self.job.blocks[index]
        return Arrival(self.llr[block.coded], block.ring, self.memory.soft[block.soft])
