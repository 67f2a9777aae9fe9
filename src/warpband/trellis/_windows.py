"""The stretches of a frame that are decoded independently of each other.

A window is a whole frame, or a subblock with its training overlap. All windows of a call are
equally long, so that they fill vector lanes and warps alike. One window of one frame is a job.
"""

from dataclasses import dataclass, replace

import numpy as np

from warpband._runtime.arrays import HostArray

UNKNOWN = -1
BEGIN, FIRST, LAST, OUT, START, END = range(6)
"""The columns of the table, as in ``window.cuh``. A window reads from the frame's step BEGIN on,
starts in state START and ends in END. Its own steps FIRST to LAST give the results from OUT on."""


@dataclass(frozen=True, eq=False)
class Windows:
    table: HostArray
    """int32 ``[windows, 6]``."""
    span: int
    """The steps of each window."""
    results: int
    """The steps of each frame's result."""
    circular: bool = False
    """Whether each window is a whole tail-biting frame."""

    def select(self, start: int, stop: int) -> tuple[slice, slice, "Windows"]:
        """The steps that some of the windows read, their results, and the windows within those."""
        table = self.table[start:stop].copy()
        steps = slice(int(table[0, BEGIN]), int(table[-1, BEGIN]) + self.span)
        end = table[-1, OUT] + table[-1, LAST] - table[-1, FIRST]
        results = slice(int(table[0, OUT]), int(end))
        table[:, BEGIN] -= steps.start
        table[:, OUT] -= results.start
        return steps, results, replace(self, table=table, results=results.stop - results.start)


def whole(steps: int, results: int, start: int, end: int, circular: bool = False) -> Windows:
    """One window for a frame, of whose steps the first ``results`` carry the message."""
    return Windows(np.array([[0, 0, results, 0, start, end]], np.int32), steps, results, circular)


def cut(
    steps: int, results: int, start: int, end: int, subblock: int, overlap: int, skip: int = 0
) -> Windows:
    """Subblocks of the steps from ``skip`` on. Near an end of the frame, the overlap slides in."""
    span = min(subblock + 2 * overlap, steps)
    out = np.arange(0, results, subblock if span < steps else results)
    begin = np.clip(out + skip - overlap, 0, steps - span)
    first = out + skip - begin
    last = first + np.diff(out, append=results)
    starts, ends = (
        np.where(begin == 0, start, UNKNOWN),
        np.where(begin + span == steps, end, UNKNOWN),
    )
    return Windows(
        np.stack([begin, first, last, out, starts, ends], 1, dtype=np.int32), span, results
    )


def from_each_state(steps: int, states: int) -> Windows:
    """A tail-biting frame once for each start state, with room for a total after its results."""
    table = [[0, 0, steps, state * (steps + 1), state, state] for state in range(states)]
    return Windows(np.array(table, np.int32), steps, states * (steps + 1), circular=True)
