"""Opening users' files: damage becomes an `InputError`, and no half file is ever left."""

import contextlib
import csv
import os
import secrets
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from warpband._runtime import checks
from warpband._runtime.errors import InputError

PathLike = str | os.PathLike[str]

_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    csv.Error,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextlib.contextmanager
def reading(path: PathLike, kind: str) -> Iterator[IO[bytes]]:
    """The open file. Whatever goes wrong with it becomes an `InputError` that names it."""
    name = as_path(path)
    try:
        with name.open("rb") as file:
            yield file
    except _DAMAGE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(f"path must be {kind}, but {name} cannot be read: {cause}") from error


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is complete and on the disk."""
    target = as_path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"path must name a file in a folder that exists, got {path}")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise checks.refusal("path", path, "a file name")
    return Path(path)
