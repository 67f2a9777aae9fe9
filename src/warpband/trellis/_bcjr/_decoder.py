"""The public BCJR decoder."""

import math
from typing import Any, Literal

import numpy as np

from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array
from warpband._runtime.errors import InputError
from warpband.trellis import _soft, _windows
from warpband.trellis._code import ConvolutionalCode
from warpband.trellis._decoder import Decoder
from warpband.trellis._graph import graph
from warpband.trellis._trellis import Trellis

Algorithm = Literal["log-map", "max-log"]
_ALGORITHMS: tuple[Algorithm, ...] = ("log-map", "max-log")
_CIRCLE_RESULTS_AT_ONCE = 1 << 22


class Bcjr(Decoder):
    """A-posteriori LLRs of the message of a ``ConvolutionalCode`` or a ``Trellis``.

    ``algorithm`` is "log-map", which is exact and needs true LLRs, or "max-log", whose output
    scales with its input. Long frames are cut as ``Viterbi`` describes. A tail-biting frame of up
    to ``overlap`` steps is summed over every start state; a longer one trains around its circle.

    >>> code = ConvolutionalCode(generators=(0o7, 0o5), constraint_length=3)
    >>> Bcjr(code, algorithm="max-log", backend="reference").decode(1.0 - 2.0 * code.encode([0, 1]))
    array([ 5., -5.])
    """

    def __init__(
        self,
        code: ConvolutionalCode | Trellis,
        *,
        algorithm: Algorithm = "log-map",
        subblock: int | None = None,
        overlap: int | None = None,
        backend: str | None = None,
        threads: int | None = None,
        device: int | None = None,
        stream: object = None,
    ) -> None:
        self._algorithm = checks.choice("algorithm", algorithm, _ALGORITHMS)
        super().__init__(
            code,
            subblock=subblock,
            overlap=overlap,
            backend=backend,
            threads=threads,
            device=device,
            stream=stream,
        )
        self._settings["algorithm"] = self._algorithm
        self._exact = self._algorithm == "log-map"
        self._engines: dict[bool, Any] = {}

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm

    def warmup(self, *, dtype: Any = np.float32) -> None:
        """Compile the kernels for LLRs and priors of ``dtype``, ahead of the first live call."""
        trellis = self._framing.trellis
        with self._site.active():
            for with_prior in (False, True):
                shape = 1, 1, graph(trellis, with_prior).width
                values = _soft.intake("dtype", np.zeros(shape, dtype))
                self._engine(with_prior)(values, _windows.whole(1, 1, 0, _windows.UNKNOWN))

    def decode(self, llr: Any, *, prior: Any = None) -> Array:
        """``[..., steps, n]``, or ``[..., sent]`` for a punctured code, to LLRs ``[..., K]``.

        ``prior`` holds a-priori LLRs of the message, ``[..., K]`` or anything that broadcasts to
        it. The result includes them: subtract them for the extrinsic values. It is float64 if the
        input is, and else float32.
        """
        framing = self._framing
        with self._site.active():
            given = {"llr": _soft.intake("llr", llr)}
            values = framing.by_step(self._site.admit("llr", given["llr"]))
            *batch, steps, _ = values.shape
            framing.check_steps(steps)
            size = (steps - framing.tail) * framing.trellis.input_bits
            if prior is not None:
                given["prior"] = _soft.intake("prior", prior)
                values = self._with_prior(values, given["prior"], (*batch, size))
            values = values.reshape(math.prod(batch), steps, values.shape[-1])
            dtype, engine = _soft.float_type(values), self._engine(prior is not None)
            result = self._posteriors(engine, values, size)
            if result is None:
                for name, array in given.items():
                    _soft.refuse_nan(name, array)
                values, scale = _soft.into_range(values, rescale=not self._exact)
                with np.errstate(over="ignore", under="ignore"):
                    result = (self._posteriors(engine, values, size) * scale).astype(dtype)
            return arrays.like(given["llr"], result.astype(dtype, copy=False).reshape(*batch, size))

    def _engine(self, with_prior: bool) -> Any:
        if with_prior not in self._engines:
            plan = graph(self._framing.trellis, with_prior)
            self._engines[with_prior] = self._site.module("bcjr").Engine(
                plan, self._exact, self._site
            )
        return self._engines[with_prior]

    def _with_prior(self, values: Array, prior: Array, shape: tuple[int, ...]) -> Array:
        """To the kernels, a-priori LLRs are those of further outputs that repeat the input."""
        xp, k = arrays.namespace(values), self._framing.trellis.input_bits
        try:
            spread = xp.broadcast_to(arrays.like(values, self._site.admit("prior", prior)), shape)
        except ValueError:
            raise InputError(f"prior must broadcast to {shape}, got shape {prior.shape}") from None
        *batch, steps, n = values.shape
        joined = xp.zeros((*batch, steps, n + k), np.result_type(values.dtype, prior.dtype))
        joined[..., :n] = values
        joined[..., : shape[-1] // k, n:] = spread.reshape(*batch, shape[-1] // k, k)
        return joined

    def _posteriors(self, engine: Any, values: Array, size: int) -> Any:
        """``[frames, size]``, or None if ``values`` are out of range."""
        xp, framing = arrays.namespace(values), self._framing
        if len(values) == 0:
            return xp.empty((0, size), np.float32)
        values, windows = framing.lay_out(values, framing.summed_up_to)
        if not windows.circular:
            return engine(values, windows)
        windows = _windows.from_each_state(size, framing.trellis.states)
        parts, stride = [], max(_CIRCLE_RESULTS_AT_ONCE // windows.results, 1)
        for first in range(0, len(values), stride):
            if (part := engine(values[first : first + stride], windows)) is None:
                return None
            parts.append(self._mix(part.reshape(len(part), -1, size + 1).astype(np.float64)))
        return xp.concatenate(parts)

    def _mix(self, given_start: Array) -> Array:
        """LLRs from ``[frames, states, K + 1]``: those for each start state, and its total cost."""
        xp = arrays.namespace(given_start)
        llr = xp.clip(given_start[..., :-1], -_soft.CERTAIN, _soft.CERTAIN)
        total = given_start[..., -1:] - given_start[..., -1:].min(axis=1, keepdims=True)
        if self._exact:
            total = total + xp.log1p(xp.exp(-abs(llr)))

        def cost(against: Array) -> Array:
            costs = total + xp.maximum(against, 0)
            least = costs.min(axis=1)
            if self._exact:
                least -= xp.log(xp.exp(least[:, None] - costs).sum(axis=1))
            return least

        mixed = cost(llr) - cost(-llr)
        return xp.where(abs(mixed) < _soft.CERTAIN / 2, mixed, xp.copysign(np.inf, mixed))
