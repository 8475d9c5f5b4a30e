"""The draws of an inpainting or a reconstruction as they arrive, and their comparison with the ground truth."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cardioviz.inference.inpainting.results import Restored
from cardioviz.movies.movie import Movie
from cardioviz.networks.catalogue import FRAMES, find_weights
from cardioviz.sessions.frame import stack_lab_frames
from cardioviz.sessions.lab import Lab


@dataclass
class InpaintingStudy:
    """`draw_number` counts from 1, and 0 selects the mean. `result` is a `Filled` or a `Volume` once all are drawn."""

    truth: Any = None
    draws: list[np.ndarray] = field(default_factory=list)
    result: Any = None

    CLIP_FRAME_COUNT = FRAMES

    @staticmethod
    def get_last_clip(lab: Lab) -> Movie:
        """Return as many of the solver's last frames as the network fills in one pass."""
        return stack_lab_frames(list(lab.history)[-FRAMES:])

    @staticmethod
    def preload_network() -> None:
        """Import torch and load the sheet network, so that the first draw starts sooner."""
        from cardioviz.inference.inpainting.networks import SheetInpainter

        SheetInpainter(find_weights("sheet"), "auto", "auto")

    def set_result(self, result: Any) -> None:
        self.result, self.draws = result, list(result.draws) if result else []

    def get_estimate(self, draw_number: int) -> np.ndarray | None:
        if not self.draws:
            return None
        if draw_number:
            return self.draws[draw_number - 1]
        return self.result.mean if self.result else np.mean(self.draws, 0)

    def compute_panes(self, draw_number: int) -> list[Any]:
        """Return the truth, estimate, spread and error, with None for any that is unknown."""
        estimate = self.get_estimate(draw_number)
        spread = self.result.spread if self.result else None  # not calibrated until all draws are in
        error = None if estimate is None or self.truth is None else estimate - np.asarray(self.truth)
        return [self.truth, estimate, spread, error]

    def compute_error_by_depth(self, draw_number: int) -> np.ndarray:
        """Return the error of each layer of a reconstruction, or no values without a result or a truth."""
        if not self.result or self.truth is None:
            return np.zeros(0)
        return replace(self.result, mean=self.get_estimate(draw_number)).error_by_depth(self.truth)

    def estimate_amplitude(self) -> float | None:
        """Return the amplitude of the inpainted waves in the movie's units, or None if it is unknown."""
        traces = self.result.mean[:, self.result.hidden]
        return 1.0 if self.result.fitted else float(np.median(np.ptp(traces, axis=0))) if traces.size else None


def compute_denoising_panes(raw: Any, restored: Restored) -> dict[str, np.ndarray]:
    """Return the raw frames, the restored ones and their spread, by title, with each pixel's waves from 0 to 1."""
    samples = restored.mean[:: 1 + len(restored.mean) // 200]
    low, high = np.quantile(samples, [0.02, 0.98], axis=0).astype(np.float32)
    span = np.maximum(high - low, 0.25 * np.nanquantile(high - low, 0.9) + 1e-20)
    rest, gain = (high, -span) if restored.scale.inverted else (low, span)
    frames = np.asarray(raw.voltage if isinstance(raw, Movie) else raw, np.float32)
    return {
        "Raw": (frames - rest) / gain,
        "Restored": (restored.mean - rest) / gain,
        "Uncertainty": restored.spread / span,
    }
