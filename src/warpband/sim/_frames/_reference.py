"""Frames in plain NumPy, through the blocks' own encoders."""

import numpy as np

from warpband import turbo
from warpband._runtime.arrays import HostArray
from warpband.sim._frames._plan import NOISE, REGISTER, WINDOW, Channel, Plan, Source, words_for

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10
LOW = 0xFFFFFFFF


def philox(key: int, index: HostArray, stream: int, frame: HostArray) -> list[HostArray]:
    """Philox4x32-10 (Salmon et al., SC 2011): four random words for each counter."""
    k0, k1 = key & LOW, key >> 32
    counter: list[HostArray] = [
        np.asarray(w, np.uint64) for w in (index, stream, frame, frame >> 32)
    ]
    a, b, c, d = (word & LOW for word in counter)
    for _ in range(ROUNDS):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = q >> 32 ^ b ^ k0, q & LOW, p >> 32 ^ d ^ k1, p & LOW
        k0, k1 = (k0 + KEY_STEPS[0]) & LOW, (k1 + KEY_STEPS[1]) & LOW
    return [a, b, c, d]


def normal_pair(a: HostArray, b: HostArray) -> tuple[HostArray, HostArray]:
    """Box and Muller's transform, with 40 bits for the radius: it reaches 7.5 deviations."""
    radius = np.sqrt(-2 * np.log(((a << 8 | b & 255) + 0.5) / 2**40))
    angle = 2 * np.pi * (b >> 8) / 2**24
    return radius * np.cos(angle), radius * np.sin(angle)


class Reference(Source):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def send(self, key: int, first: int, count: int, channel: Channel) -> HostArray:
        plan, frames = self._plan, np.arange(first, first + count)[:, None]
        self._message = self._draw_message(key, frames)
        sent = turbo.encode(self._message) if plan.code is None else plan.code.encode(self._message)
        a, b, c, d = philox(key, np.arange(-(-plan.sent.size // 4)), NOISE, frames)
        noise = np.hstack([*normal_pair(a, b), *normal_pair(c, d)])[:, : plan.sent.size]
        values = channel.amplitude * (1 - 2.0 * sent) + channel.deviation * noise.reshape(
            sent.shape
        )
        return np.asarray(np.rint(values), np.int16)

    def count(self, decoded: HostArray, errors: HostArray) -> None:
        errors += np.count_nonzero(decoded != self._message, axis=1)

    def _draw_message(self, key: int, frames: HostArray) -> HostArray:
        """The register's bits times the feedback polynomial."""
        plan, places = self._plan, np.arange(self._plan.size)
        words = philox(key, np.arange(words_for(plan.size)), REGISTER, frames)[0]
        register = (words[:, places // 32] >> (places % 32).astype(np.uint64) & 1).astype(np.uint8)
        message = np.zeros_like(register)
        for lag in range(WINDOW):
            if plan.message >> (WINDOW - 1 - lag) & 1:
                message ^= np.roll(register, lag, axis=1) & (plan.circular | (places >= lag))
        return message
