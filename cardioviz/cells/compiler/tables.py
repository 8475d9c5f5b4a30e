"""Lookup tables for the costly expressions that depend on the voltage alone.

The whole step reads the voltage at the centre of its row, so a ratio of a tabulated and a computed term stays exact
where both vanish. No centre is a round number, at which some rates are 0 / 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cardioviz.cells.compiler import graph
from cardioviz.cells.compiler.graph import CONDITIONS, Node, apply, make_input

ROWS_PER_MV, MAX_VOLTAGE_MV = 32, 256
COLUMN_MULTIPLE = 4  # a vector load reads this many columns of a row
CHEAP_OPERATIONS = ("constant", "input", "add", "sub", "mul", "select", *CONDITIONS)


class VoltageTable(NamedTuple):
    """`values` is (row, column). Expressions read the `columns` of the row with the number `row`."""

    values: np.ndarray
    columns: list[Node]
    row: Node


def quantize_voltage(roots: Sequence[Node], voltage: Node) -> list[Node]:
    return graph.substitute(roots, {voltage: (apply("floor", voltage * ROWS_PER_MV) + 0.5) / ROWS_PER_MV})


def tabulate_voltage_terms(roots: Sequence[Node], voltage: Node, dtype: str) -> tuple[list[Node], VoltageTable]:
    """Return `roots` with their terms in the voltage replaced by columns of a table, which is computed in float64."""
    nodes, is_pure, is_costly = graph.sort_nodes(roots), dict[Node, bool](), dict[Node, bool]()
    for node in nodes:
        is_pure[node] = node is voltage if node.operation == "input" else all(is_pure[own] for own in node.arguments)
        is_costly[node] = node.operation not in CHEAP_OPERATIONS or any(is_costly[own] for own in node.arguments)
    terms: dict[Node, None] = {}
    for term in (own for node in nodes if not is_pure[node] for own in node.arguments):
        while term.operation in ("add", "mul") and term.arguments[1].is_constant:  # multiples share one column
            term = term.arguments[0]
        if is_pure[term] and is_costly[term]:
            terms[term] = None
    columns = [make_input(f"column {index}") for index in range(len(terms))]
    row_count = 2 * MAX_VOLTAGE_MV * ROWS_PER_MV
    values = np.zeros((row_count, -(-len(terms) // COLUMN_MULTIPLE) * COLUMN_MULTIPLE), dtype)
    centres, limit = (np.arange(row_count) + 0.5) / ROWS_PER_MV - MAX_VOLTAGE_MV, float(np.finfo(dtype).max) ** 0.9
    for index, column in enumerate(graph.evaluate(terms, {voltage: centres})):
        values[:, index] = np.where(abs(column) < 1 / limit, 0, column.clip(-limit, limit))
    row = apply("floor", voltage * ROWS_PER_MV) + row_count // 2
    row = apply("select", apply("lt", 0, row), apply("min", row, row_count - 1), 0)  # NaN reads row 0
    roots = quantize_voltage(graph.substitute(roots, dict(zip(terms, columns, strict=True))), voltage)
    return roots, VoltageTable(values, columns, row)
