"""Whether CUDA works here; if not, why, and what would mend it."""

import ctypes
import functools
import importlib.util
import sys
from dataclasses import dataclass

from warpband._runtime.cpu.threads import at_fork
from warpband._runtime.cuda import cp

MIN_COMPUTE_CAPABILITY = 75
MIN_DRIVER = 12_000  # As cuDriverGetVersion counts: CUDA 12.0, which is driver 525.

_USE_CPU = "use backend='cpu'."
_TRIAL = '#include <cuda_fp16.h>\nextern "C" __global__ void trial() {}'


@dataclass(frozen=True)
class Status:
    """A usable GPU's description, or else a ``reason`` and a ``remedy``."""

    name: str | None = None
    compute_capability: str | None = None
    memory_bytes: int | None = None
    reason: str | None = None
    remedy: str | None = None

    @property
    def usable(self) -> bool:
        return self.reason is None


FORKED = Status(
    reason="this process was forked after CUDA had started",
    remedy=f"Start workers with multiprocessing's 'spawn' method, or {_USE_CPU}",
)


class Process:
    """CUDA does not survive a fork: the child can neither use it nor start it again."""

    has_started_cuda = False
    has_lost_cuda = False


def _after_fork() -> None:
    Process.has_lost_cuda = Process.has_started_cuda
    probe.cache_clear()


at_fork(after_in_child=_after_fork)


def driver_version() -> int:
    """The newest CUDA that the NVIDIA driver runs, as 12040 for 12.4; 0 without a driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    return 0 if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value


def matching_extra() -> str | None:
    """The package extra that suits this machine's driver, if any does."""
    version = driver_version()
    return "cuda13" if version >= 13_000 else "cuda12" if version >= MIN_DRIVER else None


@functools.cache
def probe(device: int | None) -> Status:
    """Try the GPU (None: the current one) as far as compiling and running a kernel."""
    if Process.has_lost_cuda:
        return FORKED
    try:
        return _try_gpu(device)
    except Exception as error:  # CuPy, its loader and the driver each fail in their own way.
        return _diagnose(error)


def _try_gpu(device: int | None) -> Status:
    count = cp.cuda.runtime.getDeviceCount()
    Process.has_started_cuda = True
    if device is not None and device >= count:
        return Status(
            reason=f"there is no GPU number {device}",
            remedy=f"Choose a device from 0 to {count - 1}.",
        )
    with cp.cuda.Device(device) as gpu:
        facts = cp.cuda.runtime.getDeviceProperties(gpu.id)
        name, capability = facts["name"].decode(), f"{facts['major']}.{facts['minor']}"
        if 10 * facts["major"] + facts["minor"] < MIN_COMPUTE_CAPABILITY:
            return Status(
                reason=f"{name} has compute capability {capability}, below the minimum of 7.5",
                remedy=f"Use a Turing or newer GPU, or {_USE_CPU}",
            )
        cp.RawModule(code=_TRIAL).get_function("trial")((1,), (1,), ())
        cp.cuda.get_current_stream().synchronize()
    return Status(name, capability, facts["totalGlobalMem"])


def _diagnose(error: Exception) -> Status:
    version, extra = driver_version(), matching_extra()
    if version == 0:
        return Status(
            reason="no NVIDIA driver was found",
            remedy="With an NVIDIA GPU, install driver 525 or newer and warpband's cuda12 or "
            f"cuda13 extra; otherwise {_USE_CPU}",
        )
    if extra is None:
        return Status(
            reason=f"the NVIDIA driver runs only CUDA {version // 1000}.{version % 1000 // 10}",
            remedy=f"Update it to 525 or newer, or {_USE_CPU}",
        )
    install = f"pip install '.[{extra}]' in warpband's folder"
    if importlib.util.find_spec("cupy") is None:
        return Status(reason="CuPy is not installed", remedy=f"Run {install}.")
    if "InitializationError" in str(error):  # Another library had started it in the parent.
        return FORKED
    if "NoDevice" in str(error):
        return Status(
            reason="the NVIDIA driver shows no GPU",
            remedy="Check nvidia-smi and CUDA_VISIBLE_DEVICES; give a container --gpus all.",
        )
    if "out of memory" in str(error).lower():
        return Status(
            reason="the GPU's memory is full",
            remedy=f"Stop a program that nvidia-smi lists, or {_USE_CPU}",
        )
    detail = " ".join(str(error).split())[:200]
    return Status(
        reason=f"CuPy failed ({type(error).__name__}: {detail})",
        remedy=f"Uninstall every cupy package, then run {install}.",
    )
