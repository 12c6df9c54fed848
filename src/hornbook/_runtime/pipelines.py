"""Numba's compiler, less the work that does nothing for our kernels.

A kernel's own code is optimised exactly as usual. What is left out took over a third of the
time of a first fit.
"""

import operator
from typing import Any, ClassVar

from llvmlite import binding, ir
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir import Global
from numba.core.ir_utils import get_definition, guard
from numba.extending import intrinsic

# Kernels hold plain loops: no `with`, closures or array expressions.
_IDLE_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.AnnotateTypes,
}


def _choice(comparison: Any) -> Any:
    @intrinsic
    def choose(typing: Any, one: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            from numba.cpython.builtins import do_minmax

            return do_minmax(context, builder, signature.args, values, comparison)

        return typing.unify_types(one, other)(one, other), emit

    return choose


_CHOICES = {"min": _choice(operator.lt), "max": _choice(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _EmitChoices(FunctionPass):
    """Emits `min` and `max` of two in place. Numba compiles a function for each pair of types."""

    _name = "hornbook_emit_choices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                callee = guard(get_definition, state.func_ir, call.func)
                if (
                    isinstance(callee, Global)
                    and callee.value in (min, max)
                    and len(call.args) == 2
                ):
                    callee.value = _CHOICES[callee.value.__name__]
                    callee.name = "choose"
        return True


class _Library(JITCodeLibrary):
    """Leaves the wrapper that unpacks Python's arguments as it is: it runs once a call."""

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions if module.name == "wrapper" else ():
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _LinkedOnly(_Library):
    """Is neither optimised as a whole nor turned into machine code, which nothing would run."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        # Numba still stores a pointer in one variable of each function.
        variables = self._final_module.global_variables
        kept = (str(each) for each in variables if each.linkage == binding.Linkage.common)
        self._final_module = binding.parse_assembly("\n".join(kept))
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    """For a function that Python calls."""

    library_class: ClassVar[type[_Library]] = _Library

    def define_pipelines(self) -> Any:
        """Choose the library and the passes, now that the function is known."""
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        # This one marks where references are dropped, which matters only if they are counted.
        idle = _IDLE_PASSES if state.flags.nrt else {*_IDLE_PASSES, typed_passes.IRLegalization}
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in idle]
        pipeline.add_pass_after(_EmitChoices, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(KernelCompiler):
    """For a function that is only ever linked into kernels, each of which optimises it."""

    library_class = _LinkedOnly
