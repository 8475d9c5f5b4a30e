"""A cell's differential equations as expression graphs."""

from dataclasses import dataclass

from cardioviz.cells.compiler.graph import Node, make_input

STIMULUS = make_input("stimulus")  # in A/F, positive where it depolarises


@dataclass(frozen=True)
class OdeSystem:
    """The `rates` of the `states` per ms. The first state is the membrane potential in mV."""

    states: tuple[Node, ...]
    rates: tuple[Node, ...]
    initial_values: tuple[Node, ...]
    outputs: tuple[Node, ...] = ()
