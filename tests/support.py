"""What the tests need from outside the repository: a GPU, programs, recordings and vectors."""

import csv
import functools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from warpband._runtime.backend import BACKENDS
from warpband._runtime.cuda.probe import probe

_NAMED = os.environ.get("WARPBAND_TEST_DATA")
_FOLDER = Path(_NAMED) if _NAMED else Path(__file__).resolve().parents[2] / "shared" / "data"


def available():
    """The back ends that work on this machine, fastest first."""
    return [name for name in BACKENDS if name != "cuda" or probe(None).usable]


def data_path(name):
    """A file of the test data. Its absence is a failure if WARPBAND_TEST_DATA is set."""
    path = _FOLDER / name
    if not path.exists():
        (pytest.fail if _NAMED else pytest.skip)(f"{name} is not in WARPBAND_TEST_DATA")
    return path


def program(name):
    """A program's path. Its absence is a failure in a full run with WARPBAND_TEST_DATA set."""
    path = shutil.which(name)
    if path is None:
        full = _NAMED and "WARPBAND_TEST_BACKENDS" not in os.environ
        (pytest.fail if full else pytest.skip)(f"{name} is not installed")
    return path


@functools.cache
def arrays(name):
    with np.load(data_path(name)) as file:
        return dict(file)


def records(name):
    return json.loads(data_path(name).read_text())


def table(name):
    with data_path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def cases(name):
    """The cases of a vector file as dictionaries: scalars by index, arrays named ``field_007``."""
    file = arrays(name)
    found = {}
    for key, value in file.items():
        field, _, index = key.rpartition("_")
        if len(index) == 3 and index.isdigit():
            found.setdefault(int(index), {})[field] = value
    scalars = {key: value for key, value in file.items() if not key[-3:].isdigit()}
    return [
        found[i] | {key: value[i].tolist() for key, value in scalars.items() if value.ndim}
        for i in sorted(found)
    ]
