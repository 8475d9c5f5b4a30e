"""The output of the heart panel: the verdict, the 3D view, the time slider, the probe's trace and the ECG."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtWidgets import QSlider, QWidget

from cardioviz.extension import colours
from napari_cardioviz.background import Background
from napari_cardioviz.forms import Column, format_trust
from napari_cardioviz.heart.ecg import EcgPlot
from napari_cardioviz.heart.session import HeartSession
from napari_cardioviz.heart.view import HeartView
from napari_cardioviz.notices import VerdictLabel
from napari_cardioviz.panel import READOUT_INTERVAL_MS
from napari_cardioviz.plots import ThemedPlot

NO_VERDICT = "A saved run of the solver, which has no verdict."


class HeartDisplay(QWidget):
    """`get_options` returns the keywords of `cardioviz.view`. The panel lays out `ecg`."""

    time_changed = Signal(str)

    def __init__(self, session: HeartSession, background: Background, get_options: Callable[[], Any]) -> None:
        super().__init__()
        self._session, self._study, self._get_options = session, session.study, get_options
        self._index = -1  # of the displayed frame, in the run's history
        self.view, self.ecg = HeartView(session.viewer, session.study), EcgPlot(session.viewer, background)
        self.verdict, self.trace = VerdictLabel(), ThemedPlot(session.viewer, "", "")
        self.trace.setYRange(0, 2.4)
        self.curves = [self.trace.plot(pen=colours.STATUS_COLOURS[name]) for name in ("parted", "carried")]
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=0, toolTip="Drag back through the last frames.")
        self.setLayout(Column(self.verdict, self.view, self.slider, self.trace))
        self.layout().setStretch(1, 4)
        self.layout().setStretch(3, 1)
        self.trace.hide()
        self._readout_timer = QTimer(self, singleShot=True, interval=READOUT_INTERVAL_MS, timeout=self._show_readouts)
        self.slider.valueChanged.connect(self.seek_frame)
        session.picked.connect(self.show_picked)
        for signal in (session.changed, session.player.stepped):
            signal.connect(self._show_last_frame)

    @property
    def frame_index(self) -> int:
        """The non-negative index of the displayed frame."""
        frame_count = len(self._study.run.history)
        return min(self._index, frame_count - 1) % frame_count

    def close_view(self) -> None:
        self._readout_timer.stop()
        self.view.close_plotter()

    def show_picked(self) -> None:
        heart, self._study.probe, self._index = self._study.require_picked(), None, -1
        size = f"A voxel is {heart.tissue.voxel_mm:.2g} mm." if heart.tissue.voxel_mm else ""
        text = format_trust(heart.trust, size) if heart.trust else f"{NO_VERDICT} {size}"
        self.verdict.show_verdict(text, f"the heart of seed {heart.seed}")
        self.rebuild_scene(is_new_heart=True)
        self._show_readouts()

    def rebuild_scene(self, *_: Any, is_new_heart: bool = False) -> None:
        if self._study.picked and self.view.plotter:
            self.view.build_scene(**self._get_options(), is_new_heart=is_new_heart)
            self._show_frame(self._index)

    def seek_frame(self, index: int) -> None:
        self._session.play(False)
        self._show_frame(index)

    def _show_last_frame(self) -> None:
        self._show_frame(-1)

    def _show_frame(self, index: int) -> None:
        self._index = index
        if self.view.has_scene:
            self.view.scene.show_frame(self.frame_index)
        if not self._session.player.playing:
            self._show_readouts()
        elif not self._readout_timer.isActive():
            self._readout_timer.start()

    def _show_readouts(self) -> None:
        history = self._study.run.history
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(len(history) - 1)
            self.slider.setValue(self.frame_index)
        self.time_changed.emit(f"t = {history[self.frame_index].time:g} units")
        self.ecg.show_history(history, min(self._index, len(history) - 1))
        self.show_trace()

    def show_trace(self) -> None:
        if traces := self._study.sample_probe():
            self.trace.getAxis("left").setLabel(", ".join(traces))
            for curve, values in zip(self.curves, traces.values(), strict=False):
                curve.setData([frame.time for frame in self._study.run.history], values)
        self.trace.setVisible(bool(traces))
