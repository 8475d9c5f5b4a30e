"""Phase mapping (Gray, Pertsov and Jalife, 1998)."""

from typing import Annotated, Literal, NamedTuple, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.threads import CACHE_LINE, run_in_blocks
from cardioviz.analysis.waves import PreprocessingOptions, Source, Waves, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.movies.checks import EXCITATION_THRESHOLD

Method = Annotated[
    Literal["auto", "state", "hilbert", "slope"],
    Parameter(
        "Phase from",
        "The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope. "
        "auto uses the state if available, and the slope for short movies.",
    ),
]
MIN_HILBERT_FRAMES = 32


class PhasePlane(NamedTuple):
    """The phase plane of `voltage` and `lag`, in which each pixel orbits (`EXCITATION_THRESHOLD`, 0) once in a beat."""

    voltage: np.ndarray
    lag: np.ndarray


@validate_arguments
def phase(
    source: Source, mask: ArrayLike | None = None, method: Method = "auto", **reading: Unpack[PreprocessingOptions]
) -> np.ndarray:
    """Compute the phase in radians, in the shape of the frames: -π/2 on the upstroke, π/2 on recovery, ±π at rest.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    method : {'auto', 'state', 'hilbert', 'slope'}
        The phase plane's second axis: the recovery variable (state), the Hilbert transform, or the slope.
        auto uses the state if available, and the slope for short movies.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    ndarray
        In radians, and NaN off the mask.

    Examples
    --------
    >>> tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
    >>> movie = cv.simulate(tissue, model, cv.plane_wave(tissue), duration=90, interval=3)
    >>> cv.analysis.phase(movie).shape
    (31, 32, 32)
    """
    waves = read_nodes(source, mask, **reading)
    voltage, lag = compute_phase_plane(waves, method)
    angles = voltage - np.where(waves.mask, EXCITATION_THRESHOLD, np.nan).astype(np.float32)
    angles = waves.grid.expand(np.arctan2(lag, angles, out=angles).reshape(len(waves), -1))
    return angles[0] if waves.is_state else angles


def compute_phase_plane(waves: Waves, method: str) -> PhasePlane:
    lag = waves.model.compute_phase_lag(waves.fields) if waves.model and method in ("auto", "state") else None
    if lag is not None:
        return PhasePlane(waves.voltage, lag)
    if method == "state":
        raise InputError("The source has no recovery variable for method='state'. Use 'hilbert' or 'slope'.")
    if method == "auto":
        method = "hilbert" if len(waves) >= MIN_HILBERT_FRAMES else "slope"
    waves.require_frames(2, f"The phase by the method '{method}'")
    lag = _compute_hilbert_transform(waves.voltage) if method == "hilbert" else -np.gradient(waves.voltage, axis=0)
    return PhasePlane(waves.voltage, lag)


def _compute_hilbert_transform(voltage: np.ndarray) -> np.ndarray:
    """Return the Hilbert transform in time. Zero padding keeps rotors from wrapping between the movie's ends."""
    flat = voltage.reshape(len(voltage), -1)
    result, length = np.empty_like(flat), scipy.fft.next_fast_len(len(voltage) + MIN_HILBERT_FRAMES, real=True)

    def transform_block(pixels: slice) -> None:
        padded = np.zeros((length, flat[:, pixels].shape[1]), np.float32)
        np.subtract(flat[:, pixels], np.float32(EXCITATION_THRESHOLD), out=padded[: len(voltage)])
        spectrum = scipy.fft.rfft(padded, axis=0)
        spectrum *= -1j
        result[:, pixels] = scipy.fft.irfft(spectrum, length, axis=0, overwrite_x=True)[: len(voltage)]

    run_in_blocks(transform_block, flat.shape[1], len(voltage), CACHE_LINE)
    return result.reshape(voltage.shape)
