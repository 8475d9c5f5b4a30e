"""Every type of the saved format. Tags are fixed; changing one, or adding a field, needs a migration."""

from cardioviz.analysis.conduction import Velocity
from cardioviz.analysis.episodes import Episode
from cardioviz.analysis.maps import Grid, Map
from cardioviz.analysis.preprocessing.record import Preprocessing
from cardioviz.analysis.waves import Waves
from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.cells.ionic import IonicModel
from cardioviz.core.entropy import Costs
from cardioviz.core.trust import Origin, Trust
from cardioviz.geometry.particles import Particles
from cardioviz.geometry.surface import Surface
from cardioviz.geometry.tissue import Anatomy, Tissue
from cardioviz.inference.fitting.cell_fit import CellFit
from cardioviz.inference.fitting.fit import SimulationFit
from cardioviz.inference.forecaster import ForecastState
from cardioviz.inference.heart import Heart
from cardioviz.inference.inpainting.results import Filled, Restored, Scale, Volume
from cardioviz.movies.camera import CameraMovie
from cardioviz.movies.checks import Residual
from cardioviz.movies.movie import GeneratedMovie, Movie
from cardioviz.movies.state import State
from cardioviz.movies.stimulus import Stimulus
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.screening import Screening
from cardioviz.sessions.cell_frame import CellFrame
from cardioviz.sessions.cell_lab import CellLab, CellLabState
from cardioviz.sessions.cell_protocols import ProtocolResult
from cardioviz.sessions.cell_study import CellStudy
from cardioviz.sessions.ep_study import EpStudy, Lesion, Protocol
from cardioviz.sessions.frame import Frame, Zone
from cardioviz.sessions.lab import Lab, LabState
from cardioviz.sessions.live import LiveRun, LiveRunState, Snapshot
from cardioviz.sessions.treatment import Treatment
from cardioviz.sessions.undo import UndoEntry
from cardioviz.simulation.batch import Batch
from cardioviz.storage.schema import SNAPSHOT_GETTERS, register_type

TISSUE = "mask spacing fibres d_along d_across affine mm_per_unit anatomy"
TISSUE += " length_unit has_diffusivity velocity diffusivity_map"
MOVIE = "time *=fields tissue model dt stimuli time_unit trust seed origin final_state"
ESTIMATE = "mean spread draws lower upper trust seed scale origin"
MAP = "name values unit grid trust"
SCREENING = "recording p_af p_af_raw fault heart_rate beats_changed validation_entropies rule noise seed weights origin"
SCREENING += " p_rhythms heart_rate_confidence motion pulse_times p_ectopic corrections"
FORECAST_STATE = "past head_start=solver_time reference reference_age passes fresh=is_new rescue=fallback_time"
LAB_STATE = "interval seed history ahead=prefetched undo redo origin"
EP_STUDY = "source cell velocity across endocardium apd protocol lesions undone electrodes result sites report"
CELL_LAB_STATE = "interval shows_control history checkpoint undo redo scan"
PREPROCESSING = "brightness amplitude noise snr rise_frames duration_frames smoothing is_inverted is_normalized"
PREPROCESSING += " repaired_frames motion_px"
TISSUE_DIMENSIONS = {"mask": "*", "fibres": "* component", "diffusivity_map": "*", "points": "node component"}
TISSUE_DIMENSIONS |= {"triangles": "triangle corner"}
MOVIE_DIMENSIONS = {"time": "time", "*": "time *", "frames": "time *"}
# A fill lies on the user's grid, and its `movie` on the network's, so their dimensions need other names.
FILL_DIMENSIONS = dict.fromkeys(("mean", "spread", "lower", "upper", "r"), "frame row column")
FILL_DIMENSIONS |= {"draws": "draw frame row column", "hidden": "row column", "rotor_chance": "frame"}
VOLUME_DIMENSIONS = dict.fromkeys(("mean", "spread", "lower", "upper"), "*") | {"draws": "draw *"}
WINDOW_DIMENSIONS = dict.fromkeys(("p_af", "p_af_raw", "heart_rate", "beats_changed"), "window")
WINDOW_DIMENSIONS |= {"heart_rate_confidence": "window", "motion": "window", "p_rhythms": "window rhythm"}
WINDOW_DIMENSIONS |= {"pulse_times": "pulse", "p_ectopic": "pulse"}
SAMPLE_DIMENSIONS = {"signal": "sample", "acceleration": "sample component"}

register_type("AlievPanfilov", AlievPanfilov, "k a eps0 mu1 mu2", {"k": "*", "eps0": "*"})
register_type("IonicModel", IonicModel, "name source variant constants factors")
register_type("Anatomy", Anatomy, "regions long_axis", {"regions": "*"})
register_type("Tissue", Tissue, TISSUE, TISSUE_DIMENSIONS)
register_type("Particles", Particles, f"{TISSUE} points distance axes", TISSUE_DIMENSIONS)
register_type("Surface", Surface, f"{TISSUE} points distance axes triangles", TISSUE_DIMENSIONS)

register_type("State", State, "*=fields trust", {"*": "*"})
register_type("Stimulus", Stimulus, "mask time duration current", {"mask": "*"})
register_type("Movie", Movie, MOVIE, MOVIE_DIMENSIONS, ("*",))
register_type("CameraMovie", CameraMovie, "frames interval_ms pixel_mm time trust", MOVIE_DIMENSIONS, ("frames",))
register_type("Waves", Waves, f"{MOVIE} grid is_state preprocessing", MOVIE_DIMENSIONS)
register_type("GeneratedMovie", GeneratedMovie, MOVIE, MOVIE_DIMENSIONS, ("*",))
register_type(
    "Batch", Batch, "time *=fields tissues models dt stimuli trusts final_states", {"time": "time", "*": "run time *"}
)

register_type("Trust", Trust, "accepted reason scores")
register_type("Origin", Origin, "task weights options")
register_type("Residual", Residual, "error patch_error place=index")
register_type("Heart", Heart, "tissue model state trust seed origin")
register_type("Scale", Scale, "interval stride zoom inverted period wavelength")
register_type("Filled", Filled, f"{ESTIMATE} hidden r movie fitted rotor_chance", FILL_DIMENSIONS)
register_type("Restored", Restored, f"{ESTIMATE} movie", FILL_DIMENSIONS)
register_type("Volume", Volume, f"{ESTIMATE} method surfaces", VOLUME_DIMENSIONS)

register_type("Preprocessing", Preprocessing, PREPROCESSING, dict.fromkeys(PREPROCESSING.split()[:4], "*"))
register_type("Grid", Grid, "mask pixel_mm tissue", {"mask": "*"})
register_type("Map", Map, MAP, {"values": "*"})
register_type("Velocity", Velocity, f"{MAP} vectors", {"values": "*", "vectors": "* component"})
register_type("CellFit", CellFit, "start names log_factors covariance error")
register_type("SimulationFit", SimulationFit, "cell_fit tissue state stimuli recording velocity velocity_spread trust")

register_type("Costs", Costs, "miss false_alarm rejection")
register_type("Recording", Recording, "signal rate name channel began af clean acceleration", SAMPLE_DIMENSIONS)
register_type("Screening", Screening, SCREENING, WINDOW_DIMENSIONS)

register_type("Cursor", ForecastState, FORECAST_STATE)
register_type("Zone", Zone, "k eps0 mask")
register_type("Frame", Frame, "time tissue model zone solver network fault residual carried cursor weights")
register_type("Stroke", UndoEntry, "before rewinds=rewinds_time")
register_type("Snapshot", Snapshot, "time tissue model state")
register_type("Experiment", LabState, LAB_STATE, restore=LabState.restore_session)
register_type("Run", LiveRunState, "interval capacity history", restore=LiveRunState.restore_session)

register_type("Treatment", Treatment, "control factors concentration potencies")
register_type("ProtocolResult", ProtocolResult, "name treatment cycle_length table")
register_type("CellStudy", CellStudy, "treatment cycle_length beat_count results")
register_type("CellFrame", CellFrame, "time tissue treatment sides states stimuli")
register_type("CellLab", CellLabState, CELL_LAB_STATE, restore=CellLabState.restore_session)

register_type("Episode", Episode, "movie ecg outcome activity_ms cycle_length_ms couplings")
register_type("Lesion", Lesion, "points width is_fibrosis")
register_type("EpProtocol", Protocol, "rhythm site cycle_length beat_count couplings extrastimuli duration seed")
register_type("EpStudy", EpStudy, EP_STUDY)
SNAPSHOT_GETTERS |= {Lab: Lab.get_state, CellLab: CellLab.get_state, LiveRun: LiveRun.get_state}
