"""Learning a predistorter with the amplifier in the loop, a round at a time."""

import contextlib
import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from warpband._files.access import PathLike
from warpband._runtime import arrays, checks, iq
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.block import Block
from warpband._runtime.errors import InputError
from warpband._runtime.iq import Signal
from warpband.dpd import _metrics
from warpband.dpd._basis import Basis, branch_sources
from warpband.dpd._fitting import rounds, state
from warpband.dpd._fitting.fit import engine_at
from warpband.dpd._fitting.levels import measure_blocks
from warpband.dpd._fitting.settings import DcOffset, Settings
from warpband.dpd._fitting.state import Plan, Round, State
from warpband.dpd._model import Model, require_rate

MAX_ITERATIONS = 1000

_log = logging.getLogger("warpband")


class Learner(Block):
    """Learns a predistorter in closed loop: play ``drive``, ``update`` with the capture, repeat.

    The first capture is fitted as by ``fit_predistorter``. Each further round takes a Newton step,
    with Q a small model of the PA's inverse:

        model(signal) ~ last drive + Q(signal) - Q(capture / target_gain)

    A step that made things worse is halved, and never replaces ``model``.

    Args:
        signal: What the PA should put out, up to its gain: ``[antennas, samples]`` or
            ``[samples]``.
        basis, terms, for_tables: The model's terms, as for ``fit_predistorter``.
        start: A model for the first drive, which is else the signal itself. It also lends its
            limit, and without ``basis`` and ``terms``, its basis.
        sample_rate_hz: The signal's sample rate, which the model keeps.
        bandwidth_hz: The width of all carriers together. It adds each round's ACLR.
        carriers, frame_length, check_bandwidth: As for ``aclr``.
        target_gain, limit, dc_offset, ridge: As for ``fit_predistorter``.
        backend, threads, device, stream: Where the work runs; see ``warpband``.

    Raises:
        InputError: The signal is short, silent or not finite, or a setting does not suit it.

    Examples:
        >>> band = dict(sample_rate_hz=100e6, bandwidth_hz=20e6)
        >>> x = dpd.ofdm_signal(samples=1024, subcarriers=99, seed=1, **band)
        >>> pa = channel.RappAmplifier()
        >>> loop = dpd.Learner(x, dpd.memory_polynomial(order=5, taps=3))
        >>> for _ in range(3):
        ...     latest = loop.update(pa(loop.drive))
        >>> latest.nmse_db < loop.rounds[0].nmse_db - 20
        array([ True])
    """

    _plan: Plan

    def __init__(
        self,
        signal: Any,
        basis: Basis | None = None,
        *,
        terms: int | None = None,
        start: Model | None = None,
        for_tables: bool = False,
        sample_rate_hz: float | None = None,
        bandwidth_hz: float | None = None,
        carriers: int = 1,
        frame_length: int | None = None,
        check_bandwidth: bool = True,
        target_gain: Any = None,
        limit: Any = None,
        dc_offset: DcOffset | None = None,
        ridge: float | None = None,
        backend: str | None = None,
        threads: int | None = None,
        device: int | None = None,
        stream: object = None,
    ) -> None:
        super().__init__(backend, threads, device, stream)
        if start is not None:
            checks.instance("start", start, Model)
            sample_rate_hz = sample_rate_hz or start.sample_rate_hz
            basis = start.basis if basis is None and terms is None else basis
        settings = Settings(
            basis=basis,
            terms=terms,
            for_tables=for_tables,
            sample_rate_hz=sample_rate_hz,
            bandwidth_hz=bandwidth_hz,
            target_gain=target_gain,
            limit=limit,
            dc_offset=dc_offset,
            ridge=ridge,
        )
        # A bad signal or setting must be refused before anything reaches the amplifier.
        with engine_at(self._placement) as engine:
            given = Signal.of("signal", signal)
            blocks = measure_blocks(engine, given, given)
            rows = arrays.read_only(iq.decode(arrays.to_host(given.rows)).astype(np.complex64))
            self._form = replace(given, rows=given.rows[:, :0].copy())
        settings.gain_and_limit(blocks.levels(blocks.active))
        if basis:
            branch_sources(basis, given.antennas)
        if start:
            require_rate(start, "the signal", sample_rate_hz)
            if start.antennas != given.antennas:
                raise checks.refusal("start", start, f"a model of {given.antennas} antennas")
        if sample_rate_hz and bandwidth_hz:
            _metrics.aclr(
                rows[:1],
                sample_rate_hz=sample_rate_hz,
                bandwidth_hz=bandwidth_hz,
                carriers=carriers,
                frame_length=frame_length,
                check_bandwidth=check_bandwidth,
            )
        self._plan = Plan(rows, given.single, settings, carriers, frame_length)
        self._state = State(next=start, best=start)

    @property
    def signal(self) -> Array:
        """What the PA should put out: complex64, on the host."""
        return self._plan.signal[0] if self._plan.single else self._plan.signal

    @property
    def sample_rate_hz(self) -> float | None:
        """The signal's sample rate, if it is known."""
        return self._plan.settings.sample_rate_hz

    @property
    def drive(self) -> Array:
        """What to play next: complex64 in the signal's shape, on the GPU if the signal was."""
        with self._lock, engine_at(self._placement) as engine:
            wanted = engine.read("signal", self._plan.signal)
            drive = rounds.drive_of(engine, self._state.next, wanted)
            return self._form.alike(drive.astype(np.complex64))

    @property
    def model(self) -> Model:
        """Each antenna's model of its best round so far; after one round, the first fit."""
        if self._state.best is None:
            raise InputError("there is no model before the first update()")
        return self._state.best

    @property
    def rounds(self) -> tuple[Round, ...]:
        """What each capture showed."""
        return self._state.rounds

    def summary(self) -> dict[str, Any]:
        """Give every round's figures as plain numbers.

        Returns:
            What ``warpband dpd learn --json`` prints.

        Raises:
            InputError: There has been no round yet.
        """
        listed = [
            {name: values.tolist() for name, values in vars(each).items()} for each in self.rounds
        ]
        return {"terms": len(self.model.basis), "round": len(listed), "rounds": listed}

    def update(self, captured: Any) -> Round:
        """Take the PA's output for ``drive``, and work out the next drive.

        Args:
            captured: ``[antennas, samples]`` or ``[samples]``, at the signal's rate and any delay.

        Returns:
            What was measured on this capture.

        Raises:
            InputError: The capture cannot be used, as in ``fit_predistorter``. Nothing has changed.
        """
        return self._update(Signal.of("captured", captured))

    def _update(self, captured: Signal) -> Round:
        with self._lock, engine_at(self._placement) as engine:
            self._state = rounds.advanced(engine, self._plan, self._state, captured)
            return self._state.rounds[-1]

    def warmup(self) -> None:
        """Compile what a round needs, by rounds with a made-up PA. The state stays."""
        with self._lock, engine_at(self._placement) as engine:
            engine.compile_reads()
        self._rehearse(lambda captured: captured)
        if self._placement.backend == "cuda":  # CuPy compiles for each step that it meets.
            self._rehearse(_with_faults)
            self._rehearse(lambda captured: _with_faults(np.roll(captured, 5, axis=-1)))

    def _rehearse(self, bench: Callable[[HostArray], HostArray]) -> None:
        trial = copy.copy(self)
        with contextlib.suppress(InputError):  # A real capture will be refused too, and say why.
            for _ in range(2):  # The second drive goes through a model.
                drive = arrays.to_host(trial.drive)
                power = abs(drive) ** 2
                trial.update(bench(drive * (1 - 0.1 * power / power.max())))

    def save(self, path: PathLike) -> None:
        """Write the signal, the settings and the progress. The file appears whole, or not at all.

        Args:
            path: An ``.npz`` file, for ``Learner.load``.

        Raises:
            InputError: The file cannot be written, or the signal is too long for one.
        """
        state.save(path, self._plan, self._state)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        backend: str | None = None,
        threads: int | None = None,
        device: int | None = None,
        stream: object = None,
    ) -> "Learner":
        """Read the learner that ``save`` wrote. Nothing in the file is executed.

        Args:
            path: The ``.npz`` file.
            backend, threads, device, stream: Where the work runs; see ``warpband``.

        Returns:
            The learner, ready for its next round.

        Raises:
            InputError: The file is missing, damaged or of a newer format.
        """
        with state.loading(path) as (settings, progress):
            loop = cls(
                **settings,
                check_bandwidth=False,
                backend=backend,
                threads=threads,
                device=device,
                stream=stream,
            )
        loop._state = progress
        return loop

    def _settings(self) -> dict[str, Any]:
        return self._plan.arguments() | {"check_bandwidth": False}

    def __getstate__(self) -> State:
        return self._state

    def __setstate__(self, progress: State) -> None:
        self._state = progress


def _with_faults(captured: HostArray) -> HostArray:
    """With a step of gain, a receiver's DC offset and a gap."""
    samples = captured.shape[-1]
    faulty = captured * (1 + 0.04 * (np.arange(samples) > 0.75 * samples))
    faulty += 0.02 * abs(captured).max()
    faulty[..., samples // 2 :][..., : samples // 32] = 0
    return np.asarray(faulty)


def learn_predistorter(
    amplifier: Callable[[Any], Any],
    signal: Any,
    basis: Basis | None = None,
    *,
    iterations: int = 6,
    **settings: Any,
) -> Model:
    """Learn a predistorter in closed loop, from a function that plays a signal and captures it.

    It runs a ``Learner`` towards ``amplifier(model(signal)) = target_gain * signal``. Once a
    capture is delayed, or has a frequency offset or a jump of gain or phase, it and all later ones
    go through ``align``, and the equality holds up to delay and phase.

    Args:
        amplifier: The bench, or a PA model. It is given complex64 in the shape of ``signal``, on
            the GPU if that is, and returns its capture.
        signal: What the PA should put out, up to its gain: ``[antennas, samples]`` or
            ``[samples]``.
        basis: The model's terms. By default they are chosen from the first capture.
        iterations: The number of captures.
        **settings: The other arguments of ``Learner``, such as ``terms``.

    Returns:
        Each antenna's model of its best round.

    Raises:
        InputError: The signal, a setting or a capture cannot be used.

    Examples:
        >>> band = dict(sample_rate_hz=100e6, bandwidth_hz=20e6)
        >>> x = dpd.ofdm_signal(samples=1024, subcarriers=99, seed=1, **band)
        >>> pa = channel.RappAmplifier()
        >>> basis = dpd.memory_polynomial(order=7, taps=3)
        >>> model = dpd.learn_predistorter(pa, x, basis, iterations=3)
        >>> dpd.evm_db(x, pa(model(x)), **band) < -45
        True
    """
    if not callable(amplifier):
        raise checks.refusal("amplifier", amplifier, "a function from a signal to its capture")
    iterations = checks.integer("iterations", iterations, 1, MAX_ITERATIONS)
    loop = Learner(signal, basis, **settings)
    with engine_at(loop._placement):
        for count in range(1, iterations + 1):
            latest = loop._update(Signal.of("the amplifier's capture", amplifier(loop.drive)))
            _log.info("capture %d of %d: NMSE %.1f dB", count, iterations, latest.nmse_db.max())
    return loop.model
