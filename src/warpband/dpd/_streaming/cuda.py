"""The predistorter on a GPU: one launch for a block, which also hands on the state."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from warpband._runtime import arrays, iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.cuda import cp
from warpband._runtime.cuda.gpu import Gpu, Kernel
from warpband._runtime.cuda.memory import Scratch, address, by_value
from warpband._runtime.cuda.pipeline import Pipeline
from warpband._runtime.cuda.program import Program
from warpband._runtime.integers import ceil_div
from warpband._runtime.iq import Format
from warpband.dpd import _basis
from warpband.dpd._streaming.plan import Plan, Tables, Weights, plan_for

TYPES = {"complex64": "float2", "float16": "__half2", "int16": "short2"}
_THREADS = 128
_BLOCKS_TO_FILL = 20  # For each multiprocessor. A shorter block takes fewer passes.
_PIECE_SAMPLES = 1 << 20
_DIRECT_BYTES = 1 << 19  # A kernel writes this much to host memory before a copy would have begun.
_COUNTERS = 8 * _THREADS
_OTHER_ARGUMENTS_BYTES = 128
_MAX_SHIFT = 3  # Samples by which a row may start past a 16-byte boundary.

Launch = Callable[[Any, np.uint64, np.uint64], None]
"""Runs a block of a known shape through an engine, from one address to another.

It does not hold the engine, whose memory a cycle of references would keep after its last use.
"""


class _Direct(NamedTuple):
    """How the last small host block went, for the next one of its form."""

    form: object
    staged: HostArray
    result: HostArray
    launch: Launch
    ends: tuple[np.uint64, np.uint64]


class _Step(NamedTuple):
    """As in predistort.cu."""

    operation: str
    slot: int = 0
    age: int = 0
    power: int = 0


def _steps(plan: Plan) -> Iterator[_Step]:
    slots = itertools.count()
    for factors, envelopes in plan.carriers:
        yield _Step("START_GAIN", next(slots))
        for age, group in itertools.groupby(envelopes, lambda envelope: envelope.age):
            powers = [envelope.power for envelope in group]
            yield _Step("START_POLYNOMIAL", next(slots))
            for higher, lower in itertools.pairwise(powers):
                yield _Step("HORNER", next(slots), age, power=higher - lower)
            yield _Step("ADD_TO_GAIN", age=age, power=powers[-1])
        for number, (age, conjugate) in enumerate(factors, 1):
            operation = "ADD_TO_SUM" if number == len(factors) else "MULTIPLY"
            yield _Step(operation, age=age, power=int(conjugate))
        if not factors:
            yield _Step("ADD_GAIN")


class _Layout(NamedTuple):
    """How predistort.cu spreads its work, as tuned on an H200."""

    staged: bool
    run: int = 4
    blocks: int = 6
    most_passes: int = 1


def _staged(plan: Plan, branches: int) -> bool:
    """Whether it is too much for a thread's registers."""
    return plan.span > 4 or plan.width > 20 or branches > 1


def _in_argument(plan: Plan, antennas: int, branches: int, most_bytes: int) -> int:
    """For how many antennas the kernel's argument holds coefficients; 0 if it is a pointer."""
    room = 1 << (antennas - 1).bit_length()  # Few sizes, so that few kernels are compiled.
    fits = 8 * plan.width * room <= most_bytes - _OTHER_ARGUMENTS_BYTES
    return room if fits and not _staged(plan, branches) else 0


def _layout(plan: Plan, branches: int, source: Format, sink: Format, in_argument: int) -> _Layout:
    if _staged(plan, branches):
        return _Layout(staged=True)
    # More passes spread the cost of loading the coefficients, but scatter the memory accesses.
    if "complex64" in (source, sink):
        blocks = 8 if in_argument or plan.width <= 6 else 5
        return _Layout(staged=False, run=4, blocks=blocks, most_passes=2 if plan.width <= 6 else 3)
    blocks = 4 + (plan.width <= 16) + bool(in_argument)
    blocks += blocks == 6 and source == sink == "int16"
    passes = min(max(plan.width // 2, 2), 8)  # A thread notes overflows in 64 bits.
    return _Layout(staged=False, run=8, blocks=blocks, most_passes=passes)


def _program(
    plan: Plan, branches: int, source: Format, sink: Format, in_argument: int = 0
) -> Program:
    layout = _layout(plan, branches, source, sink, in_argument)
    return Program.beside(
        __file__,
        "predistort.cu",
        STEPS=",".join(str(value) for step in _steps(plan) for value in step),
        SLOTS=plan.width,
        BRANCHES=branches,
        SPAN=plan.span,
        ODD=plan.level_power == 1,
        INPUT=TYPES[source],
        OUTPUT=TYPES[sink],
        RUN=layout.run,
        THREADS=_THREADS,
        COUNTERS=_COUNTERS,
        BLOCKS=layout.blocks,
        STAGED=layout.staged,
        IN_ARGUMENT=in_argument,
    )


def programs() -> Iterator[Program]:
    small = plan_for(_basis.memory_polynomial(order=7, taps=4))
    for format in iq.FORMATS:
        yield _program(small, 1, format, format, 128)
    yield _program(plan_for(_basis.memory_polynomial(order=3, taps=1)), 1, "int16", "complex64")
    widest = plan_for(_basis.memory_polynomial(order=9, taps=4))
    for in_argument in (0, 128):
        yield _program(widest, 1, "complex64", "complex64", in_argument)
    large = _basis.generalised_memory_polynomial(
        order=4, taps=10, lag=1, lead=1, look_ahead=2, even_orders=True, dc=True
    )
    yield _program(plan_for(large + _basis.volterra(delays=(0, 2))), 3, "complex64", "int16")


def _is_safe_for_int16(model: Weights, tables: Tables) -> bool:
    """Whether float32 holds every step and the output's power, whatever the int16 input."""
    highest = max(1.0, 1.5 * float(tables.scale))
    order = max(term.order for term in model.basis.terms)
    weight = np.abs(tables.coefficients).sum(axis=(1, 2), dtype=float).max()
    return bool(order * np.log10(highest) + np.log10(max(weight, 1)) < 18)


def _readable(rows: Array) -> Array:
    """Contiguous rows, or a copy if the kernel cannot read them."""
    if iq.format_of(rows) == "complex64":
        return iq.decode(rows, np.complex64)
    return rows.copy() if rows.data.ptr % 4 else rows  # It may start in the middle of a pair.


class Engine:
    """Every method is called with the GPU active."""

    def __init__(self, model: Weights, gpu: Gpu) -> None:
        self._gpu = gpu
        self._plan = plan_for(model.basis)
        self.state: dict[str, Array] = {}
        self._next_state: dict[str, Array] = {}
        self._add_state("history", (model.antennas, self._plan.span), np.complex64)
        self.counts = cp.zeros((2, _COUNTERS), np.uint64)
        self._kernels: dict[tuple[Format, Format], tuple[Kernel, _Layout]] = {}
        self._direct: _Direct | None = None
        self._pinned_rows = Scratch(pinned=True)
        self._pinned_out = Scratch(pinned=True)
        self.update(model)

    def _add_state(self, name: str, shape: tuple[int, int], dtype: type) -> None:
        """A launch reads one array and writes another, since its blocks run in any order."""
        self.state[name] = cp.zeros(shape, dtype)
        self._next_state[name] = cp.zeros(shape, dtype)

    def _hand_on(self, name: str) -> None:
        self.state[name], self._next_state[name] = self._next_state[name], self.state[name]

    def update(self, model: Weights) -> None:
        tables = Tables.of(model, self._plan)
        antennas, self._branches = tables.sources.shape
        self._room = _in_argument(self._plan, antennas, self._branches, self._gpu.argument_limit)
        if self._room:
            table = by_value(np.resize(tables.coefficients, self._room * self._plan.width))
        else:
            table = cp.asarray(tables.coefficients)
        uploaded = map(cp.asarray, (tables.sources, tables.limits))
        self._gpu.before_freeing()
        self._tables = tables.scale, table, *uploaded
        self._int16_is_safe = np.int32(_is_safe_for_int16(model, tables))

    def compile_copies(self, rows: HostArray) -> None:
        """CuPy compiles its own copies: of a slice of a longer signal, and from complex128."""
        for dtype in (rows.dtype, np.complex128) if rows.ndim == 2 else (rows.dtype,):
            part = cp.zeros((2, 4, *rows.shape[2:]), dtype)[:, :2]
            _readable(self._gpu.contiguous("block", part))

    def run(self, rows: Array, out: Array) -> Callable[[], None] | None:
        if isinstance(rows, np.ndarray):
            (self._run_in_pieces if out.nbytes > _DIRECT_BYTES else self._run_directly)(rows, out)
            return None
        readable = _readable(self._gpu.contiguous("block", rows))
        ends = address(readable), address(self._gpu.contiguous("out", out))
        launch = self._launcher(rows.shape[1], iq.format_of(rows), iq.format_of(out))
        launch(self, *ends)
        return functools.partial(launch, self, *ends) if readable is rows else None

    def _run_directly(self, rows: HostArray, out: HostArray) -> None:
        """The kernel itself reads and writes pinned memory, which spares two transfers."""
        form = rows.shape, rows.dtype, out.dtype
        if self._direct is None or self._direct.form != form:
            self._direct = None  # The buffers may move.
            source = iq.format_of(rows)
            staged = self._pinned_rows.view(iq.shape_of(len(rows), rows.shape[1], source), source)
            result = self._pinned_out.view(out.shape, out.dtype)
            launch = self._launcher(rows.shape[1], source, iq.format_of(out))
            self._direct = _Direct(form, staged, result, launch, (address(staged), address(result)))
        _, staged, result, launch, ends = self._direct
        staged[...] = rows if rows.ndim == staged.ndim else iq.decode(rows, np.complex64)
        try:
            launch(self, *ends)
        finally:
            self._gpu.last_stream.synchronize()
        out[...] = result

    @functools.cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self._gpu)

    def _run_in_pieces(self, rows: HostArray, out: HostArray) -> None:
        if arrays.is_bfloat16(rows.dtype) or rows.dtype.char in "gG":  # Not types of CuPy's own.
            rows = iq.decode(rows, np.complex64)
        ratio = out.shape[1] // rows.shape[1]
        step = max(_PIECE_SAMPLES // len(rows) // 1024, 1) * 1024
        pieces = [
            ([rows[:, n : n + step]], [out[:, ratio * n : ratio * (n + step)]])
            for n in range(0, rows.shape[1], step)
        ]
        before = {name: part.copy() for name, part in self.state.items()}
        try:
            self._pipeline.run(pieces, lambda ins, outs: self.run(ins[0], outs[0]))
        except BaseException:  # The block can then be passed again.
            self.state = before
            raise

    def _launcher(self, samples: int, source: Format, sink: Format) -> Launch:
        if (source, sink) not in self._kernels:
            variant = self._plan, self._branches, source, sink, self._room
            kernel = self._gpu.kernel(_program(*variant), "predistort")
            self._kernels[source, sink] = kernel, _layout(*variant)
        kernel, layout = self._kernels[source, sink]
        antennas = len(self.state["history"])
        tiles = ceil_div(samples + _MAX_SHIFT, layout.run * _THREADS)
        spare = antennas * tiles // (_BLOCKS_TO_FILL * self._gpu.multiprocessors)
        passes = max(min(layout.most_passes, spare), 1)
        shape = (ceil_div(tiles, passes), antennas), (_THREADS,)
        sizes = np.int32(samples), np.int32(passes)

        def launch(self: Engine, *ends: np.uint64) -> None:
            histories = self.state["history"], self._next_state["history"]
            last = self.counts, self._int16_is_safe
            kernel.function(*shape, (*ends, *sizes, *self._tables, *histories, *last))
            self._hand_on("history")

        return launch
