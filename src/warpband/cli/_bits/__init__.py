"""The options that the encoders and decoders share. The modules here are imported late."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from warpband.cli._files import Variable

_FILES = "text, .npy, .npz, .mat, .hex, .bin (packed bytes) or .u8 (a byte for each bit)"

BitsFile = Annotated[Path, typer.Argument(help=f"Bits: {_FILES}.")]
CodedOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help=f"For the coded bits: {_FILES}.")
]
DecodedOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help=f"For the decoded bits: {_FILES}.")
]
RawType = Annotated[
    str | None,
    typer.Option(
        "--dtype", help="Type of raw values: f32, i16, i8, u8, ... Default: by the suffix."
    ),
]
Soft = Annotated[
    bool, typer.Option("--soft", help="Write a-posteriori LLRs to -o, and not the bits.")
]


@dataclass(frozen=True)
class LlrInput:
    """How a decoder reads its files."""

    llr_scale: Annotated[
        float, typer.Option(help="The LLR that one unit of the input is worth. Log-MAP needs it.")
    ] = 1.0
    negate: Annotated[
        bool, typer.Option("--negate", help="A positive LLR means bit 1, as in srsRAN and Sionna.")
    ] = False
    hard: Annotated[bool, typer.Option("--hard", help="The input is bits, and not LLRs.")] = False
    dtype: RawType = None
    variable: Variable = None
