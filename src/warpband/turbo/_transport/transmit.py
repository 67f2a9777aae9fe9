"""The transmit chain of TS 36.212 5.1.1 to 5.1.5."""

from typing import Any

import numpy as np

from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array
from warpband._runtime.errors import InputError
from warpband.trellis import crc
from warpband.turbo._encoder import encode
from warpband.turbo._transport.grant import Grant, code_blocks, sending_order


def encode_transport_block(payload: Any, grant: Grant) -> Array:
    """``[..., payload_bits]`` to ``[..., coded_bits]``, before scrambling."""
    grant, bits = checks.instance("grant", grant, Grant), arrays.bits("payload", payload)
    if bits.shape[-1] != grant.payload_bits:
        raise InputError(
            f"payload must be [..., {grant.payload_bits}] bits, as the grant says, "
            f"got {list(bits.shape)}"
        )
    xp, batch = arrays.namespace(bits), bits.shape[:-1]
    data = xp.concatenate([bits, crc(bits, "crc24a")], axis=-1)
    coded = []
    for block in code_blocks(grant):
        parts = [xp.zeros((*batch, block.ring.fillers), np.uint8), data[..., block.data]]
        if block.stop == "crc24b":
            parts.append(crc(parts[1], "crc24b"))
        streams = encode(xp.concatenate(parts, axis=-1)).reshape(*batch, 3 * (block.ring.size + 4))
        sent = np.resize(sending_order(block.ring), block.coded.stop - block.coded.start)
        coded.append(streams.take(xp.asarray(sent), axis=-1))
    return xp.concatenate(coded, axis=-1)
