"""The CPU solver beside its peers, each at its best thread count, in million tissue nodes a second."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from problems import PROBLEMS

PEER_PROBLEMS = {"devito": ["128²", "512²", "bulk"], "finitewave": ["128²", "512²", "bulk", "heart 64³", "heart 128³"]}


def measure_best_rates(solver, python, names, thread_counts):
    results = {}
    for threads in thread_counts:
        variables = {"OMP_NUM_THREADS": str(threads), "NUMBA_NUM_THREADS": str(threads), "DEVITO_LANGUAGE": "openmp"}
        command = [python, Path(__file__).with_name(f"run_{solver}.py"), *names]
        output = subprocess.check_output(command, env=os.environ | variables, text=True)
        for line in map(json.loads, output.splitlines()):
            results[line["name"]] = max(line, results.get(line["name"], line), key=lambda result: result["rate"])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEER_PROBLEMS:
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"the Python of an environment that has {peer}")
    pythons = {peer: python for peer, python in vars(parser.parse_args()).items() if python}
    ours = measure_best_rates("cardioviz", sys.executable, PROBLEMS, [os.cpu_count()])
    peers = {
        peer: measure_best_rates(peer, python, PEER_PROBLEMS[peer], {1, os.cpu_count()})
        for peer, python in pythons.items()
    }
    for name, own in ours.items():
        line = f"{name:14} {own['rate']:6.0f} ({1e3 * own['seconds']:.1f} ms, first {1e3 * own['first']:.0f} ms)"
        line += f", mean u {own['mean_u']:.5f}"
        for peer, results in peers.items():
            if other := results.get(name):
                line += f" | {peer} {other['rate']:.0f}: {own['rate'] / other['rate']:.1f}x, u {other['mean_u']:.5f}"
        print(line)


if __name__ == "__main__":
    main()
