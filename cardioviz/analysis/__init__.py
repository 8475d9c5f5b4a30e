"""Measurements on any movie of waves: simulated, generated or recorded.

>>> import cardioviz as cv
>>> tissue = cv.Tissue.sheet(64)
>>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=100)
>>> int(cv.analysis.rotor_count(movie[-1]))
1
"""

from cardioviz.analysis.alternans import compute_alternans, find_nodal_lines
from cardioviz.analysis.alternans_scan import scan_alternans
from cardioviz.analysis.beat_tables import average_beats, detect_beats
from cardioviz.analysis.beats import activation_time, apd, isochrones
from cardioviz.analysis.conduction import Velocity, find_conduction_block, fit_anisotropy, velocity
from cardioviz.analysis.ecg import compute_catheter_electrograms, compute_ecg, place_electrodes
from cardioviz.analysis.ecg_intervals import measure_ecg_intervals
from cardioviz.analysis.eikonal_beats import predict_activation, predict_ecg
from cardioviz.analysis.ensembles import ensemble, sweep
from cardioviz.analysis.episodes import Episode, record_episode
from cardioviz.analysis.filament_tracing import filaments
from cardioviz.analysis.inducibility import map_inducibility, sweep_pacing_sites
from cardioviz.analysis.induction import induce_arrhythmia
from cardioviz.analysis.leads import electrograms, pseudo_ecg
from cardioviz.analysis.maps import Map
from cardioviz.analysis.pacing import paced_cable, restitution
from cardioviz.analysis.phases import phase
from cardioviz.analysis.populations import pace_population
from cardioviz.analysis.preprocessing.record import Preprocessing
from cardioviz.analysis.restitution_protocols import measure_restitution
from cardioviz.analysis.rotor_density import compute_rotor_density
from cardioviz.analysis.rotors import lifetimes, rotor_count, singularities, tracks
from cardioviz.analysis.spectra import dominant_frequency
from cardioviz.analysis.tables import regimes, write_table
from cardioviz.analysis.transients import (
    compute_amplitude,
    compute_decay_time,
    compute_latency,
    compute_ratio,
    compute_rise_time,
    compute_snr,
)
from cardioviz.analysis.vulnerability import scan_vulnerable_window
from cardioviz.analysis.waves import Waves, read

__all__ = [
    "Episode",
    "Map",
    "Preprocessing",
    "Velocity",
    "Waves",
    "activation_time",
    "apd",
    "average_beats",
    "compute_alternans",
    "compute_amplitude",
    "compute_catheter_electrograms",
    "compute_decay_time",
    "compute_ecg",
    "compute_latency",
    "compute_ratio",
    "compute_rise_time",
    "compute_rotor_density",
    "compute_snr",
    "detect_beats",
    "dominant_frequency",
    "electrograms",
    "ensemble",
    "filaments",
    "find_conduction_block",
    "find_nodal_lines",
    "fit_anisotropy",
    "induce_arrhythmia",
    "isochrones",
    "lifetimes",
    "map_inducibility",
    "measure_ecg_intervals",
    "measure_restitution",
    "pace_population",
    "paced_cable",
    "phase",
    "place_electrodes",
    "predict_activation",
    "predict_ecg",
    "pseudo_ecg",
    "read",
    "record_episode",
    "regimes",
    "restitution",
    "rotor_count",
    "scan_alternans",
    "scan_vulnerable_window",
    "singularities",
    "sweep",
    "sweep_pacing_sites",
    "tracks",
    "velocity",
    "write_table",
]
