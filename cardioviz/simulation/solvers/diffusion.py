"""The diffusion term on one block, for each kind of coupling."""

from typing import Any

import numpy as np
from numba.extending import overload

from cardioviz.simulation.solvers.lanes import gather, load
from cardioviz.simulation.solvers.layout import IsotropicSheet, SparseLinks
from cardioviz.simulation.solvers.links import Links

ONE, ZERO = np.float32(1), np.float32(0)


def compute_diffusion(coupling: Any, voltage: np.ndarray, block: int, i: int, lanes: tuple[int, ...]) -> Any:
    """Return div(D grad voltage) on one block. The overload below dispatches on the type of `coupling`."""
    raise TypeError("compute_diffusion runs in compiled code only")


@overload(compute_diffusion, jit_options={"forceinline": True})
def _select_diffusion(coupling: Any, voltage: Any, block: Any, i: Any, lanes: Any) -> Any:
    def apply_stencil(coupling: Any, voltage: Any, block: Any, i: Any, lanes: Any) -> Any:
        pattern = np.intp(coupling.offsets[block])
        count = load(coupling.patterns, pattern, lanes)
        vertical = load(voltage, i - coupling.pitch, lanes) + load(voltage, i + coupling.pitch, lanes)
        horizontal = load(voltage, i - 1, lanes) + load(voltage, i + 1, lanes)
        weight = load(coupling.patterns, pattern + len(lanes), lanes)
        return weight * (vertical + horizontal - count * load(voltage, i, lanes))

    def apply_links(coupling: Any, voltage: Any, block: Any, i: Any, lanes: Any) -> Any:
        here, total = load(voltage, i, lanes), load(ZERO, i, lanes)
        for term in range(np.uintp(coupling.terms[block, 0]), np.uintp(coupling.terms[block, 1])):
            weight = load(coupling.weights, np.intp(term) * len(lanes), lanes)
            total = total + weight * (load(voltage, i + coupling.shifts[term], lanes) - here)
        return total

    def apply_sparse_links(coupling: Any, voltage: Any, block: Any, i: Any, lanes: Any) -> Any:
        here, total = load(voltage, i, lanes), load(ZERO, i, lanes)
        for term in range(coupling.starts[block], coupling.starts[block + 1], len(lanes)):
            total = total + load(coupling.weights, term, lanes) * (
                gather(voltage, coupling.neighbour_indices, term, lanes) - here
            )
        return total

    return {IsotropicSheet: apply_stencil, Links: apply_links, SparseLinks: apply_sparse_links}[coupling.instance_class]
