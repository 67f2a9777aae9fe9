"""A folder of tables and test-bench vectors, as CSV, ``$readmemh`` and COE files."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from warpband._files.access import PathLike, as_path, reading, replacing, writable
from warpband._runtime import arrays, checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband._runtime.iq import MAX_ANTENNAS
from warpband.dpd._basis import MAX_DELAY, MAX_LOOK_AHEAD, MAX_NEIGHBOURS, MAX_TERMS
from warpband.dpd._model import TABLES_MANIFEST
from warpband.dpd._tables.datapath import NO_LIMIT, SUM_BITS, AntennaTables, Tables, Tap
from warpband.dpd._tables.design import MAX_BITS, MAX_ENTRIES, MAX_SHIFT, noise_pairs

FORMAT_VERSION = 1
_OF_AN_ANTENNA = re.compile(r"antenna\d+_(table\d+\.(mem|coe)|(input|expected)\.mem)")
_NOISE_SAMPLES = 2048
_CORNERS = -32768, -32767, -1, 0, 1, 32767


def export_tables(tables: Tables, folder: PathLike) -> None:
    """Write look-up tables for an FPGA, with input and expected-output vectors for its test bench.

    ``tables.json`` holds the datapath's constants, ``tables.csv`` and ``vectors.csv`` all entries
    and vectors, and ``antenna0_table0.mem``, ``.coe`` and so on one memory each.

    Args:
        tables: From ``tabulate``.
        folder: It is made if need be. An earlier export in it is replaced, and other files stay.

    Raises:
        InputError: The folder cannot be made or written.

    Examples:
        >>> from pathlib import Path
        >>> model = dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25], limit=1)
        >>> dpd.export_tables(dpd.tabulate(model), "fpga")
        >>> sorted(path.name for path in Path("fpga").glob("*.mem"))
        ['antenna0_expected.mem', 'antenna0_input.mem', 'antenna0_table0.mem']
    """
    checks.instance("tables", tables, Tables)
    target = as_path(folder)
    if not target.is_dir():
        if target.exists() or not target.resolve().parent.is_dir():
            raise InputError(f"{folder} must be a folder, or a new name in one that exists")
        writable(target)
        target.mkdir()
    writable(target / TABLES_MANIFEST)
    with tempfile.TemporaryDirectory(prefix=".", dir=target) as drafts:
        for name, text in _texts(tables):
            Path(drafts, name).write_text(text, newline="\n")
        # Without its manifest, a folder that is half old and half new passes for no export.
        (target / TABLES_MANIFEST).unlink(missing_ok=True)
        for stale in target.iterdir():
            if _OF_AN_ANTENNA.fullmatch(stale.name):
                stale.unlink()
        for draft in Path(drafts).iterdir():
            draft.replace(target / draft.name)
    with replacing(target / TABLES_MANIFEST) as file:
        file.write(json.dumps(_manifest(tables), indent=1).encode() + b"\n")


def _manifest(tables: Tables) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "entries": tables.entries,
        "latency_samples": tables.latency_samples,
        **vars(tables),
        "taps": [tap._asdict() for tap in tables.taps],
        "antennas": [
            {name: value for name, value in vars(own).items() if name != "values"}
            for own in tables.antennas
        ],
    }


def _texts(tables: Tables) -> Iterator[tuple[str, str]]:
    """The name and the text of each file but the manifest."""
    inputs = _stimulus(tables)
    outputs = tables(inputs)
    values = np.array([own.values for own in tables.antennas])
    yield "tables.csv", _csv("antenna,table,entry,real,imag", values)
    vectors = np.concatenate([inputs, outputs], axis=-1)
    yield "vectors.csv", _csv("antenna,sample,input_i,input_q,expected_i,expected_q", vectors)
    for antenna, own in enumerate(values):
        yield f"antenna{antenna}_input.mem", "\n".join(_words(inputs[antenna], 16)) + "\n"
        yield f"antenna{antenna}_expected.mem", "\n".join(_words(outputs[antenna], 16)) + "\n"
        for number, table in enumerate(own):
            words = _words(table, tables.bits)
            yield f"antenna{antenna}_table{number}.mem", "\n".join(words) + "\n"
            heading = "memory_initialization_radix=16;\nmemory_initialization_vector=\n"
            yield f"antenna{antenna}_table{number}.coe", heading + ",\n".join(words) + ";\n"


def _stimulus(tables: Tables) -> HostArray:
    """Noise like traffic, a ramp through every entry, the extreme samples, and then silence."""
    noise = noise_pairs(tables, _NOISE_SAMPLES)
    diagonal = np.linspace(0, 32767, 4 * tables.entries).astype(int)
    signs = np.resize([(1, 1), (-1, 1), (-1, -1), (1, -1)], (len(diagonal), 2))
    corners = [(i, q) for i in _CORNERS for q in _CORNERS]
    silence = np.zeros((1 + max(abs(tap.delay) for tap in tables.taps), 2))
    common = np.concatenate([diagonal[:, None] * signs, corners, silence]).astype(np.int16)
    return np.concatenate([noise, np.broadcast_to(common, (len(noise), *common.shape))], axis=1)


def _csv(header: str, values: HostArray) -> str:
    """A row for each place on all axes but the last: its indices, then its values."""
    places = np.indices(values.shape[:-1]).reshape(values.ndim - 1, -1).T
    rows = np.hstack([places, values.reshape(len(places), -1)]).tolist()
    return "".join([header + "\n", *(",".join(map(str, row)) + "\n" for row in rows)])


def _words(pairs: HostArray, bits: int) -> list[str]:
    """In hexadecimal and two's complement, with the imaginary part in the upper half."""
    real, imaginary = (pairs.astype(np.int64) % (1 << bits)).T
    return [f"{word:0{(bits + 1) // 2}x}" for word in (imaginary << bits | real).tolist()]


def load_tables(folder: PathLike) -> Tables:
    """Read the tables that ``export_tables`` wrote, to compute what hardware with them must give.

    Args:
        folder: The folder with ``tables.json`` and ``tables.csv``.

    Returns:
        The tables.

    Raises:
        InputError: One of the two files is missing, damaged or of a newer format.

    Examples:
        >>> model = dpd.Model(dpd.memory_polynomial(order=3, taps=1), [1, 0.25], limit=1)
        >>> dpd.export_tables(dpd.tabulate(model, entries=64), "fpga")
        >>> dpd.load_tables("fpga").entries
        64
    """
    with reading(as_path(folder) / TABLES_MANIFEST, "a manifest of tables") as file:
        manifest = json.load(file)
        if manifest["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"it has format version {manifest['format_version']!r}, and this warpband reads "
                f"{FORMAT_VERSION}; a newer warpband may read it"
            )
        bits = checks.integer("its bits", manifest["bits"], 4, MAX_BITS)
        entries = checks.integer("its entries", manifest["entries"], 2, MAX_ENTRIES)
        taps = tuple(_tap(**tap) for tap in checks.few("its taps", manifest["taps"], MAX_TERMS))
        listed = checks.few("its antennas", manifest["antennas"], MAX_ANTENNAS)
        constants = [_constants(taps, len(listed), **own) for own in listed]
        facts = {name: manifest[name] for name in ("full_scale", "sample_rate_hz", "error_db")}
    with reading(
        as_path(folder) / "tables.csv", f"the entries that {TABLES_MANIFEST} lists"
    ) as file:
        rows = np.loadtxt(file, np.int64, delimiter=",", skiprows=1, ndmin=2)
        rows = rows.reshape(len(listed), len(taps), entries, 5)
        values = rows[..., 3:]
        in_order = np.array_equal(np.moveaxis(rows[..., :3], -1, 0), np.indices(rows.shape[:3]))
        if not in_order or not -(1 << (bits - 1)) <= values.min() <= values.max() < 1 << (bits - 1):
            raise InputError(f"its rows are out of order, or do not fit {bits} bits")
    antennas = tuple(
        AntennaTables(values=arrays.read_only(own.copy()), **more)
        for own, more in zip(values, constants, strict=True)
    )
    return Tables(taps=taps, antennas=antennas, bits=bits, **facts)


def _tap(branch: int, delay: int, conjugate: bool, envelope_delay: int) -> Tap:
    return Tap(
        checks.integer("a branch", branch, 0, MAX_NEIGHBOURS),
        checks.integer("a delay", delay, -MAX_LOOK_AHEAD, MAX_DELAY),
        checks.flag("a tap's conjugate", conjugate),
        checks.integer("an envelope's delay", envelope_delay, -MAX_LOOK_AHEAD, MAX_DELAY),
    )


def _constants(taps: tuple[Tap, ...], antennas: int, **own: Any) -> dict[str, Any]:
    """One antenna's, each within the range that the datapath holds."""

    def integers(name: str, count: int, low: int, high: int) -> tuple[int, ...]:
        checks.integer(f"the length of {name}", len(own[name]), count, count)
        return tuple(checks.integer(f"each of {name}", value, low, high) for value in own[name])

    return {
        "shifts": integers("shifts", len(taps), 0, MAX_SHIFT),
        "output_shift": checks.integer("an output_shift", own["output_shift"], 1, 62),
        "step": checks.integer("a step", own["step"], 1, 1 << 24),
        "dc": integers("dc", 2, -(1 << (SUM_BITS - 1)), 1 << (SUM_BITS - 1)),
        "limit": checks.integer("a limit", own["limit"], 1, NO_LIMIT),
        "sources": integers("sources", 1 + max(tap.branch for tap in taps), -1, antennas - 1),
    }
