"""Generated fibrillation on ventricles or an atrium in mm, for any cell model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from cardioviz.analysis.episodes import Episode, record_episode
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.progress import Progress, Reporter, make_monotonic, scale_progress
from cardioviz.core.trust import Trust
from cardioviz.core.units import SPACING
from cardioviz.geometry.importing import NETWORK_WIDTH
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.heart import generate_heart
from cardioviz.inference.phase_mapping import ReentrantCycle, map_to_cell, measure_reentrant_cycle, measure_source_cycle
from cardioviz.movies.movie import GeneratedMovie, Movie
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import FRAMES
from cardioviz.networks.limits import SIDE_MULTIPLE
from cardioviz.simulation.ionic.conduction import calibrate_tissue
from cardioviz.simulation.simulate import simulate

MAX_DRAWS, MAX_ROUNDS, SETTLING_CYCLES, MIN_SHEET_SIDE, MAX_SHEET_SIDE = 4, 3, 4, 64, 256
VENTRICULAR_HZ, ATRIAL_HZ = (4.0, 7.0), (4.0, 12.0)  # in human fibrillation
MIN_HUMAN_SIZE_MM = 40.0


def generate_fibrillation(
    tissue: Tissue,
    cell: IonicModel,
    interval: float,
    seed: int,
    draw_sheet: Callable[..., Movie],
    options: dict[str, Any],
    progress: Reporter,
) -> GeneratedMovie:
    """Map a network's waves onto `cell`, and let the solver settle them. A draw that dies out is replaced."""
    tissue, report = calibrate_tissue(tissue, cell), make_monotonic(progress)
    cycle = measure_reentrant_cycle(tissue, cell)
    for draw in range(MAX_DRAWS):
        draw_seed = int(np.random.SeedSequence([seed, draw]).generate_state(1)[0] >> 1)
        if tissue.is_grid:
            heart = generate_heart(_convert_to_model_units(tissue), seed=draw_seed, **options)
            source, fields, origin = heart.model, heart.state.stack_fields(), heart.origin
        else:
            source = AlievPanfilov.preset("chaotic")
            pixel_mm = np.sqrt(np.prod(cycle.wavelength)) * SPACING / measure_source_cycle(source).wavelength[0]
            positions = _flatten_surface(tissue.coordinates) / pixel_mm
            side = SIDE_MULTIPLE * int(
                np.clip(2 * abs(positions).max(), MIN_SHEET_SIDE, MAX_SHEET_SIDE) / SIDE_MULTIPLE
            )
            clip = draw_sheet(Tissue.sheet(side), source, seed=draw_seed)
            frame, origin = clip[-1].stack_fields(), clip.origin
            fields = np.array(
                [scipy.ndimage.map_coordinates(own, positions + side / 2, order=1, mode="mirror") for own in frame]
            )
        start = map_to_cell(fields[0], fields[1], source, cycle)
        duration = round(SETTLING_CYCLES * cycle.cycle_length, -1)
        for round_index in range(MAX_ROUNDS):  # the rate takes a second or two to settle
            episode = record_episode(tissue, cell, start, duration, progress=scale_progress(report, 0, 1.02))
            start, trust = episode.movie[-1], _assess_episode(episode, cycle, round_index * duration, draw)
            if trust.accepted or not episode.is_sustained:
                break
        if episode.is_sustained:
            break
    movie = simulate(tissue, cell, State(start.fields, trust=trust), (FRAMES - 1) * interval, interval)
    report(Progress(1.0))
    origin = origin and replace(origin, task="generate")
    return movie.as_generated(trust, seed, origin).replace_attributes(final_state=movie.final_state)


def _convert_to_model_units(tissue: Tissue) -> Tissue:
    """Return the intact ventricles at the scale of the heart network, on the same grid."""
    size = np.ptp(np.argwhere(tissue.intact_mask), axis=0).max() + 1
    units = {"length_unit": "model", "d_along": 1.0, "d_across": 0.25, "diffusivity_map": None}
    return replace(tissue, mask=tissue.intact_mask, fibres=None, spacing=SPACING * (NETWORK_WIDTH - 4) / size, **units)  # type: ignore[arg-type]


def _flatten_surface(points: np.ndarray) -> np.ndarray:
    """Return (2, n) positions in an equidistant azimuthal projection, whose torn pole is the widest opening."""
    offsets = points - points.mean(0)
    radii = np.linalg.norm(offsets, axis=1).clip(1e-9)
    directions = offsets / radii[:, None]
    candidates = scipy.stats.uniform_direction(3).rvs(500, random_state=0)
    pole = -candidates[scipy.spatial.KDTree(directions).query(candidates)[0].argmax()]
    across = scipy.linalg.null_space(pole[None]).T @ directions.T
    return (
        across / np.linalg.norm(across, axis=0).clip(1e-9) * np.arccos((directions @ pole).clip(-1, 1)) * radii.mean()
    )


def _assess_episode(episode: Episode, cycle: ReentrantCycle, earlier_ms: float, redraws: int) -> Trust:
    tissue, duration = episode.movie.tissue, earlier_ms + float(episode.ecg["time_ms"].iloc[-1])
    size = float(np.ptp(tissue.locate_nodes(np.flatnonzero(tissue.mask)), axis=0).max())
    period = episode.cycle_length_ms if episode.is_sustained else cycle.cycle_length
    frequency, wavelength = 1000 / period, float(np.sqrt(np.prod(cycle.wavelength))) * period / cycle.cycle_length
    low, high = VENTRICULAR_HZ if tissue.is_grid else ATRIAL_HZ
    measures = f"{frequency:.1f} Hz with a wavelength of {wavelength:.0f} mm"
    if not episode.is_sustained:
        fault = (
            f"Re-entry ended within {earlier_ms + episode.activity_ms:.0f} ms, as in each attempt. This cell would "
            f"turn at {measures}, in tissue {size:.0f} mm across. Shorten the APD, or lower the velocity."
        )
    elif size > MIN_HUMAN_SIZE_MM and not low <= round(frequency, 1) <= high:
        change = "Shorten" if frequency < low else "Lengthen"
        fault = f"Re-entry runs at {measures}, but human fibrillation at {low:g} to {high:g} Hz. {change} the APD."
    elif wavelength > size:
        fault = f"Re-entry runs at {measures}, too long for fibrillation in {size:.0f} mm of tissue: it is a flutter."
    else:
        fault = ""
    success = f"The solver has kept the network's waves turning for {duration:.0f} ms, at {measures}."
    scores = {"frequency_hz": frequency, "wavelength": wavelength, "settling_time": duration, "redraws": redraws}
    return Trust(not fault, fault or success, scores)
