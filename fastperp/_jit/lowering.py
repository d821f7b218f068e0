"""numba's compiler pipeline, without its unused passes, and with two changes to lowering.

Every function keeps a frame pointer. Without one LLVM cannot align the stack, so a spilled vector
may cross a cache line or a page, and a loop can take three times as long on one thread as on
another.

Helpers stay as unoptimized LLVM IR, which is only linked into kernels. numba would otherwise
optimize and translate each helper alone, and again inside every caller.
"""

from __future__ import annotations

from llvmlite import binding, ir
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes, untyped_passes


class _FramePointerLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        set.add(self.function.attributes, '"frame-pointer"="all"')  # unknown to llvmlite


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """The LLVM IR of one helper."""

    _shared_module: binding.ModuleRef | None

    def _optimize_functions(self, module: ir.Module) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> binding.ModuleRef:
        """Return this helper's module, linked once with each of its transitive callees."""
        if self._shared_module is None:
            module = self._final_module.clone()
            pending = list(self._linking_libraries)
            linked = {self}
            while pending:
                library = pending.pop()
                if library in linked:
                    continue
                linked.add(library)
                if isinstance(library, _LinkOnlyLibrary):
                    module.link_in(library._final_module, preserve=True)
                    pending += library._linking_libraries
                else:
                    module.link_in(library._get_module_for_linking(), preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage.name == "external":
                    function.linkage = "linkonce_odr"
            self._shared_module = module
        return self._shared_module


class _KernelLibrary(codegen.JITCodeLibrary):
    """The machine code of one kernel.

    A helper's symbol contains a counter of the process that compiled it. Cached kernels come from
    different processes, so one could bind to a different helper of the same name. The JIT linker
    resolves even internal symbols by name, so each kernel's helpers also get its name as a prefix.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
                function.name = f"{self.name}.{function.name}"
        # numba optimizes twice, first to remove reference counting, which kernels do not have.
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "fastperp_lowering"

    @property
    def lowering_class(self) -> type[lowering.Lower]:
        return _FramePointerLower

    def run_pass(self, state: compiler.StateDict) -> bool:
        flags = state.flags
        is_helper = flags.no_cpython_wrapper
        if not is_helper:
            state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
            return super().run_pass(state)
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags = flags.copy()
        state.flags.no_compile = True
        super().run_pass(state)
        state.flags = flags
        state.library.finalize()
        entry_point = object().__dir__  # the dispatcher requires a unique builtin as the key
        state.targetctx.insert_user_function(entry_point, state.cr.fndesc, [state.library])
        state.cr = state.cr._replace(cfunc=entry_point)
        return True


# They serve language features that kernels do not use, and each traverses the whole function.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]
