"""What goes into a back end of the transport decoder, and what comes out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from warpband._runtime.arrays import Array
from warpband.turbo._decoding._plan import Plan
from warpband.turbo._transport.grant import CodeBlock, Grant
from warpband.turbo._transport.harq import HarqBuffer


class Job(NamedTuple):
    """One checked transmission, with a plan for each code block."""

    llr: Array
    grant: Grant
    harq: HarqBuffer | None
    blocks: tuple[CodeBlock, ...]
    plans: tuple[Plan, ...]


@dataclass(frozen=True, eq=False)
class TransportBlock:
    """A decoded transport block. For GPU input every field is a GPU array."""

    payload: Any
    """``[payload_bits]``: the best guess, also where the CRC fails."""
    crc_ok: Any
    """Whether the transport block's CRC passes, and that of each code block."""
    valid: Any
    """False if a GPU array held NaN, which counts as an erasure in the HARQ buffer."""
    block_crc_ok: Any
    """For each code block."""
    iterations: Any
    """For each code block: 0 if it had passed in an earlier transmission."""
