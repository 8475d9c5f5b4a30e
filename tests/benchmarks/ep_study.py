"""Hearts in mm: python ep_study.py [--beats] [--geodesics] [--speed] [--fibrillation SEEDS] [--finitewave PYTHON].

CARDIOVIZ_SHARED must name the directory that holds data/heart.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pyvista as pv
import scipy
from measurements import run_peer

import cardioviz as cv
from cardioviz import analysis

DIRECTORY = Path(os.environ["CARDIOVIZ_SHARED"], "data", "heart")
VENTRICLES, ATRIA = (
    ("cobiveco_mean_biv.vtp", "sphinxsys_biv.stl"),
    ("lausm_left_atrium.vtk", "fibernet_left_atrium.vtk"),
)
CELL = cv.load_cell_model("mitchell-schaeffer")


def load_study(name):
    return cv.EpStudy(cv.Tissue.from_mesh(DIRECTORY / name))


def measure_arrivals(tissue, cell, stimuli, duration):
    return analysis.activation_time(cv.simulate(tissue, cell, duration=duration, interval=2, stimuli=stimuli))


def compare_eikonal(predicted, solved):
    return f"eikonal differs by {np.nanmean(abs(predicted.values - solved.values)) / np.nanmean(solved):.1%}"


def report_beats():
    for name in VENTRICLES:
        study = load_study(name)
        for rhythm in ("sinus", "left-block"):
            own = study.change_protocol(rhythm=rhythm).run()
            ecg, leads = own.result.ecg, ["II", "V6", "aVR", "V1"]
            areas = [(2 * ecg[part][leads].sum()).round().tolist() for part in (ecg.time_ms < 110, ecg.time_ms > 150)]
            eikonal = compare_eikonal(own.predict_beat()[0], own.compute_map("activation"))
            print(f"{name}, {rhythm}: {analysis.measure_ecg_intervals(ecg)}; QRS and T of {leads} {areas}; {eikonal}")
        solved = measure_arrivals(study.tissue, CELL, cv.make_pacing_stimuli(study.tissue, CELL, study.site), 320)
        last = np.quantile(np.nan_to_num(solved.values[study.tissue.mask], nan=1e9), 0.99)
        print(f"{name}, apex: 99% in {last:.0f} ms; {compare_eikonal(study.predict_beat(study.site)[0], solved)}")


def compute_geodesics(mesh, source):
    """Return distances to the mesh's points, on a graph that crosses each triangle between points on its edges."""
    corners = mesh.points[mesh.regular_faces].astype(float)
    shares = np.arange(6)[:, None, None, None] / 6
    samples = (corners * (1 - shares) + np.roll(corners, 1, 1) * shares).swapaxes(0, 1).reshape(len(corners), -1, 3)
    points, nodes = np.unique(samples.reshape(-1, 3).round(4), axis=0, return_inverse=True)
    pairs = np.unique(
        np.sort(nodes.reshape(len(corners), -1)[:, np.transpose(np.triu_indices(18, 1))]) @ [len(points), 1]
    )
    ends = np.divmod(pairs, len(points))
    graph = scipy.sparse.csr_array(
        (np.linalg.norm(points[ends[0]] - points[ends[1]], axis=1), ends), (len(points),) * 2
    )
    tree = scipy.spatial.KDTree(points)
    return scipy.sparse.csgraph.dijkstra(graph, False, tree.query(source)[1])[tree.query(mesh.points)[1]]


def report_geodesics():
    meshes = {name: pv.read(DIRECTORY / name).extract_surface(algorithm=None) for name in ATRIA}
    for name, mesh in ({"sphere": pv.Sphere(radius=25, theta_resolution=60, phi_resolution=60)} | meshes).items():
        tissue, source = (
            cv.Tissue.from_mesh(mesh, kind="surface").assign_velocity(60),
            mesh.points[len(mesh.points) // 2],
        )
        solved = measure_arrivals(tissue, CELL, cv.make_pacing_stimuli(tissue, CELL, source), 220)
        times = solved.values[scipy.spatial.KDTree(tissue.coordinates).query(mesh.points)[1]]
        expected = compute_geodesics(mesh, source) / 0.6
        errors = abs(times / expected.clip(1) - 1)[expected > 20 / 0.6]
        eikonal = compare_eikonal(analysis.predict_activation(tissue, CELL, source), solved)
        print(f"{name}: errors beyond 20 mm, median and 95%: {np.quantile(errors, [0.5, 0.95])}; {eikonal}")


def report_speed(finitewave):
    for name in (VENTRICLES[0], ATRIA[1]):
        start, study = time.perf_counter(), load_study(name)
        study.predict_beat(study.site)
        print(f"{name}: {study.tissue}, {time.perf_counter() - start:.1f} s from the file to the first map")
        tissue, durations = cv.calibrate_tissue(study.tissue, CELL), []
        for site in tissue.coordinates[tissue.mask][::4001][:10]:
            start = time.perf_counter()
            study.predict_beat(site)
            durations.append(time.perf_counter() - start)
        print(
            f"  eikonal map and ECG: median {1000 * np.median(durations):.0f} ms, worst {1000 * max(durations):.0f} ms"
        )
        starts = {"paced": {"stimuli": cv.make_pacing_stimuli(tissue, CELL, study.site)}}
        starts["re-entry"] = {"state": cv.rotors(tissue, 0, CELL)}
        cv.simulate(tissue, CELL, duration=1)
        for label, options in starts.items():
            wall, processor = time.perf_counter(), time.process_time()
            movie = cv.simulate(tissue, CELL, duration=1000, interval=50, **options)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(f"  one second, {label}: {wall:.1f} s, {processor:.1f} s of processor time")
        if finitewave and tissue.is_grid:
            medium = {"mask": tissue.mask, "fibres": tissue.fibres, "diffusivities": (tissue.d_along, tissue.d_across)}
            theirs = run_peer(finitewave, "finitewave_heart", **medium, dt=movie.dt, spacing=tissue.spacing)["seconds"]
            print(f"  finitewave: {theirs:.0f} s of processor time ({theirs / processor:.1f}x)")


def report_fibrillation(seed_count, names):
    for name in names:
        study = load_study(name)
        cell = study.make_cell(is_fibrillating=True)
        for seed in range(seed_count):
            clip = cv.generate(study.tissue, cell, seed=seed)
            episode = analysis.record_episode(study.tissue, cell, clip[-1], 5000)
            frequency = np.nanmedian(analysis.dominant_frequency(episode.movie))
            print(f"{name}, seed {seed}: accepted {clip.trust.accepted}, {frequency:.1f} Hz. {episode}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--beats", "--geodesics", "--speed"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--fibrillation", type=int, default=0, metavar="SEEDS")
    parser.add_argument("--meshes", nargs="+", default=VENTRICLES, help="for --fibrillation")
    parser.add_argument("--finitewave", metavar="PYTHON")
    arguments = parser.parse_args()
    if arguments.beats:
        report_beats()
    if arguments.geodesics:
        report_geodesics()
    if arguments.speed:
        report_speed(arguments.finitewave)
    if arguments.fibrillation:
        report_fibrillation(arguments.fibrillation, arguments.meshes)
