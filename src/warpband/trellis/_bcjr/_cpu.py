"""The BCJR algorithm with a job in each vector lane, compiled for one trellis."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpband._runtime import host
from warpband._runtime.arrays import HostArray
from warpband._runtime.jit import helper, inline, kernel
from warpband._runtime.simd import Vector, fma, load, select, splat, store, vabs, vmin
from warpband.trellis import _lanes
from warpband.trellis._decoder import Site
from warpband.trellis._graph import Branches, Graph
from warpband.trellis._lanes import LANES, normalise, price_labels, set_boundary
from warpband.trellis._soft import CERTAIN, UNREACHABLE
from warpband.trellis._windows import END, FIRST, LAST, START, Windows

_NORMALISE_EVERY = 4


class Engine:
    def __init__(self, plan: Graph, exact: bool, site: Site) -> None:
        self._graph, self._decode, self._threads = plan, _decoder(plan, exact), site.threads

    def __call__(self, values: HostArray, windows: Windows) -> HostArray | None:
        plan = self._graph

        def scratch() -> tuple[Any, ...]:
            states, branches = plan.states, len(plan.outgoing.other)
            alphas, labels = (windows.span + 1) * states, len(plan.patterns) + 2 * plan.width
            rows = alphas, 2 * states, labels, branches
            vectors = (host.aligned_zeros((count, LANES), np.float32) for count in rows)
            return windows.circular, np.empty(LANES, np.int32), *vectors

        return _lanes.run(self._decode, scratch, plan, values, windows, np.float32, self._threads)


@inline
def _either(a: Vector, b: Vector) -> Vector:
    """``-ln(exp(-a) + exp(-b))`` within 1.4e-5.

    The 16th root of ``ln(1 + exp(-d))`` is so smooth that a short polynomial fits it.
    """
    d = vmin(vabs(a - b), 14)
    root = fma(fma(fma(d, -1.18991365e-7, 3.38099832e-6), d, -3.25368487e-5), d, 8.14619363e-5)
    root = fma(fma(fma(root, d, 6.52110672e-4), d, -3.99988915e-3), d, -4.40330371e-2)
    root = fma(root, d, 0.977352178)
    root = root * root
    root = root * root
    root = root * root
    return vmin(a, b) - root * root


@inline
def _smaller(a: Vector, b: Vector) -> Vector:
    return vmin(a, b)


def _advance(branches: Branches, fan: int, exact: bool) -> Callable[..., None]:
    first, other, label, _ = branches
    states, either = len(first) - 1, _either if exact else _smaller

    @helper
    def advance(metrics: HostArray, old: int, new: int, costs: HostArray) -> None:
        for state in range(states):
            b = state * fan if fan else np.int64(first[state])
            count = fan if fan else np.int64(first[state + 1]) - b
            cost = splat(np.float32(UNREACHABLE))
            for i in range(count):
                through = load(metrics, old + other[b + i] * LANES)
                through = through + load(costs, label[b + i] * LANES)
                cost = either(cost, through) if i else through
            store(metrics, new + state * LANES, cost)

    return advance


def _posterior(plan: Graph, exact: bool) -> Callable[..., Vector]:
    states, k, either = plan.states, plan.input_bits, _either if exact else _smaller
    _, target, label, _ = plan.outgoing

    @helper
    def posterior(
        place: int,
        alphas: HostArray,
        at: int,
        betas: HostArray,
        after: int,
        costs: HostArray,
        joint: HostArray,
    ) -> Vector:
        """The LLR of the input's bit ``place``. Branches are summed as a tree, not in a chain."""
        half, low = states << (k - 1), (1 << place) - 1
        for i in range(half):
            for bit in range(2):
                b = np.uint64((i & ~low) << 1 | bit << place | i & low)
                cost = load(costs, label[b] * LANES) + load(betas, after + target[b] * LANES)
                cost = cost + load(alphas, at + (i >> (k - 1)) * LANES)
                store(joint, (2 * i + bit) * LANES, cost)
        while half > 1:
            pairs = half // 2
            half -= pairs
            for i in range(2 * pairs):
                both = either(load(joint, i * LANES), load(joint, (2 * half + i) * LANES))
                store(joint, i * LANES, both)
        llr = load(joint, LANES) - load(joint, 0)
        return select(vabs(llr) < CERTAIN / 2, llr, llr * np.inf)

    return posterior


@functools.cache
def _decoder(plan: Graph, exact: bool) -> Callable[..., None]:
    states, k, width, patterns = plan.states, plan.input_bits, plan.width, plan.patterns
    forward = _advance(plan.incoming, plan.fan, exact)
    backward, posterior = _advance(plan.outgoing, 1 << k, exact), _posterior(plan, exact)
    row = states * LANES

    @kernel
    def decode(
        staged: HostArray,
        rows: HostArray,
        outs: HostArray,
        results: HostArray,
        totals: bool,
        known: HostArray,
        alphas: HostArray,
        betas: HostArray,
        costs: HostArray,
        joint: HostArray,
    ) -> None:
        """With ``totals``, a job's LLRs are followed by the cost of all its paths together."""
        span = len(alphas) // states - 1
        for group in range(len(staged)):
            values, shift = staged[group], splat(np.float32(0))
            for lane in range(LANES):
                known[lane] = rows[group, lane, START]
            set_boundary(alphas, np.int64(0), states, known)
            for step in range(span):
                price_labels(values, step, width, patterns, costs)
                forward(alphas, step * row, (step + 1) * row, costs)
                if step % _NORMALISE_EVERY == 0:
                    shift = shift + normalise(alphas, (step + 1) * row, states)
            store(joint, 0, shift)
            for lane in range(LANES):
                known[lane] = rows[group, lane, END]
                if totals:
                    total = joint[0, lane] + alphas[span * states + known[lane], lane]
                    results[outs[group, lane] + span] = total
            at = np.int64(0)
            set_boundary(betas, at, states, known)
            for step in range(span - 1, -1, -1):
                price_labels(values, step, width, patterns, costs)
                for j in range(k):
                    store(
                        joint, 0, posterior(k - 1 - j, alphas, step * row, betas, at, costs, joint)
                    )
                    for lane in range(LANES):
                        first = rows[group, lane, FIRST]
                        if first <= step < rows[group, lane, LAST]:
                            results[(outs[group, lane] + step - first) * k + j] = joint[0, lane]
                backward(betas, at, row - at, costs)
                at = row - at
                if step % _NORMALISE_EVERY == 0:
                    normalise(betas, at, states)

    return decode
