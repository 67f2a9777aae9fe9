"""Rate de-matching and HARQ in plain NumPy."""

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.trellis import crc
from warpband.turbo._decoding._plan import Engine, Output, Plan
from warpband.turbo._transport._host import Arrival, HostChain
from warpband.turbo._transport.grant import Ring, sending_order, turns


class ReferenceChain(HostChain):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def decode_blocks(self, plan: Plan, arrivals: list[Arrival], scale: float) -> Output:
        soft = np.stack([_combined(arrival) for arrival in arrivals])
        return self._engine.decode(plan, soft.reshape(len(soft), 3, -1), scale, False)

    def passes(self, data: HostArray) -> bool:
        return not crc(data, "crc24a").any()


def _combined(arrival: Arrival) -> HostArray:
    with np.errstate(invalid="ignore", over="ignore"):
        soft = _dematched(arrival.llr, arrival.ring)
        if len(arrival.held):
            soft = np.add(arrival.held, soft, out=arrival.held)
    soft[np.isnan(soft)] = 0
    return soft


def _dematched(llr: HostArray, ring: Ring) -> HostArray:
    lap = len(sending_order(ring))
    sums = np.zeros(lap + 2, np.float32)
    sums[-2] = np.inf  # At FILLER: a filler bit is known to be zero. NOT_SENT finds a zero.
    laps, rest = divmod(len(llr), lap)
    if laps:
        sums[:lap] = llr[: laps * lap].reshape(laps, lap).sum(axis=0)
    sums[:rest] += llr[laps * lap :]
    return sums.take(turns(ring))
