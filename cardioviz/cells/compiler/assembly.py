"""An expression graph as portable LLVM vector assembly, which LLVM maps to AVX-512, AVX2 or NEON."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cardioviz.cells.compiler.graph import CONDITIONS, Node, sort_nodes
from cardioviz.cells.compiler.tables import COLUMN_MULTIPLE

FLAGS = "contract nsz"  # no reassociation, which would undo the compensated sums


class Buffer(NamedTuple):
    """A pointer argument: a vector in each row. `inputs` and `outputs` give the nodes of the rows, or None.

    With a `table_row`, it is a table instead, of which each lane reads that row, and `inputs` are the columns.
    """

    dtype: str
    inputs: Sequence[Node | None] = ()
    outputs: Sequence[Node | None] = ()
    table_row: Node | None = None


class NumberFormat(NamedTuple):
    name: str
    bits: int
    mantissa_bits: int
    exp_limit: float
    exp_degree: int
    log_terms: int


FORMATS = {
    "float32": NumberFormat("float", 32, 23, 80, 6, 4),
    "float64": NumberFormat("double", 64, 52, 700, 12, 10),
}


def emit_module(buffers: Sequence[Buffer], dtype: str, width: int) -> str:
    emitter = _Emitter(FORMATS[dtype], width)
    sources = {node: (index, row) for index, own in enumerate(buffers) for row, node in enumerate(own.inputs) if node}
    stores = [(index, row, node) for index, own in enumerate(buffers) for row, node in enumerate(own.outputs) if node]
    for node in sort_nodes([*(own.table_row for own in buffers if own.table_row), *(node for *_, node in stores)]):
        if node.operation != "input":
            emitter.values[node] = emitter.emit_node(node)
        elif node not in emitter.values:
            index, row = sources[node]
            if buffers[index].table_row:
                emitter.load_columns(index, buffers[index], row - row % COLUMN_MULTIPLE)
            else:
                emitter.values[node] = emitter.load(index, row, FORMATS[buffers[index].dtype])
    for index, row, node in stores:
        emitter.store(index, row, FORMATS[buffers[index].dtype], emitter.get_number(node))
    arguments = ", ".join(f"ptr %buffer{index}" for index in range(len(buffers)))
    body = "\n".join([*emitter.lines, "ret void"])
    return "\n".join([*sorted(emitter.declarations), f"define void @evaluate({arguments}) nounwind {{\n{body}\n}}"])


class _Emitter:
    """Writes LLVM assembly as text, which is ten times faster than `llvmlite.ir`."""

    def __init__(self, number: NumberFormat, width: int) -> None:
        self.number, self.width = number, width
        self.real, self.integer, self.boolean = (
            f"<{width} x {name}>" for name in (number.name, f"i{number.bits}", "i1")
        )
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.values: dict[Node, str] = {}
        self._row_addresses: list[str] = []

    def emit(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def load(self, buffer: int, row: int, stored: NumberFormat) -> str:
        vector, address = self._locate(buffer, row, stored)
        return self._convert(self.emit(f"load {vector}, ptr {address}, align 4"), stored, self.number)

    def load_columns(self, buffer: int, table: Buffer, first: int) -> None:
        """Load four columns as a short vector for each lane, and transpose them. That is faster than four gathers."""
        name, width, quad = self.number.name, self.width, f"<4 x {self.number.name}>"
        if not self._row_addresses:
            assert table.table_row
            rows = self.emit(f"fptosi {self.real} {self.values[table.table_row]} to <{width} x i32>")
            offsets = self.emit(f"mul <{width} x i32> {rows}, splat (i32 {-(-len(table.inputs) // 4) * 4})")
            for lane in range(width):
                offset = self.emit(
                    f"zext i32 {self.emit(f'extractelement <{width} x i32> {offsets}, i32 {lane}')} to i64"
                )
                self._row_addresses.append(self.emit(f"getelementptr {name}, ptr %buffer{buffer}, i64 {offset}"))
        addresses = [self.emit(f"getelementptr {name}, ptr {address}, i64 {first}") for address in self._row_addresses]
        quads = [self.emit(f"load {quad}, ptr {address}, align 4") for address in addresses]
        a, b, c, d = (self._concatenate(quads[lane::4]) for lane in range(4))
        low, high = (
            [self._interleave(*pair, (start, start + 4, start + 1, start + 5)) for pair in ((a, b), (c, d))]
            for start in (0, 2)
        )
        columns = [
            self._interleave(x, y, (start, start + 1, start + 4, start + 5)) for x, y in (low, high) for start in (0, 2)
        ]
        self.values |= {node: column for node, column in zip(table.inputs[first:], columns, strict=False) if node}

    def _shuffle(self, left: str, right: str, length: int, indices: Sequence[int]) -> str:
        vector, mask = f"<{length} x {self.number.name}>", ", ".join(f"i32 {index}" for index in indices)
        return self.emit(f"shufflevector {vector} {left}, {vector} {right}, <{len(indices)} x i32> <{mask}>")

    def _concatenate(self, quads: list[str]) -> str:
        if len(quads) == 1:
            return quads[0]
        half = len(quads) // 2
        return self._shuffle(
            self._concatenate(quads[:half]), self._concatenate(quads[half:]), 4 * half, range(8 * half)
        )

    def _interleave(self, left: str, right: str, pattern: tuple[int, ...]) -> str:
        """Apply `pattern`, which numbers four lanes of `left` and then four of `right`, to each group of four."""
        indices = [group + own % 4 + own // 4 * self.width for group in range(0, self.width, 4) for own in pattern]
        return self._shuffle(left, right, self.width, indices)

    def store(self, buffer: int, row: int, stored: NumberFormat, value: str) -> None:
        vector, address = self._locate(buffer, row, stored)
        value = self._convert(value, self.number, stored)
        self.lines.append(f"store {vector} {value}, ptr {address}, align 4")

    def get_number(self, node: Node) -> str:
        value = self.values[node]
        return self.emit(f"uitofp {self.boolean} {value} to {self.real}") if node.operation in CONDITIONS else value

    def get_condition(self, node: Node) -> str:
        return self.values[node] if node.operation in CONDITIONS else self._compare("une", self.values[node], 0)

    def emit_node(self, node: Node) -> str:
        operation, arguments = node.operation, node.arguments
        match operation:
            case "constant":
                return self._format(node.value)
            case "select":
                return self._select(self.get_condition(arguments[0]), *map(self.get_number, arguments[1:]))
            case "and" | "or":
                return self.emit(f"{operation} {self.boolean} {', '.join(map(self.get_condition, arguments))}")
            case "not":
                return self.emit(f"xor {self.boolean} {self.get_condition(arguments[0])}, splat (i1 true)")
        x, *rest = map(self.get_number, arguments)
        match operation:
            case "add" | "sub" | "mul":
                return self._calculate(operation, x, *rest)
            case "reciprocal":
                return self._calculate("div", 1, x)
            case "lt" | "le" | "eq":
                return self._compare(f"o{operation}", x, *rest)
            case "min" | "max":
                return self._bound(operation, x, *rest)
            case "exp" | "expm1":
                return self._exp(x, operation == "expm1")
            case "log":
                return self._log(x)
        name = f"@llvm.{operation}.v{self.width}f{self.number.bits}"
        self.declarations.add(f"declare {self.real} {name}({self.real})")
        return self.emit(f"call {self.real} {name}({self.real} {x})")

    def _locate(self, buffer: int, row: int, stored: NumberFormat) -> tuple[str, str]:
        address = self.emit(f"getelementptr {stored.name}, ptr %buffer{buffer}, i64 {row * self.width}")
        return f"<{self.width} x {stored.name}>", address

    def _convert(self, value: str, source: NumberFormat, target: NumberFormat) -> str:
        if source is target:
            return value
        operation = "fpext" if source.bits < target.bits else "fptrunc"
        return self.emit(f"{operation} <{self.width} x {source.name}> {value} to <{self.width} x {target.name}>")

    def _format(self, operand: str | float) -> str:
        if isinstance(operand, str):
            return operand
        with np.errstate(over="ignore"):
            rounded = float(np.float32(operand)) if self.number.bits == 32 else operand
        return f"splat ({self.number.name} 0x{struct.pack('>d', rounded).hex()})"

    def _calculate(self, operation: str, left: str | float, right: str | float) -> str:
        return self.emit(f"f{operation} {FLAGS} {self.real} {self._format(left)}, {self._format(right)}")

    def _multiply_add(self, left: str | float, right: str | float, term: str | float) -> str:
        return self._calculate("add", self._calculate("mul", left, right), term)

    def _calculate_bits(self, operation: str, left: str, right: str | int) -> str:
        right = right if isinstance(right, str) else f"splat (i{self.number.bits} {right})"
        return self.emit(f"{operation} {self.integer} {left}, {right}")

    def _to_bits(self, value: str) -> str:
        return self.emit(f"bitcast {self.real} {value} to {self.integer}")

    def _from_bits(self, value: str) -> str:
        return self.emit(f"bitcast {self.integer} {value} to {self.real}")

    def _compare(self, predicate: str, left: str | float, right: str | float) -> str:
        return self.emit(f"fcmp {predicate} {self.real} {self._format(left)}, {self._format(right)}")

    def _select(self, condition: str, if_true: str | float, if_false: str | float) -> str:
        choices = ", ".join(f"{self.real} {self._format(value)}" for value in (if_true, if_false))
        return self.emit(f"select {self.boolean} {condition}, {choices}")

    def _bound(self, operation: str, x: str, limit: str | float) -> str:
        """One instruction, and a NaN in `x` stays NaN."""
        return self._select(self._compare("olt" if operation == "min" else "ogt", limit, x), limit, x)

    def _evaluate_polynomial(self, x: str, coefficients: list[float]) -> str:
        total = self._format(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = self._multiply_add(total, x, coefficient)
        return total

    def _exp(self, x: str, minus_one: bool) -> str:
        """exp(x) = 2**n (1 + expm1(r)). Adding `shifter` rounds to n, and leaves its biased value in the low bits."""
        _, bits, mantissa_bits, limit, degree, _ = self.number
        shifter = 1.5 * 2**mantissa_bits + 2 ** (bits - mantissa_bits - 2) - 1
        x = self._bound("min", self._bound("max", x, -limit), limit)
        shifted = self._multiply_add(x, 1 / math.log(2), shifter)
        remainder = self._multiply_add(self._calculate("sub", shifted, shifter), -math.log(2), x)
        scale = self._from_bits(self._calculate_bits("shl", self._to_bits(shifted), mantissa_bits))
        series = self._evaluate_polynomial(remainder, [1 / math.factorial(n) for n in range(1, degree + 1)])
        offset = self._calculate("sub", scale, 1) if minus_one else scale
        return self._multiply_add(self._calculate("mul", scale, remainder), series, offset)

    def _log(self, x: str) -> str:
        """log(x) = n log(2) + 2 atanh((m - 1) / (m + 1)), with m between the square roots of 1/2 and 2."""
        _, bits, mantissa_bits, *_, term_count = self.number
        root_bits = int(np.array(0.5**0.5, f"f{bits // 8}").view(f"i{bits // 8}"))
        pattern = self._to_bits(x)
        exponent = self._calculate_bits("ashr", self._calculate_bits("sub", pattern, root_bits), mantissa_bits)
        shifted = self._calculate_bits("shl", exponent, mantissa_bits)
        mantissa = self._from_bits(self._calculate_bits("sub", pattern, shifted))
        ratio = self._calculate("div", self._calculate("sub", mantissa, 1), self._calculate("add", mantissa, 1))
        coefficients = [2 / (2 * n + 1) for n in range(term_count)]
        series = self._evaluate_polynomial(self._calculate("mul", ratio, ratio), coefficients)
        whole = self._calculate("mul", self.emit(f"sitofp {self.integer} {exponent} to {self.real}"), math.log(2))
        return self._select(self._compare("oge", x, 0), self._multiply_add(ratio, series, whole), math.nan)
