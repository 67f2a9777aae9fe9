"""``warpband dpd apply`` and ``warpband dpd export``."""

from pathlib import Path
from typing import Annotated

import typer

from warpband.cli import _common, _files, _progress
from warpband.cli._common import Backend, HostBackend, Json, Threads
from warpband.cli._files import OutputDtype
from warpband.cli._groups import given, with_groups

ModelFile = Annotated[
    Path, typer.Argument(help="From `dpd fit`, or coefficients in a .csv or .mat file.")
]
Layout = Annotated[
    str | None,
    typer.Option(
        help="The polynomial of a comm.DPD matrix whose shape fits both: memory or cross-term."
    ),
]


@with_groups
def apply(
    *,
    model: ModelFile,
    input: Annotated[Path, typer.Argument(help="A recording with a channel for each antenna.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="The recording to write: .sigmf-meta, .sigmf, .cf32, .ci16, .npy, .mat, .csv, ...",
        ),
    ],
    output_dtype: OutputDtype = None,
    clip: Annotated[
        bool, typer.Option("--clip", help="Let integer samples saturate beyond full scale.")
    ] = False,
    scale: Annotated[
        float | None, typer.Option(help="Multiplies INPUT, to bring it to the scale of the fit.")
    ] = None,
    interpolation: Annotated[
        int, typer.Option(help="Raises the sample rate by this factor, to that of the fit.")
    ] = 1,
    papr: Annotated[
        float | None,
        typer.Option(help="Apply crest factor reduction (CFR) down to this PAPR, in dB."),
    ] = None,
    bandwidth: Annotated[
        float | None,
        typer.Option(help="The signal's bandwidth in Hz, for --interpolation and --papr."),
    ] = None,
    rms: Annotated[
        float | None,
        typer.Option(help="The scaled input's RMS at full load, for --papr. Default: measured."),
    ] = None,
    layout: Layout = None,
    reading: _files.RecordingInput,
    backend: Backend = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Predistort a recording of any length. The output is aligned with the input.

    The input must have the scale of the signal that the model was fitted on and, once
    interpolated, its sample rate.

    \b
    Example: warpband dpd apply model.npz in.csv --sample-rate 800e6 -o out.sigmf-meta
    """
    from warpband import dpd

    with _progress.bars() as show:
        written = dpd.predistort_file(
            model,
            input,
            output,
            output_dtype=output_dtype,
            clip=clip,
            scale=scale,
            interpolation=interpolation,
            papr_db=papr,
            bandwidth_hz=bandwidth,
            rms=rms,
            layout=layout,  # type: ignore[arg-type]
            progress=lambda done, total: show("Predistorting", done / total, f"{done}/{total}"),
            backend=backend,
            threads=threads,
            **reading.settings(),
        )
    _common.print_facts(vars(written), json)


def export(
    model: ModelFile,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help=".mat: the matrix of MATLAB's comm.DPD, for memory polynomials. .csv: a row for "
            "each term. .bin: float32 I/Q pairs. With --tables, a folder.",
        ),
    ],
    format: Annotated[
        str | None, typer.Option(help="matlab, csv or binary. Default: by the suffix.")
    ] = None,
    tables: Annotated[
        int | None,
        typer.Option(
            metavar="ENTRIES",
            help="Write look-up tables (LUTs) with this many entries, and not coefficients.",
        ),
    ] = None,
    bits: Annotated[
        int | None,
        typer.Option(
            help="The width of the real and of the imaginary part of a table's entry. Default: 16."
        ),
    ] = None,
    full_scale: Annotated[
        float | None,
        typer.Option(help="The model's amplitude that 32768 stands for in the tables. Default: 1."),
    ] = None,
    layout: Layout = None,
    backend: HostBackend = None,
    json: Json = False,
) -> None:
    """Write a model's coefficients for another tool, or look-up tables for an FPGA.

    Tables come as CSV, $readmemh and COE files, with vectors for a test bench.

    \b
    Example: warpband dpd export model.npz -o coefficients.csv

    Example: warpband dpd export model.npz --tables 256 --bits 16 -o folder
    """
    from warpband import dpd
    from warpband._runtime import checks

    if tables is not None:
        checks.unused("look-up tables", format=format)
        _files.guard([output / "tables.csv"] if output.is_dir() else [], [model])
        loaded = dpd.read_model(model, layout=layout)  # type: ignore[arg-type]
        made = dpd.tabulate(loaded, entries=tables, **given(bits=bits, full_scale=full_scale))
        dpd.export_tables(made, output)
        sizes = {"antennas": loaded.antennas, "tables": len(made.taps), "entries": tables}
        facts = {"bits": made.bits, "error_db": round(made.error_db, 1)}
        _common.print_facts({"output": str(output)} | sizes | facts, json)
        return
    checks.unused("coefficients; give --tables", bits=bits, full_scale=full_scale)
    _files.guard([output], [model])
    loaded = dpd.read_model(model, layout=layout)  # type: ignore[arg-type]
    dpd.export_coefficients(loaded, output, format=format)  # type: ignore[arg-type]
    terms = [str(term) for term in loaded.basis.terms]
    result = {"output": str(output), "antennas": loaded.antennas, "terms": len(terms)}
    _common.print_facts(result | {"basis": terms} if json else result, json)
