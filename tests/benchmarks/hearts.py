"""Speed and quality of hearts. $CARDIOVIZ_SHARED must name the directory with the meshes."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pyvista as pv
import scipy
from generative import time_ms

import cardioviz as cv

SHARED = Path(os.environ["CARDIOVIZ_SHARED"])
MESHES = [SHARED / "data/heart" / name for name in ("cobiveco_mean_biv.vtp", "sphinxsys_biv.stl")]


def is_fibrillating(heart, **options):
    return heart.evolve(300, 300, **options).u[-1].max() > 0.3


def measure_speed():
    for precision in ("auto", "float32"):
        cv.generate_heart(precision=precision)
        start = time.perf_counter()
        redraws = sum(cv.generate_heart(seed=seed, precision=precision).trust.scores["redraws"] for seed in range(16))
        print(
            f"generate_heart, {precision}: {(time.perf_counter() - start) / 16 * 1000:.0f} ms, {redraws} redraws in 16"
        )
    for path in MESHES:
        for resolution in (None, 0.7):
            start = time.perf_counter()
            print(path.name, cv.from_mesh(path, resolution), f"{time.perf_counter() - start:.2f} s")
    heart = cv.generate_heart()
    for solver in ("grid", "particles"):
        print(f"300 units, {solver}: {time_ms(lambda solver=solver: heart.evolve(solver=solver), 1):.0f} ms")


def measure_quality():
    for a in (0.1, 0.2):
        hearts = [cv.generate_heart(a=a, seed=seed) for seed in range(100, 132)]
        intact = sum(scipy.ndimage.label(h.tissue.mask)[1] == 1 and h.tissue.anatomy.cavity_count == 2 for h in hearts)
        redrawn = sum(heart.trust.scores["redraws"] > 0 for heart in hearts)
        print(
            f"a={a}: of 32, {intact} intact, {sum(map(is_fibrillating, hearts))} fibrillate, {redrawn} redrawn",
            flush=True,
        )
    for path in MESHES:
        for rotated in (False, True):
            sustained = redrawn = 0
            for seed in range(10):
                mesh = pv.read(path)
                if rotated:
                    mesh.points = scipy.spatial.transform.Rotation.random(rng=seed).apply(mesh.points) / 1000
                heart = cv.generate_heart(cv.from_mesh(mesh), seed=seed)
                sustained += is_fibrillating(heart) and scipy.ndimage.label(heart.tissue.mask)[1] == 1
                redrawn += heart.trust.scores["redraws"] > 0
            line = f"{path.name}, rotated {rotated}: {sustained} of 10 connected and fibrillate, {redrawn} redrawn"
            if "class" in mesh.point_data:
                line += f", classes agree on {np.mean(cv.surface_classes(heart.tissue, mesh) == mesh['class']):.1%}"
            print(line, flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "quality"]:
        {"speed": measure_speed, "quality": measure_quality}[part]()
