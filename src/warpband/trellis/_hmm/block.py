"""The public hidden Markov model and its training."""

from typing import Any

import numpy as np

from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.block import Block
from warpband._runtime.cuda import cp
from warpband._runtime.errors import InputError, Setting
from warpband.trellis._hmm.plan import Logs, Probabilities
from warpband.trellis._hmm.sequences import Sequences, intake
from warpband.trellis._trellis import MAX_STATES

MAX_SYMBOLS = 1 << 16
MAX_ITERATIONS = 1_000_000
_SUM_TOLERANCE = 1e-3  # Admits probabilities that were rounded for print.
_USUAL_TYPES = {False: ("int64", "int32", "uint8"), True: ("float32", "float64")}
"""Of sequences, by whether they are log-likelihoods."""


class HiddenMarkovModel(Block):
    """A Markov chain of up to 256 states, seen only through what its states emit.

        P(s, y) = start[s_0] emission[s_0, y_0] prod_t transition[s_t-1, s_t] emission[s_t, y_t]

    Sequences of unequal lengths come as a list, and give a list where a result has a time axis. Or
    they come padded, with ``lengths``: then posteriors are 0 and paths -1 past the end. A column
    ``[T, 1]`` of symbols is refused, unless ``lengths`` says that each is a sequence.

    Args:
        start: The probability of each first state, ``[S]``.
        transition: That of each move, from row to column, ``[S, S]``.
        emission: That of each symbol in each state, ``[S, symbols]``. Without it, sequences are the
            caller's own emission log-likelihoods ``[..., T, S]`` in place of symbols.
        backend, threads, device, stream: Where the work runs; see ``warpband``.

    Raises:
        InputError: The shapes do not agree, or a row does not sum to 1.

    Examples:
        >>> moves, symbols = [[0.5, 0.5], [0, 1]], [[0.9, 0.1], [0.1, 0.9]]
        >>> trellis.HiddenMarkovModel([1, 0], moves, symbols).best_path([0, 0, 1, 1]).tolist()
        [0, 0, 1, 1]
    """

    _algorithm = "warpband.trellis._hmm"

    def __init__(
        self,
        start: Any,
        transition: Any,
        emission: Any = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
        device: int | None = None,
        stream: object = None,
    ) -> None:
        start = _probabilities("start", start, (), MAX_STATES)
        states = len(start)
        transition = _probabilities("transition", transition, (states,), MAX_STATES)
        if transition.shape[1] != states:
            raise InputError(
                Setting("transition"),
                f" must be [{states}, {states}], got shape {transition.shape}",
            )
        if emission is not None:
            emission = _probabilities("emission", emission, (states,), MAX_SYMBOLS)
        self._take(Probabilities(start, transition, emission), backend, threads, device, stream)

    def _take(
        self,
        numbers: Probabilities,
        backend: str | None,
        threads: int | None,
        device: int | None,
        stream: object,
    ) -> None:
        """The rest of the constructor, for numbers that need no check."""
        self._start, self._transition = map(arrays.read_only, numbers[:2])
        self._emission = None if numbers.emission is None else arrays.read_only(numbers.emission)
        self._plan = Logs.of(*numbers)
        self._stream = stream
        super().__init__(backend, threads, device, stream)

    @property
    def start(self) -> HostArray:
        """The probability of each first state, float64 ``[S]``."""
        return self._start

    @property
    def transition(self) -> HostArray:
        """The probability of each move, from row to column, float64 ``[S, S]``."""
        return self._transition

    @property
    def emission(self) -> HostArray | None:
        """The probability of each symbol in each state, float64 ``[S, symbols]``, or None."""
        return self._emission

    def warmup(self) -> None:
        """Compile the kernels, ahead of the first live call."""
        one_step = np.zeros((1, len(self._start))) if self._emission is None else [0]
        with self._active():
            self._engine.warmup(self._intake(one_step, None), self._plan)
            for dtype in _USUAL_TYPES[self._emission is None] if self._gpu else ():
                steps = np.repeat(one_step, 2, axis=0).astype(dtype)
                self._intake(cp.asarray(steps), None)  # CuPy compiles its own checks and copies.

    def log_likelihood(self, sequences: Any, *, lengths: Any = None) -> Array:
        """``ln P(sequence)``, by the forward algorithm.

        Args:
            sequences: Symbols ``[..., T]``, or log-likelihoods ``[..., T, S]`` for a model without
                ``emission``, or a list of single sequences.
            lengths: The steps of each padded sequence, ``[...]``.

        Returns:
            float64 ``[...]``: -inf where no path can emit the sequence.

        Raises:
            InputError: The sequences do not fit the model's shapes.
        """
        with self._active():
            batch = self._intake(sequences, lengths)
            return batch.per_sequence(self._engine.log_likelihood(batch, self._plan))

    def posteriors(self, sequences: Any, *, lengths: Any = None) -> Array:
        """Each state's probability at each step given the sequence, by forward-backward.

        Args:
            sequences: Symbols ``[..., T]``, or log-likelihoods ``[..., T, S]`` for a model without
                ``emission``, or a list of single sequences.
            lengths: The steps of each padded sequence, ``[...]``.

        Returns:
            float64 ``[..., T, S]``, on the GPU if ``sequences`` is.

        Raises:
            InputError: The sequences do not fit the model's shapes, or no path can emit one.
        """
        with self._active():
            batch = self._intake(sequences, lengths)
            scores, posteriors = self._engine.posteriors(batch, self._plan)
            _require_paths(scores, batch)
            return batch.per_step(posteriors)

    def best_path(self, sequences: Any, *, lengths: Any = None) -> Array:
        """The most likely sequence of states, by the Viterbi algorithm.

        Args:
            sequences: Symbols ``[..., T]``, or log-likelihoods ``[..., T, S]`` for a model without
                ``emission``, or a list of single sequences.
            lengths: The steps of each padded sequence, ``[...]``.

        Returns:
            int32 ``[..., T]``, on the GPU if ``sequences`` is.

        Raises:
            InputError: The sequences do not fit the model's shapes, or no path can emit one.
        """
        with self._active():
            batch = self._intake(sequences, lengths)
            scores, paths = self._engine.best_path(batch, self._plan)
            _require_paths(scores, batch)
            return batch.per_step(paths)

    def _settings(self) -> dict[str, Any]:
        return {"start": self._start, "transition": self._transition, "emission": self._emission}

    def _intake(self, sequences: Any, lengths: Any) -> Sequences:
        symbols = None if self._emission is None else self._emission.shape[1]
        return intake(sequences, lengths, len(self._start), symbols, self._admit)


def baum_welch(
    model: HiddenMarkovModel,
    sequences: Any,
    *,
    iterations: int = 10,
    tolerance: float | None = None,
    lengths: Any = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
    stream: object = None,
) -> HiddenMarkovModel:
    """Train a hidden Markov model on sequences, by expectation-maximisation.

    A state that is never visited keeps its rows, and a model without ``emission`` learns only
    ``start`` and ``transition``.

    Args:
        model: Where the training starts. It is not changed.
        sequences, lengths: As for ``HiddenMarkovModel.log_likelihood``. All are fitted together.
        iterations: The most re-estimations.
        tolerance: Stop once an iteration has raised the total log-likelihood by less.
        backend, threads, device, stream: Where the work runs; see ``warpband``.
            Those that are left out are the model's.

    Returns:
        A new model.

    Raises:
        InputError: The sequences do not fit the model's shapes, or no path can emit one.

    Examples:
        >>> guess = trellis.HiddenMarkovModel([0.5, 0.5], np.full((2, 2), 0.5), np.eye(2))
        >>> trellis.baum_welch(guess, [0, 0, 0, 0, 1, 0]).transition
        array([[0.75, 0.25],
               [1.  , 0.  ]])
    """
    checks.instance("model", model, HiddenMarkovModel)
    iterations = checks.integer("iterations", iterations, 0, MAX_ITERATIONS)
    least_gain = -np.inf if tolerance is None else checks.number("tolerance", tolerance, 0)
    asked = {"backend": backend, "threads": threads, "device": device, "stream": stream}
    asked = {name: value for name, value in asked.items() if value is not None}
    settings = {**model._placement.asked, "stream": model._stream, **asked}
    numbers = Probabilities(model.start, model.transition, model.emission)
    if asked:
        model = _model_of(numbers, settings)
    with model._active():
        batch = model._intake(sequences, lengths)
        steps = model._engine.reestimations(batch, numbers)
        before = -np.inf
        for _ in range(iterations):
            scores, numbers = next(steps)
            if (total := scores.sum()) == -np.inf:
                _require_paths(scores, batch)
            if total - before < least_gain:
                break
            before = total
    return _model_of(numbers, settings)


def _model_of(numbers: Probabilities, settings: dict[str, Any]) -> HiddenMarkovModel:
    """Without the checks, for which every thread of a short training would wait."""
    model = HiddenMarkovModel.__new__(HiddenMarkovModel)
    model._take(numbers, **settings)
    return model


def _require_paths(scores: Array, batch: Sequences) -> None:
    if (impossible := arrays.to_host(scores) == -np.inf).any():
        index = [int(i) for i in np.unravel_index(impossible.argmax(), batch.batch)]
        raise InputError(
            Setting("sequences"),
            f" must be possible under the model, but no path has non-zero probability for "
            f"sequences{index or ''}; log_likelihood() is -inf for each such sequence",
        )


def _probabilities(name: str, value: Any, rows: tuple[int, ...], most: int) -> HostArray:
    array = arrays.to_host(arrays.intake(name, value, "biuf"))
    if array.ndim == 0 or array.shape[:-1] != rows or not 1 <= array.shape[-1] <= most:
        form = f"have {rows[0]} rows, one for each state," if rows else "be one row"
        raise InputError(
            Setting(name), f" must {form} of 1 to {most} numbers, got shape {array.shape}"
        )
    array = array.astype(np.float64, order="C")
    if (bad := ~((array >= 0) & (array <= 1 + _SUM_TOLERANCE))).any():
        got = f"{array[bad][0]} at {np.argwhere(bad)[0].tolist()}"
        raise InputError(Setting(name), f" must hold probabilities from 0 to 1, got {got}")
    sums = array.sum(axis=-1, keepdims=True)
    if (bad := abs(sums - 1) > _SUM_TOLERANCE).any():
        got = f"{sums[bad][0]:g}" + f" in row {bad.argmax()}, counted from 0" * bool(rows)
        if rows and (abs(array.sum(axis=0) - 1) <= _SUM_TOLERANCE).all():
            got += "; its columns do, so transpose it"
        raise InputError(Setting(name), f" must sum to 1 in each row, got {got}")
    # Leaving rows alone that are right but for rounding lets a model pickle exactly.
    array /= np.where(abs(sums - 1) > 1e-12, sums, 1)
    return array
