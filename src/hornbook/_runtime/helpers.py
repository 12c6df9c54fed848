"""Compiles helpers only as far as the form in which kernels take them in.

Numba would also optimise each helper alone, and turn it into machine code that nothing ever
runs. That is a fifth of the time of a first fit, and each kernel optimises its helpers anyway.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class HelperCompiler(Compiler):
    """Numba's usual passes, into a library that is only ever linked into others."""

    def define_pipelines(self) -> Any:
        """Choose the library, now that the function's name is known."""
        state = self.state
        state.library = _LinkedOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _LinkedOnly(JITCodeLibrary):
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
