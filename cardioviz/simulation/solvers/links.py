"""Diffusion in any tissue, as weighted links between nodes.

A link's weight is the mean of its two ends' weights, so the operator is symmetric and conservative. It exists only
where face-connected tissue joins its ends, so boundaries carry no flux and no link crosses a scar. In a heart in
mm, a node that loses a link gives its weight to the opposite one, or the staircase of a thin wall would slow a wave.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cardioviz.core.compilation import compile_kernel
from cardioviz.core.resources import require_memory
from cardioviz.simulation.solvers.grid import Grid
from cardioviz.simulation.solvers.lanes import allocate_aligned
from cardioviz.simulation.solvers.tensor import decompose_tensor

if TYPE_CHECKING:
    from cardioviz.geometry.tissue import Tissue

OFFSET_BASE = 64  # an offset's code has one digit for each axis; at an anisotropy of 100, offsets stay below 16
MIN_LINK_WEIGHT = 1e-6  # of the smaller diffusivity: the rounding of fibres that lie along an axis
# At a boundary oblique links are cut, and an axis may have none. It gets this fraction of the smaller diffusivity,
# so that a thin strand still conducts.
MIN_BOUNDARY_WEIGHT = 0.35
BYTES_PER_NODE = 400  # with free fibres, while the tables grow


class Links(NamedTuple):
    """Block b takes `weights[t] * (voltage[i + shifts[t]] - voltage[i])` for each t in `range(*terms[b])`.

    `weights` is flat, a block long for each term. Blocks with equal terms share them, so regular tissue stays in cache.
    """

    terms: np.ndarray
    shifts: np.ndarray
    weights: np.ndarray


def build_links(tissue: "Tissue", block_indices: np.ndarray, grid: Grid) -> tuple[Links, int, float]:
    """Return the blocks' links, the longest link's span in planes, and the largest weight sum at one node."""
    mask = tissue.mask.reshape(grid.shape_3d)
    count = int(np.count_nonzero(mask))
    node = np.full(grid.shape_3d, -1, np.int32)
    if tissue.fibres is None:
        node[mask], fibres, across = 0, np.zeros((1, 3), np.float32), tissue.d_along
    else:
        require_memory(
            BYTES_PER_NODE * count, f"Linking {count:,} nodes", lambda fraction: f"{int(fraction * count):,} would fit."
        )
        node[mask], fibres, across = np.arange(count), np.zeros((count, 3), np.float32), tissue.d_across
        fibres[:, :: 1 if tissue.mask.ndim == 3 else 2] = tissue.fibres[tissue.mask]
    codes, half_weights = _decompose_tensors(fibres, tissue.d_along / tissue.spacing**2, across / tissue.spacing**2)

    link_codes = np.union1d(
        np.flatnonzero(np.bincount(codes.ravel(), minlength=1)[1:]) + 1, [1, OFFSET_BASE, OFFSET_BASE * OFFSET_BASE]
    )
    link_codes = np.concatenate([-link_codes[::-1], link_codes])
    offsets = (
        np.stack(
            np.unravel_index(
                link_codes + OFFSET_BASE // 2 * (OFFSET_BASE * OFFSET_BASE + OFFSET_BASE + 1), (OFFSET_BASE,) * 3
            ),
            1,
        )
        - OFFSET_BASE // 2
    )
    fits = (abs(offsets) < grid.shape_3d).all(1)
    link_codes, offsets = link_codes[fits], offsets[fits]
    shifts = offsets @ [grid.shape_3d[1] * grid.pitch, grid.pitch, 1]
    factors = (
        np.zeros((0, 0, 0), np.float32)
        if tissue.diffusivity_map is None
        else tissue.diffusivity_map.reshape(mask.shape).copy()
    )
    solid = count == mask.size
    is_heart = tissue.length_unit == "mm" and tissue.affine is not None
    min_weights = (abs(offsets).sum(1) == 1) * MIN_BOUNDARY_WEIGHT * min(tissue.d_along, across) / tissue.spacing**2
    candidates = abs(link_codes), offsets, shifts, min_weights.astype(np.float32)
    terms, shifts, weights, max_weight_sum = _assemble_links(
        node, factors, solid, is_heart, codes, half_weights, block_indices, grid.width, *candidates
    )
    table = allocate_aligned(len(weights))
    table[:] = weights
    return (
        Links(terms.astype(np.uint32), shifts.astype(np.int32), table),
        int(abs(offsets[:, 0]).max(initial=1)),
        max_weight_sum,
    )


@compile_kernel
def _decompose_tensors(fibres: np.ndarray, along: float, across: float) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each fibre, its six links' codes (0 for none) and half their weights."""
    codes, half_weights = np.zeros((len(fibres), 6), np.int32), np.zeros((len(fibres), 6), np.float32)
    tensor, offsets, weights = np.empty((3, 3)), np.empty((6, 3), np.int64), np.empty(6)
    for node in range(len(fibres)):
        for i in range(3):
            for j in range(3):
                tensor[i, j] = across * (i == j) + (along - across) * fibres[node, i] * fibres[node, j]
        decompose_tensor(tensor, min(along, across), offsets, weights)
        for link in range(6):
            if weights[link] > MIN_LINK_WEIGHT * min(along, across):
                codes[node, link] = abs(
                    (offsets[link, 0] * OFFSET_BASE + offsets[link, 1]) * OFFSET_BASE + offsets[link, 2]
                )
                half_weights[node, link] = weights[link] / 2
    return codes, half_weights


@compile_kernel
def _is_on_boundary(node: np.ndarray, z: int, y: int, x: int) -> bool:
    planes, rows, columns = node.shape
    if z == 0 or z == planes - 1 or x == 0 or x == columns - 1 or (rows > 1 and (y == 0 or y == rows - 1)):
        return True
    lateral = min(node[z, y - 1, x], node[z, y + 1, x]) if rows > 1 else 0
    return min(lateral, node[z - 1, y, x], node[z + 1, y, x], node[z, y, x - 1], node[z, y, x + 1]) < 0


@compile_kernel
def _is_connected(node: np.ndarray, z: int, y: int, x: int, dz: int, dy: int, dx: int, reached: np.ndarray) -> bool:
    """Return whether a monotonic, face-connected path of tissue leads from a node to the one at an offset."""
    for i in range(abs(dz) + 1):
        for j in range(abs(dy) + 1):
            for k in range(abs(dx) + 1):
                entered = (i > 0 and reached[i - 1, j, k]) or (j > 0 and reached[i, j - 1, k])
                entered = entered or (k > 0 and reached[i, j, k - 1]) or i + j + k == 0
                reached[i, j, k] = entered and node[z + i * np.sign(dz), y + j * np.sign(dy), x + k * np.sign(dx)] >= 0
    return reached[abs(dz), abs(dy), abs(dx)]


@compile_kernel
def _has_link(node: np.ndarray, at: tuple[int, int, int], dz: int, dy: int, dx: int, reached: np.ndarray) -> bool:
    (z, y, x), (planes, rows, columns) = at, node.shape
    is_inside = 0 <= z + dz < planes and 0 <= y + dy < rows and 0 <= x + dx < columns
    return is_inside and _is_connected(node, z, y, x, dz, dy, dx, reached)


@compile_kernel
def _assemble_links(
    node: np.ndarray,
    factors: np.ndarray,
    solid: bool,
    is_heart: bool,
    codes: np.ndarray,
    half_weights: np.ndarray,
    block_indices: np.ndarray,
    width: int,
    link_codes: np.ndarray,
    offsets: np.ndarray,
    offset_shifts: np.ndarray,
    min_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    planes, rows, columns = node.shape
    terms, shifts = np.empty((len(block_indices), 2), np.int64), np.empty(len(link_codes) + 1, np.int64)
    weights, reached = (
        np.empty(len(shifts) * width, np.float32),
        np.empty((OFFSET_BASE, OFFSET_BASE, OFFSET_BASE), np.bool_),
    )
    sums, max_weight_sum, end = np.empty(width), 0.0, 0
    block_by_digest = {0: 0}
    for block in range(len(block_indices)):
        if end + len(link_codes) > len(shifts):
            shifts, weights = np.concatenate((shifts, shifts)), np.concatenate((weights, weights))
        z, y, first = block_indices[block, 0], block_indices[block, 1], block_indices[block, 2]
        start, sums[:], digest = end, 0, 0
        for link in range(len(link_codes)):
            dz, dy, dx = offsets[link, 0], offsets[link, 1], offsets[link, 2]
            if not (0 <= z + dz < planes and 0 <= y + dy < rows):
                continue
            present = False
            for lane in range(width):
                x, weight = first + lane, np.float32(0)
                if x < columns and 0 <= x + dx < columns:
                    here, there = node[z, y, x], node[z + dz, y + dy, x + dx]
                    if here >= 0 and there >= 0:
                        for side, own in enumerate((here, there)):
                            share = np.float32(0)
                            for i in range(6):
                                share += half_weights[own, i] * (codes[own, i] == link_codes[link])
                            if share and is_heart:
                                sign, at = 2 * side - 1, (z + side * dz, y + side * dy, x + side * dx)
                                share *= np.float32(2 - _has_link(node, at, sign * dz, sign * dy, sign * dx, reached))
                            weight += share
                        if weight < min_weights[link] and (
                            _is_on_boundary(node, z, y, x) or _is_on_boundary(node, z + dz, y + dy, x + dx)
                        ):
                            weight = min_weights[link]
                if weight and not (solid or _is_connected(node, z, y, x, dz, dy, dx, reached)):
                    weight = np.float32(0)
                if weight and len(factors):  # the harmonic mean, as for resistors in series
                    one, other = factors[z, y, x], factors[z + dz, y + dy, x + dx]
                    weight *= np.float32(2 * one * other / max(one + other, 1e-30))
                weights[end * width + lane] = weight
                sums[lane] += weight
                present |= bool(weight)
                digest = digest * 1_000_003 + int(np.float32(weight).view(np.int32)) + link
            shifts[end] = offset_shifts[link]
            end += present
        max_weight_sum = max(max_weight_sum, sums.max())
        terms[block, 0], terms[block, 1] = start, end
        duplicate = block_by_digest.setdefault(digest, block)
        if duplicate != block and _are_terms_equal(shifts, weights, width, terms[duplicate], terms[block]):
            terms[block, 0], terms[block, 1], end = terms[duplicate, 0], terms[duplicate, 1], start
    return terms, shifts[:end], weights[: end * width], max_weight_sum


@compile_kernel
def _are_terms_equal(shifts: np.ndarray, weights: np.ndarray, width: int, one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two ranges of terms are equal."""
    same_shifts = np.array_equal(shifts[one[0] : one[1]], shifts[other[0] : other[1]])
    return same_shifts and np.array_equal(
        weights[one[0] * width : one[1] * width], weights[other[0] * width : other[1] * width]
    )
