"""Verdicts on estimates. The spread misses out-of-distribution data, and the residual a valid but wrong wave."""

import numpy as np
import scipy

from cardioviz.analysis.rotors import locate_singularities
from cardioviz.analysis.waves import read
from cardioviz.core.trust import Trust
from cardioviz.inference.inpainting.intervals import Calibration
from cardioviz.inference.inpainting.surface_matching import SurfaceMatch
from cardioviz.movies.movie import Movie

MAX_ERROR = 0.2  # of the wave amplitude; a constant has an RMSE of 0.39 in a sheet and 0.3 in the bulk
HELD_OUT_LIMIT = 0.75  # of the RMSE of a constant
FOREIGN_TOLERANCE = 2.0  # factor on the calibrated limits for noisy or recorded waves
CALIBRATED_DENSITY, MAX_DENSITY_WIDENING = 5 / 128**2, 2.5  # the first is in rotors a pixel
MIN_SOURCE_DEPTH = 6.0  # pixels from a measurement; a wave leaves a smaller hole within two frames
EXCITABLE_U, EXCITABLE_R, RESTED_R = (
    0.3,
    0.4,
    0.07,
)  # r stays above the last in re-entry
NOT_WAVES = "This is not wave data"


def detect_hidden_rotor(draw: Movie, hidden: np.ndarray) -> np.ndarray:
    """Return for each frame whether a phase singularity is among the `hidden` pixels."""
    points = locate_singularities(read(draw))
    inside = hidden[*points.position.round().astype(int).T]
    return np.bincount(points.frame[inside], minlength=len(draw)) > 0


def compute_density_widening(rotor_count: float, tissue: np.ndarray) -> float:
    """Return the factor on the spread for denser rotors than the calibration had, among which draws agree too well."""
    return float(np.clip(rotor_count / tissue.sum() / CALIBRATED_DENSITY, 1, MAX_DENSITY_WIDENING**2) ** 0.5)


def detect_reentry(mean: Movie, hidden: np.ndarray) -> bool:
    points = locate_singularities(read(mean))
    is_hidden = hidden[*points.position.round().astype(int).T]
    # A source can pass for a hidden pair of rotors, but not for a net rotation.
    return bool(2 * max((~is_hidden).sum(), abs(points.sense[is_hidden].sum())) > len(mean))


def find_possible_sources(mean: Movie, hidden: np.ndarray, has_reentry: bool) -> np.ndarray:
    """Return the samples that an unseen pacing site or focus could have excited, as no measurement can rule it out.

    They are the excitable ones in a large hole, unless re-entry already accounts for the rhythm there.
    """
    depth = scipy.ndimage.distance_transform_edt(hidden | ~mean.tissue.mask) * hidden
    labels = scipy.ndimage.label(hidden)[0]
    is_large = np.isin(labels, labels[depth >= MIN_SOURCE_DEPTH]) & (depth > 1)
    is_large &= scipy.ndimage.maximum_filter(depth, int(4 * MIN_SOURCE_DEPTH)) >= MIN_SOURCE_DEPTH
    return is_large & (mean.u < EXCITABLE_U) & (mean.r < (RESTED_R if has_reentry else EXCITABLE_R))


def estimate_rotor_chance(votes: np.ndarray) -> np.ndarray:
    """Return the smoothed fraction of draws in which `detect_hidden_rotor` is true. It never reaches 0 or 1."""
    return (votes.sum(0) + 0.25) / (len(votes) + 0.5)


def assess_fill(scores: dict[str, float], is_noisy: bool, calibration: Calibration) -> Trust:
    """Return the verdict on a fill by the sheet network."""
    limit = calibration.limits["residual"] * (FOREIGN_TOLERANCE if is_noisy else 1)
    residual = f"residual {scores['residual']:.3f}, limit {limit:.3f}"
    expected = f"expect an error of {scores['expected_error']:.2f} of the waves' height"
    failure = None
    if scores["residual"] > limit:
        failure = (
            f"The fill does not follow the solver ({residual}). {NOT_WAVES} of a kind that the network knows, or a "
            "stimulus falls within it."
        )
    elif scores["expected_error"] > MAX_ERROR:
        failure = f"The fill is mostly a guess: {expected}. Use the pixels of least spread, or measure more."
    reason = failure or f"The fill follows the solver ({residual}); {expected}."
    if not failure and scores["source_share"] > 0.05:
        reason += f" That assumes no hidden pacing site, which {scores['source_share']:.0%} of the intervals allow for."
    return Trust(not failure, reason + calibration.caveat, scores)


def assess_volume(
    scores: dict[str, float],
    spread_by_depth: np.ndarray,
    moving: bool,
    recorded: bool,
    calibration: Calibration,
    match: SurfaceMatch | None,
) -> Trust:
    uncertain = np.flatnonzero(spread_by_depth > MAX_ERROR)
    limit = calibration.limits["misfit"] * (FOREIGN_TOLERANCE if recorded else 1)
    failure = None
    if not moving:
        failure = f"{NOT_WAVES}: it is still, or nothing but noise changes in it."
    elif scores["misfit"] > limit:
        failure = (
            f"{NOT_WAVES} of a kind that the network knows: its volume does not fit the surface "
            f"(misfit {scores['misfit']:.3f}, limit {limit:.3f})."
        )
    elif match and match.failure:
        failure = match.failure
    elif 2 * len(uncertain) > len(spread_by_depth):
        failure = f"Layers {uncertain[0]} to {uncertain[-1]} are mostly a guess. Use those nearer a measured surface."
    reason = failure or f"The volume fits what was measured; expect an error of {scores['expected_error']:.2f}."
    if len(uncertain) and not failure:
        reason += f" Layers {uncertain[0]} to {uncertain[-1]} are mostly a guess."
    if match and not failure:
        reason += match.caveat
    if recorded and not failure:
        reason += " That holds if the wall is like the simulated one: 3/4 of a wavelength thick, with a 90° twist."
    return Trust(not failure, reason + calibration.caveat, scores)
