"""The measurements that the command and the panel offer, by name."""

from collections.abc import Callable
from typing import Any

from cardioviz.analysis.alternans import compute_alternans
from cardioviz.analysis.beat_tables import detect_beats
from cardioviz.analysis.beats import activation_time, apd
from cardioviz.analysis.conduction import find_conduction_block, velocity
from cardioviz.analysis.filament_tracing import filaments
from cardioviz.analysis.leads import pseudo_ecg
from cardioviz.analysis.pacing import restitution
from cardioviz.analysis.rotor_density import compute_rotor_density
from cardioviz.analysis.rotors import tracks
from cardioviz.analysis.spectra import dominant_frequency
from cardioviz.analysis.transients import compute_amplitude, compute_decay_time, compute_rise_time, compute_snr

MEASURES: dict[str, Callable[..., Any]] = {
    "activation": activation_time,
    "apd": apd,
    "velocity": velocity,
    "beats": detect_beats,
    "amplitude": compute_amplitude,
    "rise": compute_rise_time,
    "decay": compute_decay_time,
    "alternans": compute_alternans,
    "block": find_conduction_block,
    "snr": compute_snr,
    "frequency": dominant_frequency,
    "rotors": tracks,
    "density": compute_rotor_density,
    "filaments": filaments,
    "ecg": pseudo_ecg,
    "restitution": restitution,
}
