"""Coefficients to and from other tools: MATLAB's comm.DPD matrix, CSV and flat binary."""

from dataclasses import replace
from typing import IO, Any, Literal, get_args

import numpy as np

from warpband._files import matlab
from warpband._files.access import PathLike, as_path, reading, replacing
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError, Setting
from warpband.dpd import _csv
from warpband.dpd._archive import MAX_BYTES
from warpband.dpd._basis import MAX_ORDER, Basis, Term, memory_polynomial
from warpband.dpd._model import Model, load, refuse_tables

Format = Literal["matlab", "csv", "binary"]
Layout = Literal["memory", "cross-term"]
_OWN_VARIABLES = ("limit", "sample_rate_hz", "layout")
_SUFFIXES: dict[str, Format] = {".mat": "matlab", ".csv": "csv", ".bin": "binary"}
_BINARY = np.dtype("<c8")


def export_coefficients(model: Model, path: PathLike, *, format: Format | None = None) -> None:
    """Write a model's coefficients for another tool.

    | Format | Suffix | Contents |
    |---|---|---|
    | "matlab" | .mat | comm.DPD's matrix ``coefficients``, the limit and the rate |
    | "csv" | .csv | A row for each antenna and term, with the term, the limit and the rate |
    | "binary" | .bin | Little-endian float32 I/Q pairs ``[antennas, terms]``, and nothing else |

    MATLAB's matrix is taps by degrees 1 to P, with antennas on a third axis.

    Args:
        model: The model.
        path: The file, which appears whole or not at all.
        format: One of the three. By default the suffix decides.

    Raises:
        InputError: The file cannot be written, or the format cannot hold the model. MATLAB's holds
            only memory polynomials without look-ahead.

    Examples:
        >>> model = dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25j])
        >>> dpd.export_coefficients(model, "coefficients.bin")
        >>> np.fromfile("coefficients.bin", "<f4")
        array([1.  , 0.  , 0.  , 0.25], dtype=float32)
    """
    checks.instance("model", model, Model)
    format = _format(path, format)
    with replacing(path) as file:
        if format == "matlab":
            _write_matlab(model, file)
        elif format == "csv":
            file.write(_csv.text_of(model).encode())
        else:
            with np.errstate(over="ignore"):
                narrow = model.coefficients.astype(_BINARY)
            if not np.allclose(narrow, model.coefficients, rtol=1e-5, atol=0):
                raise InputError(
                    Setting("model"),
                    " must have coefficients in float32's range; a .csv file holds any model",
                )
            file.write(narrow.tobytes())


def import_coefficients(
    path: PathLike,
    *,
    format: Format | None = None,
    basis: Basis | None = None,
    limit: Any = None,
    variable: str | None = None,
    layout: Layout | None = None,
) -> Model:
    """Read a model from a file that is laid out as ``export_coefficients`` describes.

    Args:
        path: A .csv or .bin file, or a .mat file of version 7 or older.
        format: "matlab", "csv" or "binary". By default the suffix decides.
        basis: The terms of a binary file, which does not name them.
        limit: The largest output magnitude, in place of the file's own.
        variable: The matrix's name, in a MATLAB file that holds several.
        layout: Which of comm.DPD's two polynomials it is, where its shape fits both: "memory" or
            "cross-term".

    Returns:
        The model.

    Raises:
        InputError: The file holds no model, or needs one of these settings to be read.

    Examples:
        >>> np.array([1, 0.25j], np.complex64).tofile("coefficients.bin")
        >>> basis = dpd.memory_polynomial(order=3, taps=1)
        >>> dpd.import_coefficients("coefficients.bin", basis=basis).coefficients
        array([[1.+0.j  , 0.+0.25j]])
    """
    checks.choice("layout", layout, (None, *get_args(Layout)))
    format = _format(path, format)
    if format == "binary":
        checks.instance(
            (Setting("basis"), " (a binary file does not name its terms)"), basis, Basis
        )
    elif basis is not None:
        raise checks.refusal("basis", basis, f"left out, as a {format} file gives its own")
    with reading(path, f"a {format} file of coefficients") as file:
        if file.seek(0, 2) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES} bytes")
        file.seek(0)
        if basis is not None:
            model = _read_binary(file.read(), basis)
        elif format == "matlab":
            model = _read_matlab(file, variable, layout)
        else:
            model = _csv.model_of(file)
    return model if limit is None else replace(model, limit=limit)


def read_model(path: PathLike, *, layout: Layout | None = None) -> Model:
    """Read a model from any file that names its terms, as the commands do.

    Args:
        path: Coefficients in a .csv or .mat file, or else what ``Model.save`` wrote.
        layout: As for ``import_coefficients``.

    Returns:
        The model.

    Raises:
        InputError: The file holds no model.

    Examples:
        >>> model = dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25])
        >>> dpd.export_coefficients(model, "model.csv")
        >>> dpd.read_model("model.csv").basis
        <Basis of 2 terms: x[n], x[n] |x[n]|^2>
    """
    refuse_tables(path)
    exchanged = as_path(path).suffix.lower() in (".csv", ".mat")
    return import_coefficients(path, layout=layout) if exchanged else load(path)


def _format(path: PathLike, format: Format | None) -> Format:
    format = _SUFFIXES.get(as_path(path).suffix.lower()) if format is None else format
    name = Setting("format"), " (unless path ends in .mat, .csv or .bin)"
    return checks.choice(name, format, _SUFFIXES.values())


def _write_matlab(model: Model, file: IO[bytes]) -> None:
    from scipy.io import savemat

    basis = model.basis
    degrees = max(term.order for term in basis.terms)
    matrix = np.zeros((basis.memory_samples + 1, degrees, model.antennas), complex)
    for term, values in zip(basis.terms, model.coefficients.T, strict=True):
        tap = max(term.delays, default=0)
        if tap < 0 or term != Term(delays=(tap,), power=term.power, envelope_delay=tap):
            raise InputError(
                Setting("model"),
                f" must be a memory polynomial without look-ahead for comm.DPD's matrix, got "
                f"the term {term}; a .csv file holds any model",
            )
        matrix[tap, term.power] = values
    contents = {
        "coefficients": matrix[..., 0] if model.antennas == 1 else matrix,
        "layout": "memory",
        "limit": model.limit,
        "sample_rate_hz": model.sample_rate_hz,
    }
    savemat(file, {name: value for name, value in contents.items() if value is not None})


def _read_matlab(file: IO[bytes], variable: str | None, layout: Layout | None) -> Model:
    listed = matlab.listing(file)
    shapes = {name: shape for name, shape, kind in listed if kind in ("double", "single")}
    names = [name for name in shapes if name not in _OWN_VARIABLES]
    if variable is None and names:
        variable = "coefficients" if "coefficients" in names or len(names) > 1 else names[0]
    if variable not in names:
        raise InputError(
            f"its numeric variables are {names}; choose the matrix with ", Setting("variable=")
        )
    if len(shapes[variable]) > 3 or 16 * np.prod(shapes[variable], dtype=float) > MAX_BYTES:
        raise InputError(f"{variable} is not taps by degrees (by antennas), but {shapes[variable]}")
    matrix: HostArray = np.atleast_3d(matlab.load(file, variable))
    own = {n: np.squeeze(matlab.load(file, n))[()] for n, _, _ in listed if n in _OWN_VARIABLES}
    taps, columns, antennas = matrix.shape
    # `export_coefficients` has always left its mark, a limit or empty columns for even degrees.
    exported = variable == "coefficients" and (own or not matrix[:, 1::2].any())
    fits_cross_term = columns % taps == 1 < columns
    if layout is None and fits_cross_term and not exported and columns <= MAX_ORDER:
        raise InputError(
            f"its {taps} by {columns} matrix fits both of comm.DPD's polynomials; give ",
            Setting("layout='memory'"),
            " or ",
            Setting("layout='cross-term'"),
        )
    if layout == "cross-term" or (layout is None and fits_cross_term and columns > MAX_ORDER):
        basis = _cross_terms(taps, columns)
    else:
        even = columns % 2 == 0 or bool(matrix[:, 1::2].any())
        basis = memory_polynomial(order=columns, taps=taps, even_orders=even)
        matrix = matrix[:, :: 1 if even else 2]
    coefficients = matrix.T.reshape(antennas, -1)
    return Model(basis, coefficients, own.get("limit"), sample_rate_hz=own.get("sample_rate_hz"))


def _cross_terms(taps: int, columns: int) -> Basis:
    """Row r of column ``1 + taps (p - 1) + e`` is ``x[n-r] |x[n-e]|^p``, and of column 0 linear."""
    if (columns - 1) % taps:
        raise InputError(
            f"a cross-term matrix of {taps} rows has {taps} k + 1 columns, not {columns}"
        )
    envelopes = [(0, 0), *((1 + column // taps, column % taps) for column in range(columns - 1))]
    return Basis(
        Term(delays=(tap,), power=power, envelope_delay=delay)
        for power, delay in envelopes
        for tap in range(taps)
    )


def _read_binary(data: bytes, basis: Basis) -> Model:
    size = _BINARY.itemsize * len(basis)
    if not data or len(data) % size:
        raise InputError(
            f"its {len(data)} bytes are not a multiple of {size}, for {len(basis)} terms"
        )
    return Model(basis, np.frombuffer(data, _BINARY).reshape(-1, len(basis)))
