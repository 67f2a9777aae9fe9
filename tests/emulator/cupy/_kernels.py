"""CUDA sources compiled by g++ and run on fibres."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
import threading
import types
from pathlib import Path

import numpy as np

from cupy import cuda
from cupy._arrays import ndarray

_HEADER = Path(__file__).with_name("emulated_cuda.h").read_text()
_CACHE = Path(tempfile.gettempdir()) / f"warpband-emulator-{os.getuid()}"
_FLAGS = "-std=c++17 -O1 -march=native -shared -fPIC -fno-gnu-unique -fno-strict-aliasing -w -xc++"
_CHECKS = "-fsanitize=alignment,bounds -fno-sanitize-recover=all"
_ONE_AT_A_TIME = threading.Lock()


class RawModule:
    def __init__(self, code, options=()):
        code = re.sub(r"#include <cuda_\w+\.h>", "", code)
        # Only the kernel that is asked for is then compiled.
        code = code.replace('extern "C" __global__', "static")
        self._code = re.sub(
            r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+) (\w+)\[\];",
            r"\1*& \2 = (\1*&)emulator::dynamic_shared;",
            code,
        )

    def get_function(self, name):
        source = (
            f'{_HEADER}\n{self._code}\nextern "C" int launch(const unsigned* shape, void** args)'
            f"{{ return emulator::launch({name}, shape, args); }}\n"
        )
        library = _CACHE / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not library.exists():
            _CACHE.mkdir(exist_ok=True)
            partial = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
            command = ["g++", *_FLAGS.split(), *_CHECKS.split(), "-", "-o", partial]
            subprocess.run(command, input=source, text=True, check=True)
            partial.replace(library)
        return _Function(name, ctypes.CDLL(library))


class _Function:
    shared_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 * 1024
    kernel = types.SimpleNamespace(ptr=0)

    def __init__(self, name, library):
        self._name, self._library = name, library

    def __call__(self, grid, block, args, shared_mem=0):
        grid = (*grid, 1, 1)[:3]
        assert min(grid) > 0, grid
        assert max(grid[1:]) < 65536, grid
        assert 0 < block[0] <= 1024, block
        assert shared_mem <= self.max_dynamic_shared_size_bytes, shared_mem
        values = [_argument(arg) for arg in args]
        sizes = [value.nbytes for value in values]
        shape = np.array([*grid, block[0], shared_mem, len(values), *sizes], np.uint32)

        def run():
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            with _ONE_AT_A_TIME:
                if self._library.launch(shape.ctypes, pointers.ctypes):
                    raise TypeError(f"{self._name} does not take arguments of {sizes} bytes")

        cuda.get_current_stream().enqueue(run)


def _argument(value):
    if isinstance(value, ndarray):
        return np.array(value.data.ptr, np.uint64)
    assert np.size(value) == 1, "a host array was passed to a kernel"
    return np.array(value)
