"""Expression graphs and their machine code, against NumPy."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cardioviz as cv
from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.assembly import Buffer, emit_module
from cardioviz.cells.compiler.graph import apply
from cardioviz.cells.compiler.native import compile_function
from cardioviz.cells.compiler.tables import tabulate_voltage_terms
from cardioviz.core.cache import get_cached_bytes
from cardioviz.simulation.ionic.compilation import compile_cell

X = graph.make_input("x")
CASES = [
    (apply("exp", X), np.exp),
    (X / (1 - apply("exp", -X / 10)), lambda x: x / -np.expm1(-x / 10)),
    (apply("log", X * X), lambda x: np.log(x * x)),
    (apply("fabs", X) ** 1.9, lambda x: abs(x) ** 1.9),
    (apply("fabs", X) ** -2.5 + X**7, lambda x: abs(x) ** -2.5 + x**7),
    (1 - graph.ONE / (1 + apply("exp", X)), lambda x: np.exp(x) / (1 + np.exp(x))),
    (apply("select", apply("lt", X, 1), apply("cos", X / 99), X), lambda x: np.where(x < 1, np.cos(x / 99), x)),
]
NODES = [node for node, _ in CASES]


def call_function(address, *arrays):
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)(*(array.ctypes.data for array in arrays))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@given(st.lists(st.floats(1e-5, 70) | st.floats(-70, -1e-5), min_size=8, max_size=8))
def test_machine_code_matches_numpy(dtype, tolerance, values):
    inputs, outputs = np.array(values, dtype), np.zeros((len(CASES), 8), dtype)
    call_function(compile_function([Buffer(dtype, [X]), Buffer(dtype, outputs=NODES)], dtype, 8), inputs, outputs)
    expected = [function(inputs.astype(float)) for _, function in CASES]
    np.testing.assert_allclose(outputs, expected, rtol=tolerance, atol=1e-37)


@given(st.floats(1.5, 20) | st.floats(-20, -0.5))
def test_derivatives_match_finite_differences(x):
    expected = [(function(x + 1e-5) - function(x - 1e-5)) / 2e-5 for _, function in CASES]
    np.testing.assert_allclose(graph.evaluate(graph.differentiate(NODES, X), {X: x}), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("width", [8, 16])
def test_a_lookup_table_gives_each_lane_its_own_row(width):
    factor = graph.make_input("factor")
    roots, table = tabulate_voltage_terms([factor * apply("exp", X / scale) for scale in range(30, 36)], X, "float32")
    inputs, outputs = np.float32([np.linspace(-90, 50, width), np.full(width, 3)]), np.zeros((6, width), np.float32)
    buffers = [Buffer("float32", [X, factor]), Buffer("float32", outputs=roots)]
    buffers.append(Buffer("float32", table.columns, table_row=table.row))
    call_function(compile_function(buffers, "float32", width), inputs, outputs, table.values)
    assert len(table.columns) == 6
    np.testing.assert_allclose(outputs, 3 * np.exp(inputs[0] / np.arange(30, 36)[:, None]), rtol=1e-3)


def test_a_cell_compiles_to_neon_vectors_without_calls():
    compiled = compile_cell(cv.load_cell_model("beeler-reuter"), ("voltage",), "float32", 16)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple("aarch64-apple-darwin").create_target_machine("apple-m1")
    except RuntimeError:
        pytest.skip("this llvmlite has no AArch64 back end")
    assembly = machine.emit_assembly(llvm.parse_assembly(emit_module(compiled.step_buffers, "float32", 16)))
    assert "fmla.4s" in assembly
    assert "\tbl\t" not in assembly


def test_a_corrupt_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("CARDIOVIZ_CACHE", str(tmp_path))
    assert [get_cached_bytes("key", lambda value=value: value) for value in (b"first", b"second")] == [b"first"] * 2
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert get_cached_bytes("key", lambda: b"third") == b"third"
    monkeypatch.setenv("CARDIOVIZ_CACHE", str(entry / "directory"))
    assert get_cached_bytes("key", lambda: b"fourth") == b"fourth"
