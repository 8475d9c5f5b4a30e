"""An expression graph as the Python source of a scalar function, which numba compiles for a GPU thread.

The source holds only generated names and numbers, and no text from a model's file.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from cardioviz.cells.compiler.assembly import FORMATS, Buffer
from cardioviz.cells.compiler.graph import Node, sort_nodes

TEMPLATES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "reciprocal": "real(1) / {}",
    "select": "{1} if {0} != 0 else {2}",
    "lt": "real({} < {})",
    "le": "real({} <= {})",
    "eq": "real({} == {})",
    "and": "real(({} != 0) & ({} != 0))",
    "or": "real(({} != 0) | ({} != 0))",
    "not": "real({} == 0)",
    "min": "{1} if {1} < {0} else {0}",
    "max": "{1} if {1} > {0} else {0}",
    "exp": "real(math.exp(min(max({}, -exp_limit), exp_limit)))",
    "expm1": "real(math.expm1(min(max({}, -exp_limit), exp_limit)))",
}


def build_scalar_function(buffers: Sequence[Buffer], dtype: str, real: Any) -> Callable[..., None]:
    """Return f(first, second, third, table, block, third_block, lane). The first three are (block, row, lane)."""
    blocks, names, lines = ("block", "block", "third_block"), dict[Node, str](), []
    sources = {node: (index, row) for index, own in enumerate(buffers) for row, node in enumerate(own.inputs) if node}
    stores = [(index, row, node) for index, own in enumerate(buffers) for row, node in enumerate(own.outputs) if node]
    table_row = buffers[3].table_row
    for node in sort_nodes([*filter(None, [table_row]), *(node for *_, node in stores)]):
        if node.is_constant:
            value = f"real({float(node.value)!r})"
        elif node.operation == "input":
            index, row = sources[node]
            key = f"{blocks[index]}, {row}, lane" if index < 3 else f"int({names[table_row or node]}), {row}"
            value = f"real(buffer{index}[{key}])"
        else:
            template = TEMPLATES.get(node.operation, f"real(math.{node.operation}({{}}))")
            value = template.format(*map(names.get, node.arguments))
        names[node] = f"v{len(names)}"
        lines.append(f"{names[node]} = {value}")
    lines += [f"buffer{index}[{blocks[index]}, {row}, lane] = {names[node]}" for index, row, node in stores]
    scope = {"math": math, "real": real, "inf": math.inf, "nan": math.nan, "exp_limit": real(FORMATS[dtype].exp_limit)}
    exec(
        "\n    ".join(
            ["def evaluate(buffer0, buffer1, buffer2, buffer3, block, third_block, lane):", *lines, "return"]
        ),
        scope,
    )
    return scope["evaluate"]
