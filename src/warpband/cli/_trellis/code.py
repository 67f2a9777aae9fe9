"""The options that describe a convolutional code."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warpband._runtime.errors import InputError

if TYPE_CHECKING:
    from warpband.trellis import ConvolutionalCode

Preset = Annotated[
    str | None, typer.Option("--code", help="A standard's code: lte, ccsds, ieee802.11 or wcdma.")
]
Rate = Annotated[str | None, typer.Option(help="Of that code, such as 3/4. Default: its usual.")]
Generators = Annotated[
    str | None,
    typer.Option(
        help="Or your own, in octal, such as 133,171. The top bit takes the current input, as in "
        "TS 36.212 and MATLAB."
    ),
]
ConstraintLength = Annotated[
    int | None, typer.Option(help="Default: the bits of the longest polynomial.")
]
Termination = Annotated[
    str | None, typer.Option(help="zero, tail-biting or none. Default: the standard's, else zero.")
]
Feedback = Annotated[str | None, typer.Option(help="In octal. It makes the code recursive.")]
Puncturing = Annotated[
    str | None, typer.Option(help="For each generator, 1 where a bit is sent, such as 110,101.")
]


def build(
    preset: str | None,
    rate: str | None,
    generators: str | None,
    constraint_length: int | None,
    termination: Any,
    feedback: str | None,
    puncturing: str | None,
) -> "ConvolutionalCode":
    from warpband import trellis

    if preset is not None and (generators, constraint_length, feedback, puncturing) == (None,) * 4:
        return trellis.preset(preset.lower(), rate=rate, termination=termination)
    if generators is None or preset is not None or rate is not None:
        raise InputError(
            "give either --code (lte, ccsds, ieee802.11 or wcdma) with its --rate, or --generators "
            "with its --constraint-length, --feedback and --puncturing"
        )
    octal = r"(0o)?[0-7]{1,9}"
    outputs = [int(word, 8) for word in _words("--generators", generators, octal, "133,171")]
    loop = None if feedback is None else _words("--feedback", feedback, octal, "13", most=1)
    rows = None if puncturing is None else _words("--puncturing", puncturing, "[01]+", "110,101")
    divisor = int(loop[0], 8) if loop else None
    longest = max(*outputs, divisor or 0).bit_length()
    return trellis.ConvolutionalCode(
        generators=outputs,
        constraint_length=longest if constraint_length is None else constraint_length,
        termination=termination or "zero",
        feedback=divisor,
        puncturing=rows and [list(map(int, row)) for row in rows],  # type: ignore[arg-type]
    )


def _words(option: str, text: str, form: str, example: str, most: int = 64) -> list[str]:
    words = text.replace(",", " ").split()
    if not 0 < len(words) <= most or not all(re.fullmatch(form, word) for word in words):
        raise InputError(f"{option} must be like {example}, got {text!r}")
    return words
