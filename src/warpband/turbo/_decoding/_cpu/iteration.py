"""The loop over blocks and iterations.

A block is cut into as many equal stretches as it gets lanes, and the lanes that are left hold
further blocks. The QPP interleaver maps all the stretches' stages of one row to one row, so that
interleaving is a permutation of the rows and, within each, of the lanes.
"""

import functools
from collections.abc import Callable

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband._runtime.host import lanes
from warpband._runtime.jit import helper, inline, kernel
from warpband._runtime.simd import Vector, load, permute, select, splat, store, vabs, vmax, vmin
from warpband.turbo._decoding._cpu import trellis
from warpband.turbo._decoding._cpu.levels import Source, level_of, scale_block
from warpband.turbo._decoding._plan import CHANNEL_LIMIT, CRC_OK, EXTRINSIC_LIMIT, VALID

SYSTEMATIC, PARITY, GIVEN, EXTRINSIC, POSTERIOR, ARRAYS = 0, 1, 3, 4, 5, 6  # The rows' first axis.


@inline
def _unscaled(value: Vector, scaled: bool) -> Vector:
    return value


@inline
def _three_quarters(value: Vector, scaled: bool) -> Vector:
    return (value + value + value + 2) >> 2 if scaled else value


@functools.cache
def decoder(exact: bool) -> Callable[..., None]:
    """The kernel for log-MAP, or for both kinds of max-log."""
    dtype, whole = trellis.metric_type(exact), np.int32 if exact else np.int16
    width, unit = lanes(dtype), trellis.unit_of(exact)
    weighted = _unscaled if exact else _three_quarters
    terminate, run = trellis.constituent(exact)

    @helper
    def into_lanes(staged: HostArray, rows: HostArray, tails: HostArray, share: int) -> None:
        """From ``[block, 3 (K + 4)]`` to ``[3, rows, lanes]``."""
        count = rows.shape[1]
        size = count * share
        for lane in range(width):
            block = staged[lane // share]
            for stream in range(3):
                source, target = block[stream * (size + 4) + lane % share * count :], rows[stream]
                for row in range(np.uint64(count)):
                    target[row, lane] = source[row]
            for bit in range(12):
                tails[bit // 6, bit % 6, lane] = block[bit % 3 * (size + 4) + size + bit // 3]

    @helper
    def exchange(
        rows: HostArray, second: bool, scaled: bool, row_of: HostArray, lane_of: HostArray
    ) -> None:
        """Turn one decoder's extrinsic values into the other's input."""
        systematic, given, extrinsic = rows[SYSTEMATIC], rows[GIVEN], rows[EXTRINSIC]
        limit = EXTRINSIC_LIMIT * unit * (4 if scaled else 3) // 3
        for row in range(len(row_of)):
            inner, natural = row * width, row_of[row] * width
            raw = load(extrinsic, inner if second else natural)
            value = weighted(vmax(vmin(raw, limit), -limit), scaled)
            if second:
                moved = permute(value, load(lane_of, len(row_of) * width + inner))
                store(given, natural, moved + load(systematic, natural))
            else:
                store(
                    given, inner, permute(value + load(systematic, natural), load(lane_of, inner))
                )

    @helper
    def conclude(
        rows: HostArray, row_of: HostArray, lane_of: HostArray, weights: HostArray, sums: HostArray
    ) -> None:
        """The a-posteriori values in natural order; for each lane, its syndrome and any tie."""
        given, extrinsic, posterior = rows[GIVEN], rows[EXTRINSIC], rows[POSTERIOR]
        low = high = ties = splat(whole(0))
        for row in range(len(row_of)):
            inner = row * width
            value = load(given, inner) + load(extrinsic, inner)
            moved = permute(value, load(lane_of, len(row_of) * width + inner))
            store(posterior, row_of[row] * width, moved)
            if len(weights):
                low ^= select(value < 0, load(weights, 2 * inner), 0)
                high ^= select(value < 0, load(weights, 2 * inner + width), 0)
                ties = select(vabs(value) > 0, ties, 1)
        store(sums, 0, low)
        store(sums, width, high)
        store(sums, 2 * width, ties)

    @helper
    def emit(posterior: HostArray, lane: int, gain: float, bits: HostArray, llr: HostArray) -> None:
        count = len(posterior)
        for stretch in range(len(bits) // count):
            decisions, values = bits[stretch * count :], posterior[:, lane + stretch]
            for row in range(np.uint64(count)):
                decisions[row] = values[row] < 0
            for row in range(count if len(llr) else 0):
                llr[stretch * count + row] = values[row] / gain

    @kernel
    def decode(
        source: Source,
        scale: float,
        bits: HostArray,
        status: HostArray,
        llr: HostArray,
        settings: tuple[int, int, bool, bool],
        tables: tuple[HostArray, HostArray, HostArray, HostArray],
        memory: tuple[HostArray, ...],
    ) -> None:
        iterations, training, remember, scaled = settings
        row_of, lane_of, weights, neighbours = tables
        staged, gains, rows, tails, finals, edges, alphas, sums = memory
        size, together = bits.shape[1], len(staged)
        share = width // together
        for first in range(0, len(bits), together):
            going = count = min(together, len(bits) - first)
            for block in range(count):
                at = (first + block) * staged.shape[1]
                level, valid = level_of(source, at, size)
                gains[block] = scale if exact else unit / level
                scale_block(source, at, gains[block], float(CHANNEL_LIMIT * unit), staged[block])
                status[first + block, CRC_OK], status[first + block, VALID] = 0, valid
            into_lanes(staged, rows, tails, share)
            for at in range(0, edges.size, width):
                store(edges, at, splat(dtype(0)))
            for half in range(2):
                terminate(tails[half], finals[half])

            for iteration in range(1, iterations + 1):
                for half in range(2):
                    if half or iteration > 1:
                        exchange(rows, half == 0, scaled, row_of, lane_of)
                    given = rows[GIVEN if half or iteration > 1 else SYSTEMATIC]
                    parity, extrinsic = rows[PARITY + half], rows[EXTRINSIC]
                    own, final = edges[half], finals[half]
                    run(
                        given, parity, extrinsic, training, remember, own, final, neighbours, alphas
                    )
                if iteration < iterations and not len(weights):
                    continue
                conclude(rows, row_of, lane_of, weights, sums)
                for block in range(count):
                    own_status, low, high, ties = status[first + block], 0, 0, 0
                    for lane in range(block * share, (block + 1) * share):
                        low, high = low ^ sums[0, lane], high ^ sums[1, lane]
                        ties |= sums[2, lane]
                    passed = len(weights) > 0 and low | high | ties == 0 and own_status[VALID] > 0
                    if not own_status[CRC_OK] and (passed or iteration == iterations):
                        own_status[0], own_status[1], own_status[CRC_OK] = iteration, 0, passed
                        at = first + block
                        emit(rows[POSTERIOR], block * share, gains[block], bits[at], llr[at])
                        going -= 1
                if not going:
                    break

    return decode
