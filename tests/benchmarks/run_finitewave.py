"""finitewave on the named problems, in both of its precisions."""

import sys

import finitewave as fw
import numpy as np
from problems import D_ACROSS, D_ALONG, DT, DX, EPS0, MU1, MU2, PROBLEMS, A, K, report


def run_problem(name, precision):
    problem = PROBLEMS[name]()
    inner = (slice(1, -1),) * problem.mask.ndim
    tissue = fw.CardiacTissue([side + 2 for side in problem.mask.shape])  # it blanks the outermost layer
    tissue.mesh = np.pad(problem.mask, 1).astype(np.int8)
    model = fw.AlievPanfilov()
    if problem.fibres is not None:
        tissue.fibers = np.pad(problem.fibres, [(1, 1)] * 3 + [(0, 0)], mode="edge")
        model.stencil = model.select_stencil(tissue)
        model.stencil.D_al, model.stencil.D_ac = D_ALONG, D_ACROSS
    model.k, model.a, model.eps, model.mu1, model.mu2 = K, A, EPS0, MU1, MU2
    model.dt, model.dr, model.t_max = DT, DX, (problem.steps - 0.5) * DT
    model.cardiac_tissue, model.prog_bar, model.npfloat = tissue, False, precision
    model.initialize()
    u0, r0 = problem.get_initial_state()

    def reset():
        model.u[inner], model.v[inner], model.t, model.step = u0, r0, 0, 0

    report(name, problem, reset, lambda: model.run(initialize=False), lambda: model.u[inner], 3)


if __name__ == "__main__":
    for problem_name in sys.argv[1:]:
        run_problem(problem_name, "float32")
        run_problem(problem_name, "float64")
