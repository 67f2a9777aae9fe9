"""``warpband turbo encode`` and ``warpband turbo decode``: their options."""

import enum
from pathlib import Path
from typing import Annotated, Any

import typer

from warpband._runtime.errors import InputError
from warpband.cli import _bits, _files
from warpband.cli._common import Backend, HostBackend, Json, Threads


class Layout(enum.StrEnum):
    streams = "streams"
    serial = "serial"


BlockSize = Annotated[
    int | None, typer.Option(help="K of plain code blocks. Default: by the file's shape.")
]
Order = Annotated[
    Layout | None,
    typer.Option(
        "--layout",
        help="Of a code block's 3(K+4) values. streams: all of d0, d1, then d2, as in MATLAB. "
        "serial: one of each in turn, as in srsRAN and Sionna.",
    ),
]
PayloadBits = Annotated[int | None, typer.Option(help="Transport block: its size (TBS).")]
CodedBits = Annotated[int | None, typer.Option(help="Transport block: the bits sent (G).")]
BitsPerSymbol = Annotated[
    int | None, typer.Option(help="Transport block: 2 for QPSK, 4 for 16QAM, ... (Qm).")
]
Versions = Annotated[
    str | None,
    typer.Option(
        "--redundancy-version",
        "--rv",
        help="Transport block: 0 to 3, one for each file, with commas between. Default: 0.",
    ),
]
Layers = Annotated[int | None, typer.Option(help="Transport block: N_L. Default: 1.")]
SoftBufferBits = Annotated[
    int | None, typer.Option(help="Transport block: N_IR. Default: unlimited.")
]


def encode(
    input: _bits.BitsFile,
    output: _bits.CodedOutput = None,
    block_size: BlockSize = None,
    layout: Order = None,
    payload_bits: PayloadBits = None,
    coded_bits: CodedBits = None,
    bits_per_symbol: BitsPerSymbol = None,
    versions: Versions = None,
    layers: Layers = None,
    soft_buffer_bits: SoftBufferBits = None,
    dtype: _bits.RawType = None,
    variable: _files.Variable = None,
    backend: HostBackend = None,
    json: Json = False,
) -> None:
    """Encode code blocks; or with --coded-bits, transport blocks with CRCs and rate matching.

    \b
    Example: warpband turbo encode payload.hex --coded-bits 1152 --bits-per-symbol 2 -o coded.txt
    """
    from warpband.cli._bits import files
    from warpband.cli._turbo import code_blocks, transport_blocks

    _files.guard([output], [input])
    sizes = _given(
        payload_bits=payload_bits,
        coded_bits=coded_bits,
        bits_per_symbol=bits_per_symbol,
        redundancy_version=versions,
        layers=layers,
        soft_buffer_bits=soft_buffer_bits,
    )
    if sizes:
        _check_grant(sizes, "coded_bits", block_size=block_size, layout=layout)
    bits = files.read_bits(input, dtype, variable)
    if sizes:
        transport_blocks.encode(input, bits, sizes, output, json)
    else:
        code_blocks.encode(input, bits, block_size, layout, output, json)


def decode(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            help="LLRs, positive for bit 0, in text, NumPy, MATLAB or raw files. Several files are "
            "transmissions of the same transport blocks, and are combined (HARQ)."
        ),
    ],
    output: _bits.DecodedOutput = None,
    block_size: BlockSize = None,
    layout: Order = None,
    stop: Annotated[
        str | None, typer.Option(help="Code blocks: stop once crc24a or crc24b passes.")
    ] = None,
    soft: _bits.Soft = False,
    payload_bits: PayloadBits = None,
    coded_bits: CodedBits = None,
    bits_per_symbol: BitsPerSymbol = None,
    versions: Versions = None,
    layers: Layers = None,
    soft_buffer_bits: SoftBufferBits = None,
    iterations: Annotated[
        int | None, typer.Option(help="Default: 6 for code blocks, up to 8 for transport blocks.")
    ] = None,
    algorithm: Annotated[
        str, typer.Option(help="scaled-max-log, max-log or log-map.")
    ] = "scaled-max-log",
    llr_scale: _bits.LlrScale = 1.0,
    negate: _bits.Negate = False,
    hard: _bits.Hard = False,
    dtype: _bits.RawType = None,
    variable: _files.Variable = None,
    backend: Backend = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Decode code blocks; or with --payload-bits, descrambled transport blocks.

    Exits with 1 if a CRC fails. The output then holds the best guess.

    \b
    Example: warpband turbo decode llr.npy --payload-bits 176 --bits-per-symbol 2 --rv 1 -o out.hex
    """
    from warpband.cli._bits import files
    from warpband.cli._turbo import code_blocks, transport_blocks

    _files.guard([output], inputs)
    sizes = _given(
        payload_bits=payload_bits,
        coded_bits=coded_bits,
        bits_per_symbol=bits_per_symbol,
        redundancy_version=versions,
        layers=layers,
        soft_buffer_bits=soft_buffer_bits,
    )
    if sizes or len(inputs) > 1:
        _check_grant(
            sizes, "payload_bits", block_size=block_size, layout=layout, stop=stop, soft=soft
        )
    settings = _given(iterations=iterations, algorithm=algorithm, backend=backend, threads=threads)
    llrs = [
        files.read_llr(path, dtype, variable, hard=hard, negate=negate, scale=llr_scale)
        for path in inputs
    ]
    if sizes:
        transport_blocks.decode(inputs, llrs, sizes, settings, output, json)
    else:
        blocks = code_blocks.streams(inputs[0], llrs[0], block_size, layout)
        result = files.Output(output, soft=soft, negate=negate)
        code_blocks.decode(blocks, settings | {"stop": stop}, result, json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _check_grant(sizes: dict[str, Any], needed: str, **of_code_blocks: Any) -> None:
    def option(name: str) -> str:
        return f"--{name.replace('_', '-')}"

    if missing := [name for name in (needed, "bits_per_symbol") if name not in sizes]:
        raise InputError(f"a transport block needs {' and '.join(map(option, missing))}")
    if stray := [name for name, value in of_code_blocks.items() if value]:
        raise InputError(f"{option(stray[0])} is for code blocks, and not for a transport block")
