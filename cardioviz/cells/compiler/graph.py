"""Expressions as a graph in which equal subexpressions are one node, and constants are folded."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

# The operations, and their meaning on arrays. A condition is 0 or 1.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "reciprocal": np.reciprocal,
    "select": np.where,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "min": np.minimum,
    "max": np.maximum,
}
OPERATIONS |= {name: getattr(np, name) for name in "exp expm1 log sqrt fabs floor ceil sin cos asin acos atan".split()}  # noqa: SIM905
CONDITIONS = ("lt", "le", "eq", "and", "or", "not")
MAX_INTEGER_POWER = 64

_nodes: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()

type Operand = Node | float


class Node:
    """An `operation` on `arguments`, or else the "constant" or "input" that `value` gives."""

    operation: str
    arguments: tuple[Node, ...]
    value: Any

    def __new__(cls, operation: str, arguments: tuple[Node, ...] = (), value: Any = None) -> Node:
        node = super().__new__(cls)
        node.operation, node.arguments, node.value = operation, arguments, value
        return _nodes.setdefault((operation, arguments, value), node)

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return self * apply("reciprocal", other)

    def __neg__(self) -> Node:
        return self * -1

    def __pow__(self, exponent: Operand) -> Node:
        exponent = as_node(exponent)
        if not (
            exponent.is_constant and (2 * exponent.value).is_integer() and abs(exponent.value) <= MAX_INTEGER_POWER
        ):
            return apply("exp", apply("log", self) * exponent)
        power = exponent.value
        if power < 0:
            return ONE / self**-power
        if power < 2:
            return (self if power >= 1 else ONE) * (apply("sqrt", self) if power % 1 else ONE)
        return (self * self) ** (power // 2) * self ** (power % 2)

    __radd__, __rmul__ = __add__, __mul__


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else Node("constant", value=float(operand))


def make_input(name: str) -> Node:
    return Node("input", value=name)


ZERO, ONE = as_node(0), as_node(1)


def apply(operation: str, *operands: Operand) -> Node:
    """Return the simplified node of `operation`."""
    arguments = tuple(map(as_node, operands))
    if all(argument.is_constant for argument in arguments):
        with np.errstate(all="ignore"):
            return as_node(float(OPERATIONS[operation](*(argument.value for argument in arguments))))
    if operation in ("add", "mul", "and", "or") and arguments[0].is_constant:
        arguments = arguments[::-1]
    return _simplify(operation, *arguments) or Node(operation, arguments)


def _simplify(operation: str, first: Node, second: Any = None, third: Any = None) -> Node | None:
    match operation:
        case "add" | "sub" if second is ZERO:
            return first
        case "sub" if first is ZERO:
            return -second
        case "mul" if second in (ZERO, ONE):
            return first if second is ONE else ZERO
        case "mul" if second.is_constant and first.operation == "mul" and first.arguments[1].is_constant:
            return first.arguments[0] * (first.arguments[1].value * second.value)
        # Rates such as x / (exp(x) - 1) would lose all digits near x = 0.
        case "sub" | "add" if first.operation == "exp" and second is as_node(1 if operation == "sub" else -1):
            return apply("expm1", *first.arguments)
        case "sub" if first is ONE and second.operation == "exp":
            return -apply("expm1", *second.arguments)
        case "sub" if first is ONE and second.operation == "reciprocal" and second.arguments[0].operation == "add":
            term, other = second.arguments[0].arguments
            return term * second if other is ONE else None  # 1 - 1 / (1 + x) would be 0 for a small x
        case "reciprocal" if first.operation == "reciprocal":
            return first.arguments[0]
        case "select" if first.is_constant or second is third:
            return second if first.value else third
        case "and" | "or" if second.is_constant:
            return first if bool(second.value) == (operation == "and") else second
    return None


def sort_nodes(roots: Iterable[Node]) -> list[Node]:
    """Return every node that `roots` depend on, each after its arguments."""
    ordered: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        pending = [argument for argument in stack[-1].arguments if argument not in ordered]
        if pending:
            stack.extend(pending[::-1])
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def find_inputs(*roots: Node) -> set[Node]:
    return {node for node in sort_nodes(roots) if node.operation == "input"}


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Operand]) -> list[Node]:
    roots, results = list(roots), {old: as_node(new) for old, new in replacements.items()}
    for node in sort_nodes(roots):
        if node not in results:
            results[node] = apply(node.operation, *map(results.__getitem__, node.arguments)) if node.arguments else node
    return [results[root] for root in roots]


def evaluate(roots: Iterable[Node], inputs: Mapping[Node, Any]) -> list[Any]:
    """Return the values of `roots` in float64, for `inputs` that may be arrays."""
    roots, values = list(roots), dict(inputs)
    with np.errstate(all="ignore"):
        for node in sort_nodes(roots):
            if node.arguments:
                values[node] = np.asarray(OPERATIONS[node.operation](*map(values.get, node.arguments)), float)
            elif node.is_constant:
                values[node] = node.value
    return [values[root] for root in roots]


def differentiate(roots: Iterable[Node], variable: Node) -> list[Node]:
    """Return the derivatives of `roots` by `variable`. A step function has the derivative zero."""
    roots, slopes = list(roots), {variable: ONE}
    for node in sort_nodes(roots):
        inner = [slopes.get(argument, ZERO) for argument in node.arguments]
        if any(slope is not ZERO for slope in inner):
            slopes[node] = _apply_chain_rule(node, inner)
    return [slopes.get(root, ZERO) for root in roots]


def _apply_chain_rule(node: Node, inner: list[Node]) -> Node:
    x = node.arguments[0]
    match node.operation:
        case "add" | "sub":
            return apply(node.operation, *inner)
        case "mul":
            return inner[0] * node.arguments[1] + x * inner[1]
        case "select":
            return apply("select", x, *inner[1:])
        case "min" | "max":
            return apply("select", apply("eq", node, x), *inner)
    outer = {
        "reciprocal": lambda: -(node * node),
        "exp": lambda: node,
        "expm1": lambda: node + 1,
        "log": lambda: ONE / x,
        "sqrt": lambda: as_node(0.5) / node,
        "fabs": lambda: apply("select", apply("lt", x, 0), -1, 1),
        "sin": lambda: apply("cos", x),
        "cos": lambda: -apply("sin", x),
        "asin": lambda: (1 - x * x) ** -0.5,
        "acos": lambda: -((1 - x * x) ** -0.5),
        "atan": lambda: ONE / (1 + x * x),
    }
    return outer[node.operation]() * inner[0] if node.operation in outer else ZERO
