"""The loop over blocks and iterations.

A block is cut into as many equal stretches as it gets lanes, and the lanes that are left hold
further blocks. The QPP interleaver maps all the stretches' stages of one row to one row, so that
interleaving is a permutation of the rows and, within each, of the lanes.

The blocks that share the vectors are a group. A half iteration is a forward and a backward sweep.
With memory for two groups, they take turns: one sweeps forward while the other sweeps backward.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from warpband._fec.decoding import CRC_OK, ITERATIONS, VALID
from warpband._runtime.arrays import HostArray
from warpband._runtime.cpu.host import lanes
from warpband._runtime.cpu.jit import helper, inline, kernel
from warpband._runtime.cpu.simd import (
    convert,
    load,
    local_vectors,
    reorder,
    select,
    splat,
    store,
    vabs,
)
from warpband.turbo._decoding.cpu.scaling import FLOATS, Source, rounded, scaled, typical_magnitude
from warpband.turbo._decoding.cpu.transposition import transpositions
from warpband.turbo._decoding.cpu.trellis import Shape, Side, constituent, metric_type, unit_of
from warpband.turbo._decoding.plan import CHANNEL_LIMIT

# The rows' first axis. The first three have one for each decoder, in that decoder's order.
SYSTEMATIC, PARITY, GIVEN, EXTRINSIC, POSTERIOR, ARRAYS = 0, 2, 4, 6, 7, 8
LOW, HIGH, TIES = range(3)  # The sums' first axis: a syndrome's halves, and whether there is a tie.
_IDLE = -1  # In place of a group's half iteration.

Group: TypeAlias = tuple[HostArray, HostArray, HostArray, HostArray]
"""The blocks' gains, their rows, and each decoder's final metrics and edge metrics."""
Scratch: TypeAlias = tuple[HostArray, HostArray, HostArray]
"""Room for the blocks' results, each decoder's tail, and the syndromes and ties."""
Out: TypeAlias = tuple[HostArray, HostArray, HostArray]
"""The fields of ``Output``."""


@functools.cache
def decoder(exact: bool) -> Callable[..., None]:
    """The kernel for log-MAP, or for both kinds of max-log."""
    dtype = metric_type(exact)
    whole = np.int32 if exact else np.int16
    width = lanes(dtype)
    unit = unit_of(exact)
    terminate, prepare, forward_sweep, backward_sweep, both_sweeps = constituent(exact)
    into_lanes, out_of_lanes = transpositions(exact)
    to_metric = scaled if exact else rounded
    limit = CHANNEL_LIMIT * unit

    @helper
    def take_in(
        source: Source,
        first: int,
        size: int,
        gains: HostArray,
        has_nan: bool,
        rows: HostArray,
        tails: HostArray,
    ) -> None:
        """Scale the blocks from value ``first`` on, one for each gain, into the lanes.

        Lanes that are left over repeat the last block."""
        count = rows.shape[1] // width
        share = size // count
        starts, factors = local_vectors(2, np.int32), local_vectors(2, np.float32)
        for lane in range(width):
            block = min(lane // share, len(gains) - 1)
            starts[lane] = 3 * block * (size + 4) + lane % share * count
            factors[lane] = gains[block]
        end = local_vectors(1, dtype)
        for stream in range(3):
            at = first + stream * (size + 4)
            target = rows[PARITY + stream - 1 if stream else SYSTEMATIC]
            into_lanes(source, at, starts, factors, limit, has_nan, target)
            for block in range(len(gains)):  # Only a block's last lane needs its tail.
                last = at + (3 * block + 1) * (size + 4) - FLOATS
                store(end, 0, to_metric(source, last, gains[block], limit, has_nan))
                for column in range(4):
                    bit = 3 * column + stream
                    tails[bit // 6, bit % 6, (block + 1) * share - 1] = end[FLOATS - 4 + column]

    @helper
    def interleave(rows: HostArray, places: HostArray, orders: HostArray) -> None:
        """The second decoder's systematic values, from the first's."""
        natural, interleaved = rows[SYSTEMATIC], rows[SYSTEMATIC + 1]
        for row in range(len(places)):
            moved = reorder(load(natural, row * width), load(orders, row * width))
            store(interleaved, places[row], moved)

    @helper
    def conclude(
        rows: HostArray, places: HostArray, orders: HostArray, weights: HostArray, sums: HostArray
    ) -> None:
        """The a-posteriori values in natural order; for each lane, its syndrome and any tie."""
        given, extrinsic, posterior = rows[GIVEN + 1], rows[EXTRINSIC], rows[POSTERIOR]
        low = high = ties = splat(whole(0))
        for row in range(len(places)):
            inner = row * width
            value = load(given, inner) + load(extrinsic, inner)
            store(posterior, places[row], reorder(value, load(orders, inner)))
            if len(weights):
                low ^= select(value < 0, load(weights, 2 * inner), 0)
                high ^= select(value < 0, load(weights, 2 * inner + width), 0)
                ties = select(vabs(value) > 0, ties, 1)
        store(sums, LOW * width, low)
        store(sums, HIGH * width, high)
        store(sums, TIES * width, ties)

    @helper
    def emit(posterior: HostArray, gain: float, bits: HostArray, llr: HostArray) -> None:
        for start in range(0, len(bits), width):
            at = min(start, len(bits) - width)
            value = load(posterior, at)
            store(bits, at, select(value < 0, splat(whole(1)), 0))
            if llr.size:
                store(llr, at, convert(value, np.float32) * (1 / gain))

    @helper
    def begin(
        source: Source, scale: float, first: int, out: Out, group: Group, scratch: Scratch
    ) -> None:
        """Take in the group of blocks from number ``first`` on."""
        bits, status, _ = out
        gains, rows, finals, edges = group
        _, tails, _ = scratch
        size = bits.shape[1]
        count = min(len(gains), len(bits) - first)
        has_nan = False
        for block in range(count):
            typical, valid = typical_magnitude(source, (first + block) * 3 * (size + 4), size)
            gains[block] = scale if exact else unit / typical
            status[first + block, CRC_OK], status[first + block, VALID] = 0, valid
            has_nan |= not valid
        take_in(source, first * 3 * (size + 4), size, gains[:count], has_nan, rows, tails)
        for at in range(0, edges.size, width):
            store(edges, at, splat(dtype(0)))
        for half in range(2):
            terminate(tails[half], finals[half])

    @helper
    def give_out(
        first: int,
        iteration: int,
        last: bool,
        checks: bool,
        out: Out,
        group: Group,
        scratch: Scratch,
    ) -> bool:
        """Write the results of the blocks that have just ended. True if all of the group have."""
        bits, status, llr = out
        gains, rows, _, _ = group
        blocks, _, sums = scratch
        size = bits.shape[1]
        share = width // len(gains)
        in_order = False
        all_ended = True
        for block in range(min(len(gains), len(bits) - first)):
            at = first + block
            if status[at, CRC_OK]:
                continue
            low = high = ties = 0
            for lane in range(block * share, (block + 1) * share):
                low, high = low ^ sums[LOW, lane], high ^ sums[HIGH, lane]
                ties |= sums[TIES, lane]
            passed = checks and low | high | ties == 0 and status[at, VALID] > 0
            if not (passed or last):
                all_ended = False
                continue
            status[at, ITERATIONS], status[at, ITERATIONS + 1] = iteration, 0
            status[at, CRC_OK] = passed
            if not in_order:
                out_of_lanes(rows[POSTERIOR], blocks)
            in_order = True
            emit(blocks[block * size :], gains[block], bits[at], llr[at : at + 1])
        return all_ended

    @inline
    def side_of(group: Group, half: int, is_second_group: bool) -> Side:
        _, rows, _, edges = group
        given = rows[GIVEN + half % 2 if half else SYSTEMATIC]
        return given, rows[PARITY + half % 2], edges[half % 2], is_second_group

    @kernel
    def decode(
        source: Source,
        scale: float,
        bits: HostArray,
        status: HostArray,
        llr: HostArray,
        shape: Shape,
        tables: tuple[HostArray, ...],
        memory: tuple[tuple[Group, Group], Scratch, HostArray, bool],
    ) -> None:
        places, orders, weights, neighbours, factors = tables
        (ahead, behind), scratch, alphas, overlap = memory
        out = bits, status, llr
        together = len(ahead[0])
        parts = ahead[3].shape[2]
        checks = len(weights) > 0
        block_values = 3 * (bits.shape[1] + 4)
        # A little of the input is fetched in each sweep, lest it hold up the sweep's own loads.
        portion = together * block_values // (6 if checks else max(len(factors), 6))

        ahead_half = behind_half = _IDLE
        ahead_first = behind_first = waiting = fetched = 0
        is_swapped = False
        while waiting < len(bits) or max(ahead_half, behind_half) != _IDLE:
            has_room = ahead_half == _IDLE and (overlap or behind_half == _IDLE)
            if has_room and waiting < len(bits):
                begin(source, scale, waiting, out, ahead, scratch)
                interleave(ahead[1], places[0], orders[0])
                ahead_half, ahead_first = 0, waiting
                waiting += together
            forward = side_of(ahead, ahead_half, is_swapped)
            backward = side_of(behind, behind_half, not is_swapped)
            if ahead_half != _IDLE:
                prepare(forward, shape[0], shape[1], ahead[2][ahead_half % 2], neighbours)

            rows = behind[1]
            second = behind_half % 2
            last = behind_half == len(factors) - 1
            concludes = second == 1 and (last or checks)
            fetched = max(fetched, waiting * block_values)
            end = min(fetched + portion, (waiting + 2 * together) * block_values)
            exchange = (
                rows[SYSTEMATIC + second],
                places[second],
                orders[second],
                rows[GIVEN + 1 - second],
                factors[behind_half],
                rows[EXTRINSIC, : rows.shape[1] if concludes else width],
                source[0][fetched:end],
            )
            if behind_half == _IDLE:
                forward_sweep(forward, backward, exchange, 0, shape, alphas)
            else:
                if ahead_half != _IDLE:
                    both_sweeps(forward, backward, exchange, 0, shape, alphas)
                for part in range(parts if ahead_half == _IDLE else 0):
                    if part:
                        forward_sweep(backward, backward, exchange, part, shape, alphas)
                    backward_sweep(backward, backward, exchange, part, shape, alphas)
                fetched = end
                behind_half += 1
                if concludes:
                    conclude(rows, places[1], orders[1], weights, scratch[2])
                    if give_out(behind_first, behind_half // 2, last, checks, out, behind, scratch):
                        behind_half = _IDLE

            ahead, behind = behind, ahead
            ahead_half, behind_half = behind_half, ahead_half
            ahead_first, behind_first = behind_first, ahead_first
            is_swapped = not is_swapped

    return decode
