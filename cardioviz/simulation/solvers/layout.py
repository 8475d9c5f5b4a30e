"""A tissue as the kernels read it: a flat padded grid, and a list of the short blocks of it that hold tissue.

Steps touch those blocks only, so work follows the number of nodes and not the bounding box.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from cardioviz.core.compilation import compile_kernel
from cardioviz.simulation.solvers.grid import Grid
from cardioviz.simulation.solvers.lanes import allocate_aligned
from cardioviz.simulation.solvers.links import Links, build_links

if TYPE_CHECKING:
    from cardioviz.geometry.tissue import Tissue

NARROW, MEDIUM, WIDE = 8, 16, 32


class IsotropicSheet(NamedTuple):
    """The five-point stencil. The voltage is zero off the tissue, so boundaries need only a count of `neighbours`."""

    neighbours: np.ndarray
    pitch: int
    weight: np.float32
    offsets: np.ndarray  # of each block in `patterns`
    patterns: (
        np.ndarray
    )  # a block's counts and then its weights, as float32. Equal blocks share them, so they stay cached


class SparseLinks(NamedTuple):
    """Irregular links. From `starts[b]`, block b has rows of `neighbour_indices` and their `weights`."""

    starts: np.ndarray
    neighbour_indices: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Layout:
    grid: Grid
    blocks: np.ndarray  # the flat index of each block's first node, ascending
    slab_planes: int  # no link reaches further than into the next slab of this many planes
    slab_blocks: np.ndarray  # each slab's first block, and one past the last
    coupling: IsotropicSheet | Links | SparseLinks
    max_weight_sum: float  # the largest sum of one node's link weights
    node_indices: np.ndarray | None = None  # each particle's flat index in `grid.shape`

    def to_grid(self, values: np.ndarray) -> np.ndarray:
        """Rearrange `values` from the tissue's shape to that of `grid`."""
        if self.node_indices is None:
            return values
        rows = np.zeros(self.grid.shape, values.dtype)
        rows.flat[self.node_indices] = values
        return rows

    @property
    def work(self) -> int:
        """The cost of a step, in blocks of an isotropic sheet, which take about 2 ns each on one core."""
        return len(self.blocks) * {IsotropicSheet: 1, Links: 4, SparseLinks: 100}[type(self.coupling)]


def build_layout(tissue: "Tissue", width: int | None = None) -> Layout:
    """Return the fastest layout for the CPU."""
    if not tissue.is_grid:
        return _build_sparse_layout(tissue)
    if tissue.fibres is None and tissue.mask.ndim == 2 and tissue.diffusivity_map is None:
        return _build_stencil_layout(tissue)
    if width:  # a heart's thin walls would leave wider blocks half empty
        return build_linked_layout(tissue, width if tissue.affine is None else NARROW)
    # Wide blocks spread the cost of a link over more nodes, but would lie mostly outside a thin wall.
    occupancy = np.count_nonzero(tissue.mask) / (WIDE * len(_get_block_indices(tissue, WIDE)))
    return build_linked_layout(tissue, WIDE if occupancy > 0.75 else NARROW)


def _build_stencil_layout(tissue: "Tissue") -> Layout:
    grid, block_indices = Grid(tissue.shape, MEDIUM, 1), _get_block_indices(tissue, MEDIUM)
    inside = np.pad(tissue.mask, 1).view(np.uint8)
    neighbours = (inside[2:, 1:-1] + inside[:-2, 1:-1] + inside[1:-1, 2:] + inside[1:-1, :-2]) * tissue.mask
    weight = tissue.has_diffusivity * tissue.d_along / tissue.spacing**2
    counts = grid.flatten(neighbours, np.uint8)
    rows = np.lib.stride_tricks.sliding_window_view(counts[grid.origin :], MEDIUM)[block_indices @ [grid.pitch, 0, 1]]
    unique, inverse = np.unique(rows.view(f"V{MEDIUM}").ravel(), return_inverse=True)
    unique, patterns = unique.view(np.uint8).reshape(-1, MEDIUM), allocate_aligned(2 * MEDIUM * len(unique))
    patterns[:] = np.hstack([unique, np.float32(weight) * (unique > 0)]).ravel()
    coupling = IsotropicSheet(
        counts, grid.pitch, np.float32(weight), (2 * MEDIUM * inverse).astype(np.uint32), patterns
    )
    return _assemble_layout(grid, block_indices, 1, coupling, weight * int(neighbours.max()))


def build_linked_layout(tissue: "Tissue", width: int) -> Layout:
    block_indices = _get_block_indices(tissue, width)
    links, max_plane_offset, max_weight_sum = build_links(tissue, block_indices, Grid(tissue.shape, width, 0))
    return _assemble_layout(
        Grid(tissue.shape, width, max_plane_offset + 2), block_indices, max_plane_offset, links, max_weight_sum
    )


def _build_sparse_layout(tissue: Any) -> Layout:
    """Sort the nodes along the tissue's longest axis, in rows so long that a link reaches only the next row."""
    order = np.argsort(tissue.points[:, np.ptp(tissue.points, axis=0).argmax()], kind="stable")
    node_indices, (pairs, link_weights) = np.argsort(order), tissue.compute_links()
    ends = node_indices[pairs].T
    row_length = NARROW * (1 + int(abs(ends[0] - ends[1]).max(initial=0)) // NARROW)
    shape = (-(-len(order) // row_length), row_length)
    links = scipy.sparse.csr_array((link_weights, tuple(ends)), (len(order),) * 2)
    links = (scipy.sparse.diags_array(1 / tissue.compute_capacities()[order]) @ (links + links.T)).tocsr()
    grid, counts = Grid(shape, NARROW, 1), np.diff(links.indptr)
    flat = grid.view_nodes(np.arange(grid.size, dtype=np.int32)).ravel()
    first = np.arange(0, len(counts), NARROW)
    starts = NARROW * np.concatenate([[0], np.cumsum(np.maximum.reduceat(counts, first))])
    node = np.repeat(np.arange(len(counts)), counts)
    slots = starts[node // NARROW] + (np.arange(len(node)) - links.indptr[node]) * NARROW + node % NARROW
    neighbour_indices, weights = np.repeat(flat[first], np.diff(starts)), allocate_aligned(starts[-1])
    neighbour_indices[slots], weights[slots] = flat[links.indices], links.data
    block_indices = np.column_stack([first // shape[1], 0 * first, first % shape[1]])
    layout = _assemble_layout(
        grid,
        block_indices,
        1,
        SparseLinks(starts, neighbour_indices, weights),
        float((abs(links) + links).sum(1).max() / 2),
    )
    return replace(layout, node_indices=node_indices)


def _assemble_layout(
    grid: Grid,
    block_indices: np.ndarray,
    max_plane_offset: int,
    coupling: IsotropicSheet | Links | SparseLinks,
    max_weight_sum: float,
) -> Layout:
    planes, rows, _ = grid.shape_3d
    blocks = grid.origin + (block_indices[:, 0] * rows + block_indices[:, 1]) * grid.pitch + block_indices[:, 2]
    slab_blocks = np.searchsorted(block_indices[:, 0], np.arange(0, planes + max_plane_offset, max_plane_offset))
    return Layout(grid, blocks, max_plane_offset, slab_blocks, coupling, max_weight_sum)


def _get_block_indices(tissue: "Tissue", width: int) -> np.ndarray:
    return _find_blocks(tissue.mask.reshape(Grid(tissue.shape, width, 0).shape_3d), width)


@compile_kernel
def _find_blocks(mask: np.ndarray, width: int) -> np.ndarray:
    """Return the (plane, row, column) of blocks that cover `mask`, each starting on a tissue node."""
    planes, rows, columns = mask.shape
    block_indices, count = np.empty((planes * rows * (columns // width + 1), 3), np.int64), 0
    for plane in range(planes):
        for row in range(rows):
            column = 0
            while column < columns:
                if mask[plane, row, column]:
                    block_indices[count, 0], block_indices[count, 1], block_indices[count, 2] = plane, row, column
                    count += 1
                    column += width
                else:
                    column += 1
    return block_indices[:count]
