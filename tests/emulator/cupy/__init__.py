"""A stand-in for CuPy that runs the CUDA back end on the CPU, to find mistakes without a GPU.

Put ``tests/emulator`` on ``PYTHONPATH``. Arrays wrap NumPy's and, like CuPy's, refuse to mix with
them; streams are synchronous; kernels are compiled by g++ against ``emulated_cuda.h``. It says
nothing of speed, occupancy or races between blocks.
"""

import types

import numpy as np

from cupy import cuda
from cupy._arrays import asarray, asnumpy, empty, forward, from_dlpack, ndarray
from cupy._kernels import RawModule

__all__ = ["RawModule", "asarray", "asnumpy", "cuda", "empty", "from_dlpack", "ndarray"]
__version__ = "emulated"


def get_default_memory_pool():
    return types.SimpleNamespace(used_bytes=lambda: 0, free_all_blocks=lambda: None)


def get_default_pinned_memory_pool():
    return cuda.MemoryPool()


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return forward(getattr(np, name))
