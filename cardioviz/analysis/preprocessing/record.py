"""What preprocessing found in a recording, and did to it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Preprocessing:
    """The maps have the shape of one frame. `brightness` and `amplitude` are in the recording's own unit.

    `noise` is what remains after filtering, as a fraction of the amplitude, and `snr` is the amplitude over the
    standard deviation of the unfiltered noise. `rise_frames` and `duration_frames` describe a typical beat at half its
    height. A movie that `is_normalized` came without noise and from 0 to 1, so its values are unchanged.
    """

    brightness: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray
    snr: np.ndarray
    rise_frames: float
    duration_frames: float
    smoothing: float
    is_inverted: bool
    is_normalized: bool
    repaired_frames: tuple[int, ...]
    motion_px: float

    def __repr__(self) -> str:
        snr = self.snr[np.isfinite(self.snr)]
        steps = [
            f"upstroke {'down' if self.is_inverted else 'up'}",
            f"smoothed by {self.smoothing:.2g} px" if self.smoothing else "not smoothed",
            *[f"motion of up to {self.motion_px:.2g} px corrected"] * bool(self.motion_px),
            *[f"{len(self.repaired_frames)} dropped or dark frames replaced"] * bool(self.repaired_frames),
            f"signal in {np.mean(self.amplitude > 0):.0%} of the pixels",
        ]
        return ", ".join([*steps, f"median signal-to-noise ratio {np.median(snr):.3g}"] if snr.size else steps)
