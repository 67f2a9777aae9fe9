"""Noisy blocks that the turbo tests share."""

import numpy as np

from warpband import channel, trellis, turbo


def blocks(size, count, ebn0_db, crc="crc24b", seed=0):
    """Bits that end in their CRC, and their LLRs."""
    payload = np.random.default_rng(seed).integers(0, 2, (count, size - 24), np.uint8)
    bits = np.concatenate([payload, trellis.crc(payload, crc)], axis=1)
    rate = size / (3 * size + 12)
    return bits, channel.bpsk_llr(turbo.encode(bits), ebn0_db=ebn0_db, rate=rate, seed=seed)


def frame_errors(decoder, llr, bits):
    return int((decoder.decode(llr).bits != bits).any(axis=-1).sum())
