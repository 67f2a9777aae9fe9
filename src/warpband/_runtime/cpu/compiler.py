"""Numba's pipeline, less the work that kernels do not need.

Numba optimises every function and generates its machine code, and then does both again inside each
caller. Here only an entry point gets that far, with all that it calls.

This takes private Numba names, which is why pyproject.toml bounds its version.
"""

import copy
import functools
from typing import Any

from numba.core import analysis, codegen, compiler, ir_utils, ssa, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from warpband._runtime.compiling import compiling
from warpband._runtime.cpu.inference import remembering
from warpband._runtime.cpu.lowering import HelperLower, Lower, helper_call


@register_pass(mutates_CFG=True, analysis_only=False)
class _Analysis(FunctionPass):  # type: ignore[misc]
    """From bytecode to typed statements, without Numba's passes for closures, comprehensions,
    ``with`` and array expressions, or the variables' lifetimes, which reference counts need."""

    _name = "warpband_analysis"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        untyped_passes.TranslateByteCode().run_pass(state)
        untyped_passes.FixupArgs().run_pass(state)
        analysis.rewrite_semantic_constants(state.func_ir, state.args)
        analysis.dead_branch_prune(state.func_ir, state.args)
        untyped_passes.GenericRewrites().run_pass(state)
        state.func_ir = _with_definitions(ssa.reconstruct_ssa(state.func_ir))
        typed_passes.NopythonTypeInference().run_pass(state)
        stripped = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        state.func_ir = _with_definitions(stripped)
        return True


def _with_definitions(function: Any) -> Any:
    function._definitions = ir_utils.build_definitions(function.blocks)
    return function


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        """Link each helper once. Numba copies it into every function on the way to it."""
        for library in self._linking_libraries:  # The list grows meanwhile.
            for callee in getattr(library, "callees", ()):
                if callee not in self._linking_libraries:
                    self._linking_libraries.append(callee)
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _LinkedOnly(_Library):
    """LLVM code that is only ever linked into its callers."""

    def finalize(self) -> None:
        self.callees = self._linking_libraries
        self._finalize_dynamic_globals()
        self._finalized = True


@functools.cache
def _linking_only(generator: Any) -> tuple[Any, dict[Any, Any]]:
    """A code generator for Numba's own subroutines, such as complex division, and their cache."""
    own = copy.copy(generator)
    own._library_class = _LinkedOnly
    return own, {}


@register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "warpband_kernel_lowering"
    lowering_class = Lower


@register_pass(mutates_CFG=True, analysis_only=False)
class _HelperLowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "warpband_helper_lowering"
    lowering_class = HelperLower


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    library: type
    lowering: Any

    def define_pipelines(self) -> list[Any]:
        state = self.state
        target = state.targetctx
        state.library = self.library(target.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = remembering(state.typingctx)
        generator, subroutines = _linking_only(target.codegen())
        state.targetctx = target.subtarget(_internal_codegen=generator)
        state.targetctx.cached_internal_func = subroutines
        state.targetctx.typing_context = state.typingctx
        pipeline = PassManager("warpband")
        for each in (_Analysis, self.lowering, typed_passes.NoPythonBackend):
            pipeline.add_pass(each, each.name())
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    library, lowering = _Library, _KernelLowering

    def compile_extra(self, function: Any) -> Any:
        with compiling("CPU"):
            return super().compile_extra(function)


class HelperCompiler(_Compiler):
    library, lowering = _LinkedOnly, _HelperLowering

    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        target = self.state.targetctx

        def register(key: object, fndesc: Any, libraries: Any) -> None:
            target._defns[key].append(helper_call(fndesc, *libraries), fndesc.argtypes)

        target.get_executable, target.insert_user_function = _no_executable, register
        return pipelines


def _no_executable(library: Any, description: Any, environment: Any) -> object:
    """Callers find a helper's code by this: it must be a built-in method that equals no other."""
    library.finalize()
    return object().__dir__
