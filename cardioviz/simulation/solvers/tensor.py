"""A diffusion tensor as six links of the grid: D = sum of weight * offset offset^T, with no weight negative.

Such a sum is exact at any anisotropy, and a step with it can neither create nor overshoot a value of voltage.
"""

import numpy as np

from cardioviz.core.compilation import compile_kernel

PAIRS = ((0, 1, 2, 3), (0, 2, 1, 3), (1, 2, 0, 3), (0, 3, 1, 2), (1, 3, 0, 2), (2, 3, 0, 1))


@compile_kernel
def decompose_tensor(tensor: np.ndarray, min_eigenvalue: float, offsets: np.ndarray, weights: np.ndarray) -> None:
    """Fill `offsets` (6, 3) and `weights` (6,).

    Axes and face diagonals are used wherever they suffice, since the networks were trained on those.
    """
    offsets[:] = 0
    for axis in range(3):
        i, j = (axis + 1) % 3, (axis + 2) % 3
        offsets[axis, axis] = offsets[3 + axis, i] = 1
        offsets[3 + axis, j] = 1 if tensor[i, j] > 0 else -1
        weights[axis] = tensor[axis, axis] - abs(tensor[axis, i]) - abs(tensor[axis, j])
        weights[3 + axis] = abs(tensor[i, j])
    # Face diagonals join only the nodes of one colour of a checkerboard, so the axes must carry enough weight.
    if min(weights[0], weights[1], weights[2]) < 0 or weights[0] + weights[1] + weights[2] < 0.999 * min_eigenvalue:
        _reduce_selling(tensor, offsets, weights)


@compile_kernel
def _reduce_selling(tensor: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> None:
    """Selling's reduction: change four lattice vectors that sum to zero until every pair is obtuse under `tensor`."""
    base = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]])
    tolerance = 1e-12 * (tensor[0, 0] + tensor[1, 1] + tensor[2, 2])
    link = 0
    while link < 6:
        i, j, k, m = PAIRS[link]
        product = 0.0
        for a in range(3):
            for b in range(3):
                product += base[i, a] * tensor[a, b] * base[j, b]
        if product > tolerance:
            for a in range(3):
                base[k, a] += base[i, a]
                base[m, a] += base[i, a]
                base[i, a] = -base[i, a]
            link = 0
        else:
            weights[link] = max(-product, 0.0)
            for a in range(3):
                b, c = (a + 1) % 3, (a + 2) % 3
                offsets[link, a] = base[k, b] * base[m, c] - base[k, c] * base[m, b]
            link += 1
