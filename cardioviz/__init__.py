"""Cardiac waves from a fast solver and from a diffusion model, with a verdict on each generated result.

>>> import cardioviz as cv
>>> tissue, model = cv.Tissue.sheet(128), cv.AlievPanfilov.preset("chaotic")
>>> clip = cv.generate(tissue, model, seed=0)
>>> solved = cv.simulate(tissue, model, clip[-1], duration=90, interval=3)
>>> dreamt = cv.forecast(tissue, model, clip, duration=90, interval=3)
>>> dreamt.trust.accepted
True
"""

from cardioviz import analysis, ppg
from cardioviz.analysis.studies import Study, measure_study
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel, list_cell_models, load_cell_model
from cardioviz.cells.model import CellModel
from cardioviz.core.errors import CardiovizError, InputError, OutOfRangeError, ResourceError
from cardioviz.core.progress import Progress
from cardioviz.core.trust import Origin, Trust
from cardioviz.export.movies import export
from cardioviz.export.ppg_report import write_ppg_report
from cardioviz.export.studies import run_study
from cardioviz.geometry import resampling  # noqa: F401
from cardioviz.geometry.fibres import with_helix
from cardioviz.geometry.importing import from_mesh
from cardioviz.geometry.meshing import surface_classes
from cardioviz.geometry.particles import Particles
from cardioviz.geometry.sampling import refine
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.template import ventricles
from cardioviz.geometry.tissue import Tissue
from cardioviz.inference.fitting.fit import SimulationFit, fit_simulation
from cardioviz.inference.forecast import forecast
from cardioviz.inference.generate import generate
from cardioviz.inference.heart import Heart, generate_heart
from cardioviz.inference.inpainting.inpaint import inpaint
from cardioviz.inference.inpainting.masks import between_electrodes, centred_square, dead_pixels
from cardioviz.inference.inpainting.reconstruct import reconstruct
from cardioviz.inference.inpainting.recordings.denoise import denoise_movie
from cardioviz.inference.inpainting.recordings.extrapolate import extrapolate_movie
from cardioviz.inference.inpainting.results import Filled, Restored, Volume
from cardioviz.movies.camera import CameraMovie, read_camera_movie
from cardioviz.movies.loading import load
from cardioviz.movies.meshes import to_pyvista
from cardioviz.movies.movie import GeneratedMovie, Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.movies.transfer import transfer
from cardioviz.sessions import notebook_display, saved_types  # noqa: F401  # they register handlers
from cardioviz.sessions.cell_lab import CellLab
from cardioviz.sessions.ep_study import EpStudy
from cardioviz.sessions.frame import Frame
from cardioviz.sessions.inspector import MovieInspector
from cardioviz.sessions.lab import Lab
from cardioviz.sessions.live import LiveRun
from cardioviz.sessions.notebook import NotebookLab
from cardioviz.sessions.treatment import Treatment
from cardioviz.simulation import resolution  # noqa: F401
from cardioviz.simulation.batch import Batch, simulate_batch
from cardioviz.simulation.heart.activation import make_pacing_stimuli, make_sinus_stimuli
from cardioviz.simulation.heart.repolarisation import assign_apd
from cardioviz.simulation.initial_conditions import plane_wave, rest, rotors, spiral
from cardioviz.simulation.ionic.conduction import calibrate_tissue
from cardioviz.simulation.ionic.cross_field import make_cross_field_stimuli
from cardioviz.simulation.ionic.pacing import pace_cell
from cardioviz.simulation.ionic.steady_state import pace_to_steady_state
from cardioviz.simulation.protocols import pacing, s1s2
from cardioviz.simulation.simulate import simulate, stable_dt
from cardioviz.simulation.streaming import simulate_to
from cardioviz.storage.saving import save
from cardioviz.viz.ecg_paper import plot_ecg
from cardioviz.viz.map_scales import align_maps
from cardioviz.viz.view import view

__all__ = [
    "AlievPanfilov",
    "Batch",
    "CameraMovie",
    "CardiovizError",
    "CellLab",
    "CellModel",
    "EpStudy",
    "Filled",
    "Frame",
    "GeneratedMovie",
    "Heart",
    "InputError",
    "IonicModel",
    "Lab",
    "LiveRun",
    "Movie",
    "MovieInspector",
    "NotebookLab",
    "Origin",
    "OutOfRangeError",
    "Particles",
    "Progress",
    "ResourceError",
    "Restored",
    "SimulationFit",
    "State",
    "Stimulus",
    "Study",
    "Surface",
    "Tissue",
    "Treatment",
    "Trust",
    "Volume",
    "align_maps",
    "analysis",
    "assign_apd",
    "between_electrodes",
    "calibrate_tissue",
    "centred_square",
    "dead_pixels",
    "denoise_movie",
    "export",
    "extrapolate_movie",
    "fit_simulation",
    "forecast",
    "from_mesh",
    "generate",
    "generate_heart",
    "inpaint",
    "list_cell_models",
    "load",
    "load_cell_model",
    "make_cross_field_stimuli",
    "make_pacing_stimuli",
    "make_sinus_stimuli",
    "measure_study",
    "pace_cell",
    "pace_to_steady_state",
    "pacing",
    "plane_wave",
    "plot_ecg",
    "ppg",
    "read_camera_movie",
    "reconstruct",
    "refine",
    "rest",
    "rotors",
    "run_study",
    "s1s2",
    "save",
    "simulate",
    "simulate_batch",
    "simulate_to",
    "spiral",
    "stable_dt",
    "surface_classes",
    "to_pyvista",
    "transfer",
    "ventricles",
    "view",
    "with_helix",
    "write_ppg_report",
]
