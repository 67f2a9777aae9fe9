"""A basis with its coefficients, what a fit says about them, and the file that keeps both."""

import functools
import os
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from warpband._files.access import PathLike, as_path
from warpband._runtime import arrays, checks
from warpband._runtime.arrays import Array, HostArray
from warpband._runtime.errors import InputError, Setting
from warpband._runtime.iq import MAX_ANTENNAS
from warpband.dpd import _archive
from warpband.dpd._basis import Basis, branch_sources
from warpband.dpd._streaming.block import Stream

FORMAT_VERSION = 2
"""Version 1 has no ``sample_rate_hz`` and no ``report_sound_fraction``."""
TABLES_MANIFEST = "tables.json"
_RATE_TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True, eq=False)
class FitReport:
    """How a fit went. Every field is an array ``[antennas]``.

    Attributes:
        nmse_db: The normalised mean square error left on the fitted samples. In closed loop, that
            of the best capture.
        condition_number: That of the regression matrix with unit-norm columns, before the ridge. It
            tops out near 1e8.
        ridge: The regularisation: how strongly the coefficients were pulled towards a plain gain.
        target_gain: The linear gain of DPD and PA together. Of a PA model, its average gain.
        power_given_up_db: The back-off: how far the target gain lies below the PA's least-squares
            gain.
        sound_fraction: The share of the capture that was fitted, from 0 to 1. The rest did not
            follow what was sent.
    """

    nmse_db: HostArray
    condition_number: HostArray
    ridge: HostArray
    target_gain: HostArray
    power_given_up_db: HostArray
    sound_fraction: Any = None

    def __post_init__(self) -> None:
        if self.sound_fraction is None:
            object.__setattr__(self, "sound_fraction", np.ones(np.shape(self.nmse_db)))
        for field in fields(self):
            values = np.array(getattr(self, field.name), np.float64)
            object.__setattr__(self, field.name, arrays.read_only(values))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(FitReport, **vars(self)), ()


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A predistorter or a PA model: a basis with coefficients for each antenna.

        y[n] = sum_t coefficients[t] term_t[n]

    An output whose magnitude exceeds ``limit`` is scaled down to it. Call the model on a whole
    signal, or give it to a ``Predistorter`` for a stream.

    Attributes:
        basis: The terms.
        coefficients: Complex ``[antennas, terms]``. For one antenna, ``[terms]`` is accepted too.
        limit: The largest output magnitude: one number, one for each antenna, or None for no
            limiter.
        report: How the fit went, if a fit made the model.
        sample_rate_hz: The rate at which the delays hold, if it is known.

    Raises:
        InputError: The coefficients are not finite or do not match the basis, or a limit is not
            above zero.

    Examples:
        >>> model = dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25], limit=1)
        >>> model([0.5j, 1j]).imag.round(3)
        array([0.531, 1.   ], dtype=float32)
    """

    basis: Basis
    coefficients: HostArray
    limit: Any = None
    _: KW_ONLY
    report: FitReport | None = None
    sample_rate_hz: float | None = None

    def __post_init__(self) -> None:
        if self.sample_rate_hz is not None:
            rate_hz = checks.positive("sample_rate_hz", self.sample_rate_hz)
            object.__setattr__(self, "sample_rate_hz", rate_hz)
        terms = len(checks.instance("basis", self.basis, Basis))
        given = arrays.intake("coefficients", self.coefficients)
        if given.shape[-1:] != (terms,) or given.ndim > 2 or not given.size:
            raise InputError(
                Setting("coefficients"),
                f" must be [antennas, {terms}] for this basis of {terms} terms, "
                f"got shape {given.shape}",
            )
        antennas = checks.integer("the number of antennas", given.size // terms, 1, MAX_ANTENNAS)
        values = np.array(arrays.to_host(given), np.complex128, order="C", ndmin=2)
        if not np.isfinite(values).all():
            raise InputError(Setting("coefficients"), " must be finite, got NaN or infinity")
        branch_sources(self.basis, antennas)
        object.__setattr__(self, "coefficients", arrays.read_only(values))
        if self.limit is not None:
            limit = for_each_antenna("limit", self.limit, antennas)
            object.__setattr__(self, "limit", float(limit[0]) if np.ptp(limit) == 0 else limit)
        if self.report is not None:
            report = checks.instance("report", self.report, FitReport)
            shapes = {values.shape for values in vars(report).values()}
            if shapes != {(antennas,)}:
                raise InputError(
                    Setting("report"), f" must cover {antennas} antennas, got shapes {shapes}"
                )

    @property
    def antennas(self) -> int:
        """The number of antennas."""
        return len(self.coefficients)

    def __call__(self, signal: Any, **settings: Any) -> Array:
        """Apply the model to a whole signal, taken as zero beyond its ends.

        Args:
            signal: ``[antennas, samples]``, or ``[samples]`` for one antenna.
            **settings: The keyword arguments of ``Predistorter``.

        Returns:
            The output, aligned with the input and in its shape and format.

        Raises:
            InputError: The signal has other antennas than the model.
        """
        return Stream(self, **settings)._whole(signal)

    def save(self, path: PathLike) -> None:
        """Write the model to a file that ``load`` reads. The file appears whole, or not at all.

        Args:
            path: An ``.npz`` file.

        Raises:
            InputError: The file cannot be written.
        """
        _archive.write(path, {"format_version": FORMAT_VERSION, **stored(self)})

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Model, **vars(self)), ()

    def __repr__(self) -> str:
        return f"<Model: {self.antennas} antennas, {len(self.basis)} terms>"


def for_each_antenna(name: str, value: Any, antennas: int) -> HostArray:
    """A setting above zero, given once or for each antenna, as float64 ``[antennas]``."""
    values = arrays.to_host(arrays.intake(name, value, "iuf")).astype(np.float64)
    if values.shape not in ((), (antennas,)) or not (np.isfinite(values) & (values > 0)).all():
        raise checks.refusal(name, value, f"a finite number above zero, or {antennas} of them")
    return arrays.read_only(np.full(antennas, values))


def require_rate(model: Model, whose: str, rate_hz: float | None) -> None:
    """Refuse another sample rate than the model's, where both are known."""
    own_hz = model.sample_rate_hz
    if rate_hz and own_hz and abs(rate_hz / own_hz - 1) > _RATE_TOLERANCE:
        raise InputError(
            f"{whose} must be at the model's sample rate, {own_hz / 1e6:g} MHz, but is at "
            f"{rate_hz / 1e6:g} MHz; resample it (dpd.resample), or fit at that rate"
        )


def load(path: PathLike) -> Model:
    """Read the model that ``Model.save`` wrote. Nothing in the file is executed.

    Args:
        path: The ``.npz`` file.

    Returns:
        The model, with its limit, its sample rate and the report of its fit.

    Raises:
        InputError: The file is missing, damaged or of a newer format.

    Examples:
        >>> dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25]).save("model.npz")
        >>> dpd.load("model.npz").coefficients.real
        array([[1.  , 0.25]])
    """
    kind = "a model file that Model.save wrote"
    refuse_tables(path)
    with _archive.read(path, kind, "format_version", FORMAT_VERSION) as contents:
        return restored(contents)


def refuse_tables(path: PathLike) -> None:
    """The folder of ``export_tables``, or one of its two main files, given in place of a model."""
    given = as_path(path)
    folder = given.parent if given.name in (TABLES_MANIFEST, "tables.csv") else given
    if os.path.isfile(folder / TABLES_MANIFEST):
        raise InputError(
            f"{given} holds exported look-up tables, not a model; give the model file that they "
            "were made from, or for the hardware's own output, use dpd.load_tables in Python"
        )


def stored(model: Model) -> dict[str, Any]:
    """The model as named arrays."""
    figures = vars(model.report) if model.report else {}
    return {
        "basis": _archive.packed(model.basis),
        "coefficients": model.coefficients,
        "limit": model.limit,
        "sample_rate_hz": model.sample_rate_hz,
        **{f"report_{name}": values for name, values in figures.items()},
    }


def restored(contents: dict[str, Any]) -> Model:
    """The inverse of `stored`."""
    figures = {
        name.removeprefix("report_"): values
        for name, values in contents.items()
        if name.startswith("report_")
    }
    return Model(
        _archive.unpacked(contents["basis"]),
        contents["coefficients"],
        contents.get("limit"),
        report=FitReport(**figures) if figures else None,
        sample_rate_hz=contents["sample_rate_hz"].item() if "sample_rate_hz" in contents else None,
    )
