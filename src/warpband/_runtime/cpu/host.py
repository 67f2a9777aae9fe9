"""What the host processor offers."""

import contextlib
import functools
import math
import os
import platform
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.integers import round_up

_CACHE_LINE = 64
PAGE = 4096
"""A core prefetches anywhere in a page that it uses, even what another core is writing."""


@functools.cache
def features() -> frozenset[str]:
    """The instruction-set extensions that Numba compiles for, by their LLVM names."""
    from numba.core import codegen, config

    listed = config.CPU_FEATURES
    listed = codegen.get_host_cpu_features() if listed is None else listed
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


@functools.cache
def vector_bits() -> int:
    """The width of the CPU kernels' vectors: the host's, unless ``WARPBAND_VECTOR_BITS`` is set.

    Any width runs on any host, since LLVM splits vectors that are too wide.
    """
    if text := os.environ.get("WARPBAND_VECTOR_BITS", "").strip():
        return int(checks.choice("WARPBAND_VECTOR_BITS", text, ("128", "256", "512")))
    return 512 if "avx512bw" in features() else 256 if "avx2" in features() else 128


def lanes(dtype: DTypeLike) -> int:
    """How many values of ``dtype`` one vector holds."""
    return vector_bits() // (8 * np.dtype(dtype).itemsize)


def converts_halves() -> bool:
    """Whether kernels can convert float16; unless the target is known to, NumPy has to."""
    return "f16c" in features() or _is_arm()


def _is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


def instruction_set() -> str:
    """The usual name of the host's best vector extension."""
    known = {"avx512bw": "AVX-512", "avx2": "AVX2", "sse2": "SSE"}
    otherwise = "NEON" if _is_arm() else "generic"
    return next((known[key] for key in known if key in features()), otherwise)


def processor_name() -> str:
    """The processor's model name."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def aligned_zeros(
    shape: int | tuple[int, ...], dtype: DTypeLike, unit: int = _CACHE_LINE
) -> HostArray:
    """Zeros in cache lines, or other units, of their own: no whole-vector access straddles two."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(round_up(size, unit) + unit, np.uint8)
    start = -raw.ctypes.data % unit
    return raw[start : start + size].view(dtype).reshape(shape)
