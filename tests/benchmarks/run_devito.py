"""Devito on the named problems. Its hand-written stencils take no scars, and only fibres that lie in the x-y plane."""

import sys

import devito as dv
import numpy as np
from problems import D_ACROSS, D_ALONG, DT, DX, EPS0, MU1, MU2, PROBLEMS, A, K, report


def run_problem(name):
    problem = PROBLEMS[name]()
    shape = problem.mask.shape
    grid = dv.Grid(shape=shape, dtype=np.float32)
    u, r = dv.TimeFunction(name="u", grid=grid, space_order=2), dv.TimeFunction(name="r", grid=grid, space_order=0)
    t, dims = grid.stepping_dim, grid.dimensions

    def get_neighbour(*shift):
        return u[(t, *(dim + step for dim, step in zip(dims, (*shift, 0), strict=False)))]

    if problem.fibres is None:
        diffusion = get_neighbour(1, 0) + get_neighbour(-1, 0) + get_neighbour(0, 1) + get_neighbour(0, -1) - 4 * u
    else:
        fx, fy, _ = np.moveaxis(problem.fibres, -1, 0)
        dxx, dyy, dxy = (dv.Function(name=part, grid=grid, space_order=0) for part in ("dxx", "dyy", "dxy"))
        extra = D_ALONG - D_ACROSS
        dxx.data[:], dyy.data[:], dxy.data[:] = D_ACROSS + extra * fx**2, D_ACROSS + extra * fy**2, extra * fx * fy
        diffusion = (
            dxx * (get_neighbour(1, 0) + get_neighbour(-1, 0) - 2 * u)
            + dyy * (get_neighbour(0, 1) + get_neighbour(0, -1) - 2 * u)
            + D_ACROSS * (get_neighbour(0, 0, 1) + get_neighbour(0, 0, -1) - 2 * u)
            + 0.5 * dxy * (get_neighbour(1, 1) + get_neighbour(-1, -1) - get_neighbour(1, -1) - get_neighbour(-1, 1))
        )
    equations = [
        dv.Eq(u.forward, u + DT * (diffusion / DX**2 - K * u * (u - A) * (u - 1) - u * r)),
        dv.Eq(r.forward, r + DT * (EPS0 + MU1 * r / (u + MU2)) * (K * u * (A + 1 - u) - r)),
    ]

    def get_layer(axis, index):
        return u[(t + 1, *dims[:axis], index, *dims[axis + 1 :])]

    for axis, side in enumerate(shape):
        equations += [
            dv.Eq(get_layer(axis, -1), get_layer(axis, 0)),
            dv.Eq(get_layer(axis, side), get_layer(axis, side - 1)),
        ]
    operator, (u0, r0) = dv.Operator(equations), problem.get_initial_state()

    def reset():
        u.data_with_halo[:] = np.pad(u0, 2, mode="edge")
        r.data[0] = r0

    report(name, problem, reset, lambda: operator.apply(time_M=problem.steps - 1), lambda: np.array(u.data[0]), 15)


if __name__ == "__main__":
    dv.configuration["log-level"] = "ERROR"
    for problem_name in sys.argv[1:]:
        run_problem(problem_name)
