"""The back ends by name. Each is imported only when it is chosen."""

from warpband._runtime.backend import Placement
from warpband.turbo._decoding._plan import Engine


def engine_for(placement: Placement) -> Engine:
    if placement.backend == "cuda":
        from warpband.turbo._decoding._cuda import CudaEngine

        return CudaEngine(placement.gpu())
    if placement.backend == "cpu":
        from warpband.turbo._decoding._cpu import CpuEngine

        return CpuEngine(placement.threads)
    from warpband.turbo._decoding._reference import ReferenceEngine

    return ReferenceEngine()
