"""Print the package extra that suits this machine's NVIDIA driver, or nothing without one."""

from warpband._runtime.cuda.probe import matching_extra

print(matching_extra() or "")
