"""Encoding and decoding files of plain code blocks."""

from pathlib import Path
from typing import Any

import numpy as np

from warpband import turbo
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband.cli._bits import files, results
from warpband.turbo._interleaver import checked_size

_TAIL = 4


def encode(
    path: Path,
    bits: HostArray,
    size: int | None,
    layout: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    blocks = files.blocks(path, bits, size, "--block-size")
    checked_size(f"--block-size (or the length of a block in {path})", blocks.shape[1])
    parts = results.in_batches(lambda run: turbo.encode(blocks[run]), blocks, "Encoding")
    coded, layout = np.concatenate(parts), layout or "streams"
    if layout == "serial":
        coded = coded.swapaxes(1, 2).reshape(len(coded), -1)
    files.Output(output).write(coded)
    facts = {"block_size": blocks.shape[1], "layout": layout}
    results.show(f"Code blocks in the layout '{layout}'", facts, coded, output, as_json)


def streams(path: Path, llr: HostArray, size: int | None, layout: str | None) -> HostArray:
    """``[blocks, 3, K + 4]``. An array's shape shows its layout, but flat values do not."""
    sizes = turbo.BLOCK_SIZES if size is None else [checked_size("--block-size", size)]
    *_, rows, columns = 1, *llr.shape
    if rows % 3 == 0 and columns - _TAIL in sizes and layout != "serial":
        return llr.reshape(-1, 3, columns)
    if columns == 3 and (size or rows - _TAIL in sizes):
        llr, size, layout = llr.ravel(), size or rows - _TAIL, "serial"
    if size is None and (columns % 3 or columns // 3 - _TAIL not in sizes):
        raise InputError(
            f"{path} has {' by '.join(map(str, llr.shape))} values, which is not one code block's "
            "3 by K+4; give --block-size, or for a transport block --payload-bits"
        )
    flat = files.blocks(path, llr, size and 3 * (size + _TAIL), "--block-size")
    if layout is None:
        raise InputError(
            f"{path} does not show the order of its values; give --layout streams (all of d0, d1, "
            "then d2, as `turbo encode` writes) or serial (one of each in turn, as srsRAN does)"
        )
    if layout == "serial":
        return flat.reshape(len(flat), -1, 3).swapaxes(1, 2)
    return flat.reshape(len(flat), 3, -1)


def decode(llr: HostArray, settings: dict[str, Any], output: files.Output, as_json: bool) -> None:
    decoder = turbo.Decoder(block_size=llr.shape[2] - _TAIL, **settings)
    parts = results.in_batches(lambda run: decoder.decode(llr[run], output.soft), llr, "Decoding")

    def joined(field: str) -> HostArray:
        return np.concatenate([getattr(part, field) for part in parts])

    output.write(joined("llr" if output.soft else "bits"))
    shown = ["crc_ok", "iterations"] if settings["stop"] else ["iterations"]
    columns = {field: joined(field).tolist() for field in shown}
    facts = {"backend": decoder.backend, "block_size": decoder.block_size}
    results.show("Code blocks", facts, joined("bits"), output.path, as_json, **columns)
