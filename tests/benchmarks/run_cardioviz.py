"""`cv.simulate` on the named problems, checks and copies included. The device is $DEVICE, or the CPU."""

import os
import sys

from problems import D_ACROSS, D_ALONG, DT, DX, EPS0, MU1, MU2, PROBLEMS, A, K, report

import cardioviz as cv


def convert_problem(problem):
    """The tissue, model and state, in (z, y, x) order."""
    fibres = None if problem.fibres is None else problem.fibres.transpose(2, 1, 0, 3)[..., ::-1]
    tissue = cv.Tissue(problem.mask.T, DX, fibres, D_ALONG, D_ACROSS)
    return tissue, cv.AlievPanfilov(K, A, EPS0, MU1, MU2), cv.State(*(field.T for field in problem.get_initial_state()))


def run_problem(name):
    problem, movies = PROBLEMS[name](), []
    arguments = *convert_problem(problem), problem.steps * DT, problem.steps * DT, DT, os.environ.get("DEVICE", "cpu")
    report(name, problem, movies.clear, lambda: movies.append(cv.simulate(*arguments)), lambda: movies[0].u[-1].T, 15)


if __name__ == "__main__":
    for problem_name in sys.argv[1:]:
        run_problem(problem_name)
