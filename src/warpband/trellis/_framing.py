"""How a decoder lays its windows over the frames of a code."""

import functools
import math
from dataclasses import dataclass

from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array
from warpband._runtime.errors import InputError
from warpband.trellis import _puncturing, _windows
from warpband.trellis._code import ConvolutionalCode, circulation, is_catastrophic
from warpband.trellis._graph import has_path
from warpband.trellis._trellis import Trellis
from warpband.trellis._windows import UNKNOWN, Windows

MAX_STEPS = 1 << 30
MAX_WINDOW_NODES = 1 << 24
"""States times steps of one window, for each of which a decoder stores something."""
DEFAULT_SUBBLOCK = 2048
_WHOLE_UP_TO = 8192 + 8  # Steps: 8192 bits and any tail.
_MAX_OVERLAP = 1 << 14
_OVERLAP_IN_CONSTRAINT_LENGTHS = 24


@dataclass(frozen=True, eq=False)
class Framing:
    code: ConvolutionalCode | Trellis
    trellis: Trellis
    tail: int
    """Steps at the end that carry no message."""
    circular: bool
    puncturing: _puncturing.Pattern | None
    subblock: int
    overlap: int
    whole_up_to: int
    """The most steps that are decoded in one window."""

    @property
    def start(self) -> int:
        return UNKNOWN if self.trellis.start_state is None else self.trellis.start_state

    @property
    def end(self) -> int:
        return UNKNOWN if self.trellis.end_state is None else self.trellis.end_state

    @property
    def summed_up_to(self) -> int:
        """The longest tail-biting frame that BCJR sums over start states instead of training."""
        never_cut = self.whole_up_to == MAX_STEPS
        return MAX_STEPS if never_cut else self.overlap

    @property
    def most_steps(self) -> int:
        """The kernels count a frame's message bits in 32 bits."""
        return MAX_STEPS // self.trellis.input_bits

    def by_step(self, llr: Array) -> Array:
        """What the code sends, as ``[..., steps, n]``."""
        if self.puncturing is not None:
            return _puncturing.depuncture(llr, self.puncturing)
        if llr.ndim < 2 or llr.shape[-1] != self.trellis.output_bits:
            raise InputError(
                f"llr must be [..., steps, {self.trellis.output_bits}], got shape {llr.shape}"
            )
        return llr

    def check_steps(self, steps: int) -> None:
        if not self.tail < steps <= self.most_steps:
            raise InputError(
                f"llr must have {self.tail + 1} to {self.most_steps} steps, got {steps}"
            )
        if steps <= self.whole_up_to and steps * self.trellis.states > MAX_WINDOW_NODES:
            raise InputError(
                f"llr must have at most {MAX_WINDOW_NODES // self.trellis.states} steps to be "
                f"decoded whole, got {steps}; pass subblock= to have it cut"
            )
        self.check_path(steps)

    def check_path(self, steps: int) -> None:
        """Refuse a length that no codeword has."""
        if isinstance(self.code, Trellis):
            if not has_path(self.trellis, steps):
                raise InputError(
                    f"no path of the trellis reaches its end_state {self.end} in the {steps} "
                    "steps of llr"
                )
        elif self.circular and self.code.feedback:
            circulation(self.code, steps)

    def lay_out(self, values: Array, circle_up_to: int) -> tuple[Array, Windows]:
        """The windows for ``[frames, steps, n]``, and the values that they index.

        A tail-biting frame of more than ``circle_up_to`` steps gets its own ends as overlap.
        """
        steps = values.shape[1]
        wraps = self.circular and steps > circle_up_to
        if wraps:
            xp = arrays.namespace(values)
            values = xp.take(values, xp.arange(-self.overlap, steps + self.overlap) % steps, axis=1)
        return values, _lay_out(self, steps, wraps)


@functools.lru_cache(maxsize=32)
def _lay_out(framing: Framing, steps: int, wraps: bool) -> Windows:
    subblock, overlap = framing.subblock, framing.overlap
    ends = framing.start, framing.end
    if wraps:
        subblock = steps if steps <= framing.whole_up_to else subblock
        return _windows.cut(steps + 2 * overlap, steps, *ends, subblock, overlap, skip=overlap)
    if steps <= framing.whole_up_to:
        return _windows.whole(steps, steps - framing.tail, *ends, framing.circular)
    return _windows.cut(steps, steps - framing.tail, *ends, subblock, overlap)


def framing(code: object, subblock: int | None, overlap: int | None) -> Framing:
    """Check a decoder's settings, and fill in those left out."""
    if isinstance(code, ConvolutionalCode):
        trellis, puncturing = code.trellis, code.puncturing
        tail = code.constraint_length - 1 if code.termination == "zero" else 0
        circular = code.termination == "tail-biting"
        # Paths merge within about constraint_length / (1 - rate) steps.
        stretch = 0.5 / min(max(1 - code.rate, 1 / 32), 0.5)
        forgets = not is_catastrophic(code)
    elif isinstance(code, Trellis):
        trellis, puncturing, tail, circular, stretch = code, None, 0, False, 1
        forgets = False  # Training need not find the state of an arbitrary machine.
    else:
        raise checks.refusal("code", code, "a ConvolutionalCode or a Trellis")
    if overlap is None:
        overlap = math.ceil(_OVERLAP_IN_CONSTRAINT_LENGTHS * trellis.states.bit_length() * stretch)
    overlap = checks.integer("overlap", overlap, 0, _MAX_OVERLAP)
    if subblock is None:
        subblock, whole_up_to = DEFAULT_SUBBLOCK, _WHOLE_UP_TO if forgets else MAX_STEPS
    else:
        most = MAX_WINDOW_NODES // trellis.states - 2 * overlap
        subblock = checks.integer("subblock", subblock, 16, most)
        whole_up_to = subblock + 2 * overlap
    return Framing(code, trellis, tail, circular, puncturing, subblock, overlap, whole_up_to)
