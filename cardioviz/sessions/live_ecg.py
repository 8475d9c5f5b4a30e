"""The pseudo-ECG of a live run, computed once for each frame."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from cardioviz.analysis.leads import compute_standard_leads
from cardioviz.analysis.maps import Grid
from cardioviz.geometry.tissue import Tissue
from cardioviz.sessions.live import Snapshot


class LiveEcg:
    """The leads along x, y and z. Lead fields are slow to compute, so `prepare_leads` may run on another thread."""

    def __init__(self) -> None:
        self._lead_fields: WeakKeyDictionary[Tissue, np.ndarray] = WeakKeyDictionary()
        self._samples: WeakKeyDictionary[Snapshot, np.ndarray] = WeakKeyDictionary()

    def find_unprepared_tissue(self, history: Sequence[Snapshot]) -> Tissue | None:
        return next((frame.tissue for frame in reversed(history) if frame.tissue not in self._lead_fields), None)

    def prepare_leads(self, tissue: Tissue) -> None:
        self._lead_fields[tissue] = compute_standard_leads(Grid(tissue.mask, None, tissue))

    def compute_signals(self, history: Sequence[Snapshot]) -> np.ndarray:
        """Return (3, frames) in arbitrary units, with NaN for the frames whose tissue is not prepared."""
        for frame in history:
            if frame not in self._samples and frame.tissue in self._lead_fields:
                self._samples[frame] = np.einsum("ln,n", self._lead_fields[frame.tissue], frame.state.voltage.ravel())
        return np.array([self._samples.get(frame, [np.nan] * 3) for frame in history]).T
