"""The decorators for CPU kernels: GIL released, and cached on disk.

Compiled code here cannot allocate (reference counting is off, as it costs more than a small helper
does): the caller passes scratch arrays in. To make sizes compile-time constants, define the kernel
inside a ``functools.cache`` factory and close over them.
A kernel has no inner functions, comprehensions or ``with``. Avoid ``:=`` in a loop: Numba fails to
type it.
"""

import contextlib
import hashlib
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock as _compiling

from warpband._runtime.cpu.cache import KernelCache
from warpband._runtime.cpu.compiler import HelperCompiler, KernelCompiler
from warpband._runtime.cpu.host import vector_bits
from warpband._runtime.cpu.interrupts import interrupts_kept
from warpband._runtime.cpu.threads import at_fork
from warpband._runtime.garbage import seldom_collecting

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# A fork waits for another thread's compilation, whose lock the child could never take.
at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def kernel(function: F) -> F:
    """Compile an entry point that Python calls."""
    dispatcher = _dispatcher(function, pipeline_class=KernelCompiler)
    compile_ = dispatcher.compile

    def compile_or_stop(signature: Any) -> Any:
        with _compiling, interrupts_kept(), seldom_collecting():
            return compile_(signature)

    dispatcher.compile = compile_or_stop
    with contextlib.suppress(RuntimeError):  # No writable cache directory: compile in each run.
        dispatcher._cache = KernelCache(function, _closed_over(function))
    return cast(F, dispatcher)


def entry_point(function: F, *arguments: Any) -> F:
    """A kernel as compiled for these arguments. It is quicker to call, as it checks no types."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


def helper(function: F) -> F:
    """Compile a function that only kernels call, and that is too large to copy into each."""
    return cast(F, _for_kernels_only(function))


def inline(function: F) -> F:
    """Compile a small function that is copied into its callers, vectors staying in registers."""
    return cast(F, _for_kernels_only(function, forceinline=True))


def _for_kernels_only(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = _dispatcher(
        function, no_cpython_wrapper=True, pipeline_class=HelperCompiler, **options
    )
    template = dispatcher.get_call_template
    # Numba would compile it again for each constant that a caller passes.
    dispatcher.get_call_template = lambda args, kws: template(
        tuple(map(numba.types.unliteral, args)), kws
    )
    return dispatcher


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**_OPTIONS, **options)(_named_by_variant(function))


def _named_by_variant(function: F) -> F:
    """Give each specialisation its own name, and with it its own symbol and cache file."""
    cells = [_describe(cell.cell_contents) for cell in function.__closure__ or ()]
    variant = repr((cells, vector_bits(), bool(config.BOUNDSCHECK)))
    function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:16]
    return function


def _describe(value: object) -> object:
    """A description of a closure's value that is the same in every process."""
    value = getattr(value, "py_func", value)
    if isinstance(value, types.FunctionType):
        return value.__qualname__, [_describe(c.cell_contents) for c in value.__closure__ or ()]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    return repr(value)


def _closed_over(value: object) -> Iterator[types.FunctionType]:
    """The functions in a closure's value, at any depth."""
    value = getattr(value, "py_func", value)
    if isinstance(value, types.FunctionType):
        yield value
        value = tuple(cell.cell_contents for cell in value.__closure__ or ())
    if isinstance(value, tuple):
        for item in value:
            yield from _closed_over(item)
