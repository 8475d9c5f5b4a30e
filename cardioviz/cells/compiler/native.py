"""Compilation of assembly for this processor, cached on disk. Importing this module imports llvmlite."""

import functools
import os
import threading
from collections.abc import Sequence

import llvmlite.binding as llvm

from cardioviz.cells.compiler.assembly import Buffer, emit_module
from cardioviz.core.cache import get_cached_bytes

_llvm_lock = threading.Lock()


def compile_function(buffers: Sequence[Buffer], dtype: str, width: int) -> int:
    """Return the address of a C function that takes a pointer for each of `buffers`, and computes in `dtype`."""
    return _load_function(emit_module(buffers, dtype, width))[0]


@functools.cache
def _load_function(source: str) -> tuple[int, object]:
    """The engine owns the code, so it is cached with the address. numba's variables restrict the instruction set."""
    with _llvm_lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
        features = os.environ.get("NUMBA_CPU_FEATURES")
        if features is None:
            features = "" if "NUMBA_CPU_NAME" in os.environ else llvm.get_host_cpu_features().flatten()
        triple, context = llvm.get_process_triple(), llvm.create_context()
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=2, jit=True)
        key = "\n".join([triple, processor, features, str(llvm.llvm_version_info), source])
        code = get_cached_bytes(key, lambda: machine.emit_object(llvm.parse_assembly(source, context)))
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine.get_function_address("evaluate"), engine
