"""Compiled kernels that find the squares of pixels and the triangles around which the phase winds."""

import numpy as np

from cardioviz.core.compilation import compile_kernel

NEWTON_STEPS = 6


@compile_kernel
def find_phase_singularities(
    a: np.ndarray, b: np.ndarray, level: float, valid: np.ndarray, stride_x: int, stride_y: int
) -> np.ndarray:
    """Find the common zeros of `a` - `level` and `b`, both (t, pixels), in the `valid` squares.

    A square has the corners i, i + stride_x, i + stride_x + stride_y and i + stride_y. Each result row holds the frame,
    i, the zero's offset (x, y) from i, and the winding number along those corners.
    """
    found = []
    count = a.shape[1] - stride_x - stride_y
    candidates, threshold = np.zeros(count + 8 - count % 8, np.bool_), np.float32(level)
    words = candidates.view(np.uint64)
    for frame in range(len(a)):
        a0, a1, a2, a3 = a[frame], a[frame, stride_x:], a[frame, stride_x + stride_y :], a[frame, stride_y:]
        b0, b1, b2, b3 = b[frame], b[frame, stride_x:], b[frame, stride_x + stride_y :], b[frame, stride_y:]
        for i in range(count):  # nearly all squares fail this test, which vectorises
            high, lagging = a0[i] > threshold, b0[i] > 0
            candidates[i] = (
                ((high != (a1[i] > threshold)) | (high != (a2[i] > threshold)) | (high != (a3[i] > threshold)))
                & ((lagging != (b1[i] > 0)) | (lagging != (b2[i] > 0)) | (lagging != (b3[i] > 0)))
                & valid[i]
            )
        for word in range(len(words)):
            for i in range(8 * word, 8 * word + 8 * (words[word] != 0)):
                if candidates[i]:
                    p = (a0[i] - level, a1[i] - level, a2[i] - level, a3[i] - level)
                    q = (np.float64(b0[i]), np.float64(b1[i]), np.float64(b2[i]), np.float64(b3[i]))
                    winding = _compute_winding_number(p, q)
                    if winding:
                        x, y = _find_common_zero(p, q)
                        found.append((float(frame), float(i), x, y, float(winding)))
    return np.array(found) if found else np.empty((0, 5))  # numba's np.array fails on an empty list


@compile_kernel
def find_triangle_singularities(a: np.ndarray, b: np.ndarray, level: float, triangles: np.ndarray) -> np.ndarray:
    """Find the common zeros of `a` - `level` and `b`, both (t, nodes), which are linear in each triangle.

    Each result row holds the frame, the triangle, the winding number and the zero's three barycentric weights.
    """
    found = []
    for frame in range(len(a)):
        own_a, own_b = a[frame], b[frame]
        for triangle in range(len(triangles)):
            i, j, k = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
            p = (own_a[i] - level, own_a[j] - level, own_a[k] - level, own_a[k] - level)
            if ((p[0] > 0) != (p[1] > 0)) | ((p[0] > 0) != (p[2] > 0)):
                q = (np.float64(own_b[i]), np.float64(own_b[j]), np.float64(own_b[k]), np.float64(own_b[k]))
                winding = _compute_winding_number(p, q)
                u, v, w = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
                total = u + v + w
                if winding != 0 and total != 0:
                    found.append((float(frame), float(triangle), float(winding), u / total, v / total, w / total))
    return np.array(found) if found else np.empty((0, 6))


@compile_kernel
def _compute_winding_number(a: tuple[float, ...], b: tuple[float, ...]) -> int:
    """Return the winding number of the polygon (a, b) about the origin, from its crossings of the positive a axis."""
    winding = 0
    for start_corner in range(4):
        end_corner = (start_corner + 1) % 4
        if (b[start_corner] > 0) != (b[end_corner] > 0):
            rising = 1 if b[end_corner] > 0 else -1
            winding += rising * (rising * (a[start_corner] * b[end_corner] - a[end_corner] * b[start_corner]) > 0)
    return winding


@compile_kernel
def _find_common_zero(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float]:
    """Return the common zero of two bilinear patches, by Newton's method from the centre."""
    x, y = 0.5, 0.5
    a_twist, b_twist = a[0] - a[1] + a[2] - a[3], b[0] - b[1] + b[2] - b[3]
    for _ in range(NEWTON_STEPS):
        ax, ay = a[1] - a[0] + a_twist * y, a[3] - a[0] + a_twist * x
        bx, by = b[1] - b[0] + b_twist * y, b[3] - b[0] + b_twist * x
        p, q = a[0] + ax * x + (a[3] - a[0]) * y, b[0] + bx * x + (b[3] - b[0]) * y
        determinant = ax * by - ay * bx
        if determinant == 0:
            break
        x = min(max(x - (p * by - q * ay) / determinant, 0.0), 1.0)
        y = min(max(y - (q * ax - p * bx) / determinant, 0.0), 1.0)
    return x, y


@compile_kernel
def traverse_chains(successors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Traverse linked lists, where -1 ends a list. Return the point order, each list's length, and which are cycles."""
    has_predecessor, visited = np.zeros(len(successors), np.bool_), np.zeros(len(successors), np.bool_)
    for point in successors:
        if point >= 0:
            has_predecessor[point] = True
    order, lengths, closed = np.empty_like(successors), np.zeros_like(successors), np.zeros_like(visited)
    output_index, count = 0, 0
    for is_cycle in (False, True):
        for start in range(len(successors)):
            if not visited[start] and has_predecessor[start] == is_cycle:
                point = start
                while point >= 0 and not visited[point]:
                    order[output_index], visited[point] = point, True
                    lengths[count] += 1
                    point, output_index = successors[point], output_index + 1
                closed[count] = is_cycle
                count += 1
    return order, lengths[:count], closed[:count]
