"""Compiled ray casting on a grid. Importing this module imports numba."""

import numpy as np

from cardioviz.core.compilation import compile_kernel


@compile_kernel
def cast_rays(mask: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return for each voxel a bit mask of the `rays` that hit the solid. The outermost voxels must be empty."""
    depth, rows, columns = mask.shape
    hits = np.zeros(mask.shape, np.uint32)
    for ray in range(len(rays)):
        dz, dy, dx = rays[ray]
        bit = np.uint32(1 << ray)
        # A voxel depends on the next one along its ray, so iterate against the ray.
        for i in range(1, depth - 1):
            z = depth - 1 - i if dz > 0 else i
            for j in range(1, rows - 1):
                y = rows - 1 - j if dy > 0 else j
                for k in range(1, columns - 1):
                    x = columns - 1 - k if dx > 0 else k
                    hits[z, y, x] |= (hits[z + dz, y + dy, x + dx] & bit) | bit * mask[z + dz, y + dy, x + dx]
    return hits


@compile_kernel
def find_crossings(corners: np.ndarray, depth: int, rows: int, columns: int) -> np.ndarray:
    """Mark voxels with an odd number of triangles between them and the voxel below. `corners` are (x, y, z) indices."""
    inside = np.zeros((depth, rows, columns), np.bool_)
    for t in range(len(corners)):
        # The offsets keep rays off the edges of grid-aligned meshes.
        x0, y0, z0 = corners[t, 0, 0] + 1.37e-4, corners[t, 0, 1] + 2.91e-4, corners[t, 0, 2]
        x1, y1, z1 = corners[t, 1, 0] + 1.37e-4, corners[t, 1, 1] + 2.91e-4, corners[t, 1, 2]
        x2, y2, z2 = corners[t, 2, 0] + 1.37e-4, corners[t, 2, 1] + 2.91e-4, corners[t, 2, 2]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if area == 0:
            continue
        for y in range(max(0, int(min(y0, y1, y2))), min(rows, int(max(y0, y1, y2)) + 1)):
            for x in range(max(0, int(min(x0, x1, x2))), min(columns, int(max(x0, x1, x2)) + 1)):
                b = ((x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)) / area
                c = ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
                if b >= 0 and c >= 0 and b + c <= 1:
                    z = int(max(0.0, z0 + b * (z1 - z0) + c * (z2 - z0) + 1))
                    if z < depth:
                        inside[z, y, x] ^= True
    return inside
