"""The extension API: what a front end needs beyond the public names of `cardioviz`.

The napari plugin imports the library only as `import cardioviz as cv` and `from cardioviz.extension import ...`.
"""

from cardioviz.analysis.waves import read_nodes
from cardioviz.cells.aliev_panfilov import PRESETS
from cardioviz.core.parameters import Parameter, get_parameters
from cardioviz.core.progress import Reporter
from cardioviz.core.units import format_model_time
from cardioviz.core.worker import WorkerProcess
from cardioviz.export.video import write_pictures
from cardioviz.inference.inpainting.checks import MAX_ERROR as MAX_RELIABLE_SPREAD
from cardioviz.inference.inpainting.examples import simulate_camera, simulate_example
from cardioviz.inference.inpainting.surfaces import LAYERS as WALL_LAYER_COUNT
from cardioviz.io.estimates import write_estimate
from cardioviz.movies.camera.reading import has_recording_metadata
from cardioviz.movies.checks import DIVERGENCE_ERROR
from cardioviz.networks.catalogue import find_weights
from cardioviz.networks.limits import MU2 as TRAINED_MU2
from cardioviz.ppg.recording import MAX_RATE
from cardioviz.ppg.screening import CORRECTIONS, DISCLAIMER
from cardioviz.ppg.windows import WINDOW_RATE, WINDOW_SECONDS
from cardioviz.sessions.bulk_study import BulkStudy
from cardioviz.sessions.cell_protocols import CELL_PROTOCOLS, TRACE_CHARTS, Chart
from cardioviz.sessions.cell_study import CellStudy, measure_beats
from cardioviz.sessions.ep_scene import EpScene
from cardioviz.sessions.ep_script import format_ep_script
from cardioviz.sessions.ep_study import MAPS as EP_MAPS
from cardioviz.sessions.ep_study import Protocol as EpProtocol
from cardioviz.sessions.files import FILE_SUFFIXES, is_saved_work, read_work
from cardioviz.sessions.frame import PANES
from cardioviz.sessions.heart_scene import HeartScene
from cardioviz.sessions.heart_study import HeartStudy
from cardioviz.sessions.inpainting_study import InpaintingStudy, compute_denoising_panes
from cardioviz.sessions.inspector import Trace
from cardioviz.sessions.live_ecg import LiveEcg
from cardioviz.sessions.measurement import MEASUREMENTS, Measurement, concatenate_tables
from cardioviz.sessions.ppg_review import PPGReview, RecordingSource, count_entropies, score_against_labels
from cardioviz.sessions.regime_image import REGIME_LEGEND, render_regime_image
from cardioviz.sessions.run_source import RunSource
from cardioviz.simulation.heart.repolarisation import get_default_apd
from cardioviz.storage.atomic import require_writable
from cardioviz.storage.saving import save_with_view
from cardioviz.viz import colours, ecg_paper, ppg_summary
from cardioviz.viz.heart_surface import HeartSurface, has_heart_surface
from cardioviz.viz.map_scales import compute_map_scale, is_activation
from cardioviz.viz.pictures import render_thumbnail

__all__ = [
    "CELL_PROTOCOLS",
    "CORRECTIONS",
    "DISCLAIMER",
    "DIVERGENCE_ERROR",
    "EP_MAPS",
    "FILE_SUFFIXES",
    "MAX_RATE",
    "MAX_RELIABLE_SPREAD",
    "MEASUREMENTS",
    "PANES",
    "PRESETS",
    "REGIME_LEGEND",
    "TRACE_CHARTS",
    "TRAINED_MU2",
    "WALL_LAYER_COUNT",
    "WINDOW_RATE",
    "WINDOW_SECONDS",
    "BulkStudy",
    "CellStudy",
    "Chart",
    "EpProtocol",
    "EpScene",
    "HeartScene",
    "HeartStudy",
    "HeartSurface",
    "InpaintingStudy",
    "LiveEcg",
    "Measurement",
    "PPGReview",
    "Parameter",
    "RecordingSource",
    "Reporter",
    "RunSource",
    "Trace",
    "WorkerProcess",
    "colours",
    "compute_denoising_panes",
    "compute_map_scale",
    "concatenate_tables",
    "count_entropies",
    "ecg_paper",
    "find_weights",
    "format_ep_script",
    "format_model_time",
    "get_default_apd",
    "get_parameters",
    "has_heart_surface",
    "has_recording_metadata",
    "is_activation",
    "is_saved_work",
    "measure_beats",
    "ppg_summary",
    "read_nodes",
    "read_work",
    "render_regime_image",
    "render_thumbnail",
    "require_writable",
    "save_with_view",
    "score_against_labels",
    "simulate_camera",
    "simulate_example",
    "write_estimate",
    "write_pictures",
]
