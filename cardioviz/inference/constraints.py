"""Physical constraints that are enforced on the network's output, and the solver runs that check it."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import scipy

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State
from cardioviz.networks.catalogue import SheetRange
from cardioviz.simulation.simulate import simulate

ACTIVE_THRESHOLD = 0.1  # u from which a pixel can excite its neighbours
PIXELS_PER_UNIT = 2  # the maximum wavefront speed, in Manhattan distance
WINDOW_MARGIN = 16
CAPTURE_TIME, SETTLING_TIME = 3.0, 15.0
MAX_CHANGE = 0.8  # the summed changes of k and log eps0, as fractions of their training ranges


def solve_frames(tissue: Tissue, model: AlievPanfilov, frame: np.ndarray, count: int, interval: float) -> np.ndarray:
    """Return `frame`, which is (2, y, x), and the solver's next `count` frames, as (t, 2, y, x)."""
    movie = simulate(tissue, model, State(model.name_fields(frame)), count * interval, interval, device="cpu")
    return np.stack([movie.u, movie.r], 1)


def enforce_causality(
    frames: np.ndarray, previous: np.ndarray, mask: np.ndarray, model: AlievPanfilov, interval: float
) -> None:
    """Reset to rest, in place, the pixels that no wave could have reached through tissue since the previous frame."""
    for frame in frames:
        reachable = np.pad((previous[0] > ACTIVE_THRESHOLD) & mask, 1)
        inner = reachable[1:-1, 1:-1]
        for _ in range(math.ceil(PIXELS_PER_UNIT * interval) + 2):  # scipy's dilation is ten times slower
            inner |= (reachable[:-2, 1:-1] | reachable[2:, 1:-1] | reachable[1:-1, :-2] | reachable[1:-1, 2:]) & mask
        frame[0] *= inner
        np.copyto(frame[1], model.compute_resting_recovery(previous[1], interval), where=~inner)
        previous = frame


def find_active_components(tissue: Tissue, u: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """Yield a bounding window and a mask for each connected component of `tissue` that contains a wave.

    The network processes one component at a time, so no wave can cross a scar that isolates a region.
    """
    labels, boxes = _label_components(tissue)
    for label in np.flatnonzero(np.bincount(labels[(u > ACTIVE_THRESHOLD) & tissue.mask])):
        box = boxes[label - 1]
        window = tuple(slice(max(side.start - WINDOW_MARGIN, 0), side.stop + WINDOW_MARGIN) for side in box)
        yield window, labels[window] == label


@functools.lru_cache(maxsize=2)
def _label_components(tissue: Tissue) -> tuple[np.ndarray, list[tuple[slice, ...]]]:
    labels, _ = scipy.ndimage.label(tissue.mask)
    return labels, scipy.ndimage.find_objects(labels)


def get_fallback_time(model: AlievPanfilov, origin: AlievPanfilov) -> float:
    """Return how long the solver runs a state of the `origin` model if the network's first pass fails."""
    return SETTLING_TIME if origin != model and _is_large_change(origin, model) else CAPTURE_TIME


def has_tiny_stimulus(frame: np.ndarray) -> bool:
    """Return whether `frame` has a stimulus under 2 × 2 pixels, which captures in the solver but not the network."""
    excited = frame[0] > 0.5
    broad = scipy.ndimage.binary_opening(excited, np.ones((2, 2)))
    isolated = excited & ~scipy.ndimage.binary_dilation(broad, iterations=3)
    return bool((isolated & (frame[0] > 0.9) & (frame[1] < 1)).any())  # decaying waves have a high r


def _is_large_change(old: AlievPanfilov, new: AlievPanfilov) -> bool:
    if not old.is_uniform or not old.eps0 or (old.a, old.mu1, old.mu2) != (new.a, new.mu1, new.mu2):
        return True
    k_change = abs(new.k - old.k) / (SheetRange.k[1] - SheetRange.k[0])
    eps0_change = abs(math.log(new.eps0 / old.eps0) / math.log(SheetRange.eps0[1] / SheetRange.eps0[0]))
    return bool(k_change + eps0_change > MAX_CHANGE)
