"""What a study shows: the heart with a map or a movie, the ECG, and a catheter's electrogram."""

import html
from typing import Any

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QLabel, QSlider, QWidget

import cardioviz as cv
from cardioviz.extension import EpScene, colours
from napari_cardioviz.background import Background
from napari_cardioviz.ep_study.paper import EcgPaper
from napari_cardioviz.ep_study.view import StudyView
from napari_cardioviz.forms import Button, Column, Row
from napari_cardioviz.plots import ThemedPlot

PREDICTED, VOLTAGE = "predicted beat", "voltage"
FRAME_INTERVAL_MS = 50


class StudyDisplay(QWidget):
    """`values` and `ecg` are what is shown. Maps and predictions are computed in `jobs`, the latest request first."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.view, self.paper, self.jobs = StudyView(viewer), EcgPaper(), Background(self)
        self.values: cv.analysis.Map | None = None
        self.ecg: Any = None
        self._study: Any = None
        self._requested: Any = None
        self._name, self._catheter = PREDICTED, list[np.ndarray]()
        self.caption, self.time = QLabel("Preparing the heart…"), QLabel(minimumWidth=70)
        self.slider = QSlider(Qt.Orientation.Horizontal, valueChanged=self.show_frame)
        self._timer = QTimer(self, interval=FRAME_INTERVAL_MS, timeout=self._advance_frame)
        self.play = Button(
            "Pause", "Play or pause the solver's last frames.", lambda: self.set_playing(not self._timer.isActive())
        )
        self.playback = QWidget(visible=False)
        self.playback.setLayout(Column(row := Row(self.play, self.slider, self.time)))
        row.setStretch(1, 8)
        self.electrogram = ThemedPlot(
            viewer, "ms", "mV", toolTip="The catheter's unipolar electrogram.", minimumHeight=90
        )
        self.electrogram.hide()
        self._electrogram_curve = self.electrogram.add_curve(colours.LEAD_COLOURS[2])
        self.setLayout(column := Column(self.view, self.playback, self.caption, self.paper, self.electrogram))
        for part, stretch in ((self.view, 6), (self.paper, 4), (self.electrogram, 2)):
            column.setStretchFactor(part, stretch)

    def show_study(self, study: cv.EpStudy, name: str, site: np.ndarray | None = None) -> None:
        """Show the map `name`, or a beat that is paced at `site`. A running job ends first."""
        self._requested = study, name, site
        if not self.jobs.busy and self.view.plotter:
            self._start_job()

    def _start_job(self) -> None:
        study, name, site = request = self._requested

        def compute(_: Any) -> tuple[Any, Any, np.ndarray]:
            if site is not None or name == PREDICTED:
                return *study.predict_beat(site), study.site
            ecg = study.result.ecg if study.result else study.predict_beat()[1]
            return None if name == VOLTAGE else study.compute_map(name), ecg, study.tissue and study.site

        def show(result: Any) -> None:
            self._draw(study, name if site is None else PREDICTED, *result)
            if self._requested is not request:
                self._start_job()

        self.jobs.run(compute, show)

    def _draw(self, study: cv.EpStudy, name: str, values: Any, ecg: Any, site: np.ndarray) -> None:
        if not (self.view.scene and self.view.scene.tissue is study.intact_tissue):
            self.view.scene, self._catheter = EpScene(self.view.plotter, study.intact_tissue), []
        is_new_movie = self._name != name or not self._study or self._study.result is not study.result
        self._study, self._name, self.values, self.ecg = study, name, values, ecg
        self.view.scene.mark_points(
            "site", [site] * (study.protocol.rhythm in ("pacing", "induction")), colours.STIMULUS
        )
        self.paper.show_ecg(ecg)
        source = "Eikonal prediction" if name == PREDICTED or not study.result else "Monodomain solver"
        self.caption.setText(f"<b>{source}.</b> {html.escape(self.paper.caption)}")
        self.playback.setVisible(name == VOLTAGE)
        self._draw_electrogram()
        if name == VOLTAGE and study.result:
            self.slider.setMaximum(len(study.result.movie) - 1)
            self.show_frame(self.slider.value())
            self.set_playing(is_new_movie or self._timer.isActive())
        else:
            self.set_playing(False)
            self.view.scene.viewport.show(values, study.tissue.mask)
            self.view.plotter.render()

    def show_frame(self, index: int) -> None:
        if self._name == VOLTAGE and self.view.scene:
            movie = self._study.result.movie
            self.view.scene.show_frame(movie, index, self._study.tissue.mask)
            self.time.setText(f"{movie.time[index]:.0f} ms")
            self.view.plotter.render()

    def set_playing(self, is_playing: bool) -> None:
        (self._timer.start if is_playing else self._timer.stop)()
        self.play.setText("Pause" if is_playing else "Play")

    def _advance_frame(self) -> None:
        self.slider.setValue((self.slider.value() + 1) % (self.slider.maximum() + 1))

    def place_catheter(self, point: np.ndarray) -> None:
        if not self._study.result:
            raise cv.InputError("An electrogram needs the solver's frames. Run a rhythm first.")
        self._catheter = [point]
        self._draw_electrogram()
        self.view.plotter.render()

    def _draw_electrogram(self) -> None:
        points = self._catheter * bool(self._study.result and self._name != PREDICTED)
        self.view.scene.mark_points("catheter", points, colours.LEAD_COLOURS[2])
        self.electrogram.setVisible(bool(points))
        if points:
            table = cv.analysis.compute_catheter_electrograms(self._study.result.movie, points)
            self._electrogram_curve.setData(*table.to_numpy().T)

    def close_view(self) -> None:
        self.jobs.stop()
        self.set_playing(False)
        self.view.close_plotter()
