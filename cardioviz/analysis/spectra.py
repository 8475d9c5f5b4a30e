"""Dominant frequency maps."""

from typing import Annotated, Unpack

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.analysis.maps import Map, propagate_trust
from cardioviz.analysis.threads import CACHE_LINE, run_in_blocks
from cardioviz.analysis.waves import PreprocessingOptions, Source, read_nodes
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_arguments

Low = Annotated[float | None, Parameter("Low", "Lower limit of the frequency band.", positive=True, step=0.5)]
High = Annotated[float | None, Parameter("High", "Upper limit of the frequency band.", positive=True, step=0.5)]
MIN_SPECTRUM_FRAMES, MIN_CYCLES = 8, 2
MIN_AMPLITUDE = 0.1  # of the normalised voltage
HARMONIC_RATIO = 0.9  # of the peak power; short beats have strong harmonics, so the fundamental wins a tie


@propagate_trust
@validate_arguments
def dominant_frequency(
    source: Source,
    mask: ArrayLike | None = None,
    low: Low = None,
    high: High = None,
    **reading: Unpack[PreprocessingOptions],
) -> Map:
    """Map the peak of each pixel's spectrum. It is NaN for pixels with fewer than two beats.

    Parameters
    ----------
    source : Movie, Filled, State or array_like
        The frames. An array is (t, y, x) or (t, z, y, x).
    mask : array_like of bool, optional
        True on the pixels to measure, in the shape of one frame.
    low : float, optional
        Lower limit of the frequency band, in the unit of the result.
    high : float, optional
        Upper limit of the frequency band.
    **reading
        The keywords of `read`, such as `interval_ms` and `pixel_mm`.

    Returns
    -------
    Map
        In Hz, or in cycles a frame if the source has no time scale.

    Examples
    --------
    >>> tissue = cv.Tissue.sheet(64)
    >>> movie = cv.simulate(tissue, cv.AlievPanfilov.preset("single"), cv.spiral(tissue), duration=200)[100:]
    >>> cv.analysis.dominant_frequency(movie).unit
    'Hz'
    """
    waves = read_nodes(source, mask, **reading)
    waves.require_frames(MIN_SPECTRUM_FRAMES, "A spectrum")
    rate, unit = (1000 / waves.interval, "Hz") if waves.time_unit == "ms" else (1, "cycles/frame")
    bins = np.arange(len(waves) // 2 + 1) * rate / len(waves)
    band = (bins >= (low or 0)) & (bins <= (high or np.inf))
    if not band[1:-1].any():
        raise InputError(f"The band {low=}, {high=} has no bin. The bins span {bins[1]:.3g} to {bins[-2]:.3g} {unit}.")
    rates = np.empty(waves.mask.size)

    def measure_block(pixels: slice) -> None:
        rates[pixels] = rate * find_peak_frequencies(waves.flat[:, pixels], band)

    run_in_blocks(measure_block, len(rates), len(waves), CACHE_LINE)
    return Map.from_flat("Dominant frequency", rates, unit, waves.grid)


def find_peak_frequencies(traces: np.ndarray, band: np.ndarray | bool = True) -> np.ndarray:
    """Return the peak frequency of `traces` (t, n) in cycles a frame, interpolated between Hann-windowed bins."""
    frames, columns = len(traces), np.arange(traces.shape[1])
    window = np.hanning(frames + 1)[:-1, None].astype(np.float32)
    magnitude = abs(scipy.fft.rfft((traces - traces.mean(0)) * window, axis=0, overwrite_x=True))
    power = np.square(magnitude)
    lobes = np.zeros_like(power)  # three bins contain a peak's power at any offset
    lobes[1:-1] = power[:-2] + power[1:-1] + power[2:]
    lobes *= np.reshape(band, (-1, 1))
    peak = strongest = lobes.argmax(0)
    for divisor in (2, 3):
        lower = np.rint(strongest / divisor).astype(int)
        resolved = strongest - lower > 2
        peak = np.where(resolved & (lobes[lower, columns] > HARMONIC_RATIO * lobes[strongest, columns]), lower, peak)
    offsets = np.array([[-1], [0], [1]])
    shift = magnitude[np.clip(peak + offsets, 0, len(magnitude) - 1), columns].argmax(0) - 1
    peak = np.clip(peak + shift, 1, len(magnitude) - 2)
    below, top, above = magnitude[peak + offsets, columns]
    cycles = peak + 2 * (above - below) / (below + 2 * top + above + 1e-30)
    return np.where((np.ptp(traces, axis=0) > MIN_AMPLITUDE) & (cycles > MIN_CYCLES - 0.1), cycles / frames, np.nan)
