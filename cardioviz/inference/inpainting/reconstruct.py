"""Reconstruction of intramural waves from the surfaces: task 1 of Baranwal, Lebert and Christoph (2023)."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import scipy

from cardioviz.core.parameters import Device, Parameter, Seed, validate_arguments
from cardioviz.core.progress import Progress, Reporter, ignore_progress, make_monotonic
from cardioviz.core.resources import require_memory
from cardioviz.core.trust import Origin, inherit_rejection
from cardioviz.inference.inpainting.checks import assess_volume
from cardioviz.inference.inpainting.inputs import Draws, FrameInterval, Frames
from cardioviz.inference.inpainting.intervals import Calibration, Z, compute_bounds
from cardioviz.inference.inpainting.results import Volume
from cardioviz.inference.inpainting.surface_matching import match_surfaces
from cardioviz.inference.inpainting.surfaces import LAYERS, read_surfaces
from cardioviz.networks.catalogue import WeightsPath, find_weights
from cardioviz.networks.limits import Precision

BYTES_PER_PIXEL = 4000  # one pass and the results, excluding the draws
RECORDING_SPREAD_FACTOR = 1.5  # an estimated baseline and gain blur the weak cues to depth

BulkMethod = Annotated[
    Literal["regression", "diffusion", "refined"],
    Parameter(
        "Method",
        "regression predicts a blurred mean, diffusion samples sharp volumes, and refined sharpens the mean.",
    ),
]


@inherit_rejection
@validate_arguments
def reconstruct(
    top: Frames,
    bottom: Frames | None = None,
    interval: FrameInterval = None,
    draws: Draws = 8,
    seed: Seed = 0,
    *,
    method: BulkMethod = "diffusion",
    weights: WeightsPath = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Reporter = ignore_progress,
) -> Volume:
    """Reconstruct u in the 40 layers of the bulk, at the last frame of its `top` and optionally `bottom` surface.

    The network reads the last five frames that are 8 units apart. A bottom that is mirrored is flipped back. Of
    a `Movie` of the whole bulk, only the surface is read. A camera's movie is normalised, and resampled to the period
    and wavelength of the training data. Regression gives one draw. `progress` receives each finished draw as a preview.

    Parameters
    ----------
    top : Movie, CameraMovie or array_like
        Frames (t, y, x) of the top surface.
    bottom : Movie, CameraMovie or array_like, optional
        Frames of the bottom surface, as seen from above.
    interval : float, optional
        Time between frames in model units, if `top` does not state it.
    draws : int
        More draws improve the mean and the spread.
    seed : int
        The same seed gives the same result.
    method : {'regression', 'diffusion', 'refined'}
        regression predicts a blurred mean, diffusion samples sharp volumes, and refined sharpens the mean.
    weights : str or Path, optional
        A file from `cardioviz-train`, in place of the shipped weights.
    device : {'auto', 'cpu', 'cuda', 'mps'}
        Where to compute: cuda is an NVIDIA GPU, mps is Apple's, auto takes the fastest.
    precision : {'auto', 'float32', 'bfloat16'}
        The network's numbers. auto takes bfloat16 where the processor has it.
    progress : callable
        Receives a `Progress`, and cancels the work by raising.

    Returns
    -------
    Volume
        The mean, the draws, 90% intervals and `trust`.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.reconstruct(movie.u[:5], interval=8, method="regression").mean.shape
    (40, 32, 32)
    """
    surfaces = read_surfaces(top, bottom, interval)
    count, surface_count = 1 if method == "regression" else draws, len(surfaces.u)
    pixels = surfaces.u[0, 0].size * max(1, surfaces.scale.zoom) ** 2
    require_memory(
        (BYTES_PER_PIXEL + 8 * LAYERS * count) * pixels,
        f"{count} draws of this bulk",
        lambda share: f"Crop it to {share:.0%} of its area, or ask for fewer draws.",
    )
    network_weights = find_weights("bulk", weights)
    calibration = Calibration.load("bulk", network_weights)
    from cardioviz.inference.inpainting.networks import BulkReconstructor

    progress = make_monotonic(progress)
    observed, layers = surfaces.to_network_grid(), [0, -1][:surface_count]
    build_network, match = functools.partial(BulkReconstructor, network_weights, device, precision), None
    if surface_count == 2 and surfaces.moving:
        match = match_surfaces(observed[0], observed[1], lambda frames: build_network(frames).predict_mean())
        surfaces = replace(surfaces, u=np.stack([surfaces.u[0], np.flip(surfaces.u[1], match.mirror)]))
        observed[1] = np.flip(observed[1], match.mirror)
    network = build_network(*observed)
    regression, measured = network.predict_mean(), surfaces.u[:, -1]
    volumes = np.empty((count, *regression.shape), np.float32)
    results = np.empty((count, LAYERS, *measured.shape[1:]), np.float32)
    samples = network.sample(method, count, seed, lambda done: progress(Progress(done)))
    for index, volume in enumerate([regression] if method == "regression" else samples):
        volumes[index], results[index] = volume, surfaces.to_input_grid(volume)
        results[index, layers] = measured
        progress(Progress((index + 1) / count, results[index]))

    mean = results.mean(0)
    features = compute_calibration_features(regression, surface_count)
    spread = surfaces.to_input_grid(calibration.compute_spread(f"{method} from {surface_count}", volumes, features))
    recorded = surfaces.scale.period is not None
    spread *= RECORDING_SPREAD_FACTOR if recorded else 1
    mean[layers], spread[layers] = measured, 0
    by_depth = np.sqrt(np.square(spread).mean((1, 2)))
    scores = {
        "misfit": compute_misfit(regression, observed),
        "expected_error": float(np.square(by_depth).mean() ** 0.5),
    }
    if match:
        scores |= {"surface_agreement": match.agreement, "lag_margin": match.lag_margin}
    if match and not match.is_confirmed:
        features = compute_calibration_features(match.from_top, 1)
        top_spread = calibration.compute_spread("regression from 1", match.from_top[None], features)
        distance = abs(surfaces.to_input_grid(match.from_top) - mean)
        spread[1:-1] = np.maximum(spread, surfaces.to_input_grid(top_spread) + distance / Z)[1:-1]
        scores["expected_error"] = float(np.hypot(scores["expected_error"], np.square(distance).mean() ** 0.5))
    trust = assess_volume(scores, by_depth, surfaces.moving, recorded, calibration, match)
    origin = Origin("reconstruct", network_weights.checksum, {"precision": precision})
    parts = mean, spread, results, *compute_bounds(mean, spread, True)
    return Volume(*parts, trust, seed, surfaces.scale, method, surface_count, origin=origin)


def compute_misfit(volume: np.ndarray, surfaces: Sequence[np.ndarray]) -> float:
    """Return the larger RMSE between `volume` and the last frame of each surface, after smoothing the noise."""
    errors = [volume[-layer] - frames[-1] for layer, frames in enumerate(surfaces)]
    return float(np.sqrt(np.square(scipy.ndimage.gaussian_filter(errors, 1.5, axes=(1, 2))).mean((1, 2))).max())


def compute_calibration_features(regression: np.ndarray, surfaces: int) -> list[np.ndarray]:
    """Return error predictors: the distance to an observed surface, and the variance implied by the mean."""
    depth = np.arange(LAYERS)
    distance = np.minimum(depth, depth[::-1]) if surfaces == 2 else depth
    return [np.log1p(distance)[:, None, None], np.log(regression * (1 - regression) + 0.005) + 3]
