"""The analysis panel."""

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from napari.layers import Image, Points
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLabel, QTabWidget, QWidget

import cardioviz as cv
from cardioviz.extension import MEASUREMENTS, Measurement, RunSource, concatenate_tables, has_heart_surface
from napari_cardioviz import samples
from napari_cardioviz.analysis.controls import ParameterForm
from napari_cardioviz.analysis.input_controls import InputControls
from napari_cardioviz.analysis.inputs import MovieInput
from napari_cardioviz.analysis.overlays import CAPTIONS_NAME
from napari_cardioviz.analysis.readouts import CurvePlot, TableView
from napari_cardioviz.analysis.regions import RegionsTab
from napari_cardioviz.analysis.request import PREFIXES, Request
from napari_cardioviz.analysis.result_layers import ResultLayers
from napari_cardioviz.analysis.sources import get_source, list_layers, list_sources
from napari_cardioviz.analysis.trace_view import TraceView
from napari_cardioviz.capture import grab_offscreen
from napari_cardioviz.dialogs import Formats, show_save_dialog
from napari_cardioviz.docks import open_panel
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, Column, Heading, ProgressRow, Row, format_trust
from napari_cardioviz.layers import LayerData, add_layers
from napari_cardioviz.panel import Panel
from napari_cardioviz.recovery import EditState
from napari_cardioviz.script import Script, format_call
from napari_cardioviz.session import remove_session_layers

CURVE_PICTURE_SIZE = 900, 500
REPEAT_DELAY_MS = 400  # after the last change of a preprocessing option


class AnalysisWidget(Panel):
    """`result` is the last measurement."""

    accepts_movies = True
    resumed = staticmethod(Measurement.from_saved_work)

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.result_layers = ResultLayers(self)
        self.result: Measurement | None = None
        self._shown: Request | None = None
        self._inputs: list[MovieInput] = []  # of the last request, which keep their preprocessed frames

        self.inputs = inputs = InputControls(self.viewer, self._list_sources)
        self.source, self.mask, self.preprocessing = inputs.source, inputs.mask, inputs.preprocessing
        self.points = ComboBox(choices=self._list_electrode_layers, label="At", tooltip="The electrodes.")
        self.quantity = ComboBox(choices=list(MEASUREMENTS), label="", tooltip="What to measure.")
        self.forms = {name: ParameterForm(function) for name, function in MEASUREMENTS.items()}
        self.forms["electrograms"].layout().addLayout(Row(self.points))
        self.preprocess = Button("Preprocess", "Show the normalised movie over the anatomy.", self._start_request, None)
        self.run = Button("Measure", "Add the result to the viewer, and show its table.", self.run_main_action)
        self.sample = Button("Sample", "Find the rotors in a simulated movie.", self.run_demo)
        tooltip = "Fit a cell and a velocity map to this paced recording, and run the solver beside it in the cell lab."
        self.fit = Button("Fit", tooltip, self._fit_simulation)
        self.export = Button(
            "Export…", "Write the current table, or a 3D map as a mesh.", self._prompt_export, self._get_table
        )
        self.progress = ProgressRow(
            [self.preprocess, self.run, self.fit, self.sample, self.export], self.background.cancel
        )
        self.summary, self.steps = (
            QLabel(wordWrap=True, textInteractionFlags=Qt.TextInteractionFlag.TextSelectableByMouse) for _ in range(2)
        )
        self.steps.setStyleSheet("font-size: 11px")
        self.trace_view = TraceView(self.viewer)
        self.plot, self.table, self.beats = CurvePlot(self.viewer), TableView(), TableView()
        self.model = self.table.table_model
        self.regions = RegionsTab(self.viewer, self.trace_view, partial(self._prompt_export, self._get_region_traces))
        self.options_tab, self.tabs = QWidget(), QTabWidget(usesScrollButtons=False)
        self.options_tab.setLayout(Column(Row(self.mask, inputs.denoise), self.preprocessing, self.steps))
        self.options_tab.layout().addStretch()
        pages = self.options_tab, self.table, self.plot, self.beats, self.regions
        for page, title in zip(pages, ("Preprocessing", "Table", "Plot", "Beats", "Regions"), strict=True):
            self.tabs.addTab(page, title)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 5px } QTabWidget::pane { border: 0; padding-top: 3px }")
        second = Row(inputs.second, inputs.role)
        second.setStretchFactor(inputs.second.native, 2)
        selectors = Row(self.source), second, Row(Heading("Measure"), self.quantity), *self.forms.values()
        self.set_controls(*selectors, self.progress, self.summary, self.trace_view, self.tabs)
        for part in (self.trace_view, self.tabs):
            self.controls.layout().setStretchFactor(part, 1)

        self._refresh_timer = QTimer(self, singleShot=True, timeout=self._refresh_choices)
        self._repeat_timer = QTimer(self, singleShot=True, interval=REPEAT_DELAY_MS)
        self._repeat_timer.timeout.connect(make_slot(self._repeat_request))
        for control in (self.mask, inputs.denoise, *self.preprocessing.fields.values()):
            control.changed.connect(lambda: self._repeat_timer.start())
        self.source.changed.connect(self._on_source_changed)
        self.quantity.changed.connect(self._show_form)
        self.trace_view.beat.valueChanged.connect(make_slot(self._on_beat_changed))
        self.beats.clicked.connect(lambda index: self.trace_view.select_beat(self._get_row_beat(index.row())))
        self.tabs.currentChanged.connect(self.regions.schedule_update)
        self.background.progressed.connect(self.progress.set_progress)
        self._show_form()
        self._show_result(self.viewer_state.pop(type(self), None))

    # Inputs

    def _list_sources(self) -> list[tuple[str, Any]]:
        layers = self.result_layers
        return [
            (name, source)
            for name, source in list_sources(self)
            if source not in layers.run_layers and not layers.is_normalised_movie(source)
        ]

    def _list_electrode_layers(self, control: Any) -> list[tuple[str, Any]]:
        return [(name, layer) for name, layer in list_layers(self.viewer, Points) if not name.startswith(CAPTIONS_NAME)]

    def on_layers_changed(self, event: Any = None) -> None:
        self._refresh_timer.start()

    def _refresh_choices(self) -> None:
        self.inputs.refresh_choices()
        for control in (self.points, self.regions.layer):
            control.reset_choices()
        if any(movie.is_layer and movie.source not in self.viewer.layers for movie in self._inputs):
            self._inputs = []
            self._clear_traces()

    def select_movie(self, layer: Image) -> None:
        self._refresh_choices()
        source = get_source(layer)
        if source in self.source.choices and not (self._inputs and source == self._inputs[0].source):
            self.background.cancel()
            self.source.value, self.mask.value, self.inputs.second.value = source, None, None
            self._shown, self._inputs = None, []
            self._clear_traces()
            self._show_result(None)

    def _on_source_changed(self) -> None:
        if not self._inputs or self.source.value != self._inputs[0].source:
            self.trace_view.reset_beat()

    def _clear_traces(self) -> None:
        self.trace_view.set_views([])
        self.beats.show_table(None)
        self.steps.clear()
        self.regions.schedule_update()

    def _show_form(self) -> None:
        for name, form in self.forms.items():
            form.setVisible(name == self.quantity.value)

    def _get_electrodes(self, source: Image | RunSource) -> np.ndarray:
        points = self.points.value
        if points is None or not len(points.data):
            raise cv.InputError("Electrograms need electrode positions. Add a points layer with at least one point.")
        positions = np.array([points.data_to_world(point) for point in points.data])
        if isinstance(source, RunSource):  # its snapshot has no transform
            return positions[:, 1 - source.ndim :].round(1)
        positions = np.pad(positions, [(0, 0), (max(0, source.ndim - positions.shape[1]), 0)])
        return np.round([source.world_to_data(position)[1:] for position in positions], 1)

    # Measuring

    def run_main_action(self) -> None:
        self._start_request(self.quantity.value)

    def _fit_simulation(self) -> None:
        movie = self.inputs.get_inputs("velocity")[0]
        movie = next((known for known in self._inputs if movie.is_layer and movie.matches(known)), movie)

        def open_lab(fit: cv.SimulationFit) -> None:
            (show_info if fit.trust.accepted else show_warning)(str(fit.trust))
            for layer in self.viewer.layers:
                layer.visible = False  # it would show between the lab's panes
            open_panel(self.viewer, "Cell lab", cv.CellLab.from_fit(fit))

        self.background.run(lambda progress: cv.fit_simulation(movie.read_waves(progress), progress=progress), open_lab)

    def _repeat_request(self) -> None:
        """Apply changed preprocessing options to what is shown."""
        if self._shown and self._inputs and self.source.value == self._inputs[0].source:
            self._start_request(self._shown.quantity, is_repeat=True)

    def _on_beat_changed(self) -> None:
        self._highlight_beat_row()
        if self._inputs and self.source.value == self._inputs[0].source and self.forms[self.quantity.value].has_beat:
            self._start_request(self.quantity.value, is_repeat=True)

    def _start_request(self, quantity: str | None, is_repeat: bool = False) -> None:
        """A repeat keeps the snapshot of a live run, which is otherwise renewed."""
        self._repeat_timer.stop()
        inputs = self.inputs.get_inputs(quantity)
        for index, movie in enumerate(inputs):
            if movie.is_layer or is_repeat:
                inputs[index] = next((known for known in self._inputs if movie.matches(known)), movie)
                inputs[index].name = movie.name
        options = self.forms[quantity].get_changed_values() if quantity else {}
        if quantity == "electrograms":
            options["pixels"] = self._get_electrodes(inputs[0].source)
        if quantity and self.forms[quantity].has_beat and (beat := self.trace_view.selected_beat) is not None:
            options = {name: value for name, value in options.items() if name != "after"} | {"beat": beat}
        request = Request(inputs, quantity, options, self.forms["apd"].fields["recovery"].value)
        self._inputs = inputs
        self.background.run(request.compute, partial(self._show_request, request, is_repeat))

    def _show_request(self, request: Request, is_repeat: bool, overlays: list[list[LayerData]]) -> None:
        self._shown, regions, selection = request, self.regions.layer.value, self.viewer.layers.selection
        was_drawing = regions is not None and regions is selection.active
        views, layers = request.show_layers(overlays, self.result_layers)
        if layers:
            has_regions = regions is not None and regions in self.viewer.layers and regions.visible
            self.result_layers.order_layers([max(layers, key=self.viewer.layers.index), regions])
            selection.active = regions if was_drawing and has_regions else request.main_layer
        self.trace_view.recovery = request.recovery
        self.trace_view.set_views(views, request.inputs[1].inspector if request.quantity == "latency" else None)
        self.beats.show_table(
            concatenate_tables({view.name: view.inspector.beats for view in views}) if views else None
        )
        self._highlight_beat_row()
        records = [str(record) for movie in request.inputs if (record := movie.inspector.waves.preprocessing)]
        steps = [f"{record[0].upper()}{record[1:]}." for record in records]
        self.steps.setText(" Second: ".join(steps))
        self._show_result(request.result, is_repeat)
        if not request.result and request.inputs[0].is_denoised and (trust := request.inputs[0].inspector.waves.trust):
            self.summary.setText(format_trust(trust))
            self.summary.show()
        self.regions.update_regions()

    def _get_row_beat(self, row: int) -> int:
        return int(self.beats.table_model.table["beat"].iloc[row])

    def _highlight_beat_row(self) -> None:
        if (beat := self.trace_view.selected_beat) is None:
            self.beats.clearSelection()
        elif not any(self._get_row_beat(index.row()) == beat for index in self.beats.selectedIndexes()):
            self.beats.selectRow(beat)

    def _show_result(self, result: Measurement | None, keeps_tab: bool = False) -> None:
        self.result, result = result, result or Measurement("")
        verdict = f"{format_trust(result.trust)}<br>" if result.trust else ""
        self.summary.setText(f"<p>{verdict}{html.escape(result.summary).replace('\n', '<br>')}</p>")
        self.summary.setVisible(bool(result.summary))
        self.table.show_table(result.table)
        self.export.setEnabled(result.table is not None or bool(self.trace_view.views))
        if result.curves is not None:
            self.plot.show_curves(result.curves, result.is_scatter)
        if result.curves is not None and not keeps_tab:
            self.tabs.setCurrentWidget(self.plot)
        elif result.curves is None and (self.tabs.currentWidget() is self.plot or not self._shown):
            self.tabs.setCurrentWidget(self.options_tab if result.table is None else self.table)
        self.tabs.setTabVisible(self.tabs.indexOf(self.plot), result.curves is not None)

    # Export

    def _get_table(self) -> pd.DataFrame:
        """Return the table of the current tab, or else that of the result."""
        view = {self.beats: self.beats, self.regions: self.regions.table}.get(self.tabs.currentWidget(), self.table)
        if view.table_model.table.columns.empty:
            raise cv.InputError("There is no table to export. Click Measure, and for Regions measure a map and draw.")
        return view.table_model.table

    def _get_region_traces(self) -> pd.DataFrame:
        if self.regions.traces is None:
            raise cv.InputError("There are no regions on the movie. Click Draw, or select a layer.")
        return self.regions.traces

    def _prompt_export(self, get_table: Callable[[], pd.DataFrame]) -> None:
        table = get_table()
        stem = self.quantity.value if table is self.model.table else self.tabs.tabText(self.tabs.currentIndex()).lower()
        stem = "traces" if table is self.regions.traces else stem
        is_mesh = table is self.model.table and self.result and has_heart_surface(self.result.output)
        formats: Formats = {"Map on the mesh": [".vtp", ".vtu"]} if is_mesh else {}
        show_save_dialog(self, "Export", stem, formats | {"Table": [".csv"]}, partial(self.export_to, table=table))

    def export_to(self, path: Path, overwrite: bool = False, table: pd.DataFrame | None = None) -> None:
        table = self._get_table() if table is None else table
        write = self.bar.write_work if table is self.model.table else self.bar.write_file
        if self.result and has_heart_surface(values := self.result.output) and path.suffix.lower() != ".csv":
            write(path, lambda progress: cv.export(values, path, overwrite=overwrite))
        else:
            write(path, lambda progress: cv.analysis.write_table(table, path, overwrite))

    def run_demo(self) -> None:
        def measure_sample(layers: list[LayerData]) -> None:
            remove_session_layers(self.viewer)
            movie = add_layers(self.viewer, layers)[-1]
            self.viewer.dims.ndisplay = 2
            self.viewer.fit_to_view()
            self._refresh_choices()
            self.source.value, self.mask.value, self.quantity.value = movie, None, "rotors"
            self.inputs.second.value = None
            self.run_main_action()

        self.background.run(samples.simulate_movie, measure_sample)

    # The interface to the bar

    def work(self) -> Any:
        return self.result.to_saved_work() if self.result else super().work()

    def get_edit_state(self) -> EditState:
        return (self.result,) if self.result else ()

    def capture_result(self) -> np.ndarray:
        """A result without overlays is not on the canvas, which may still show an earlier one."""
        if not self.result or (self._shown and self._shown.has_overlays):
            return self.picture()
        if self.result.curves is None:
            raise cv.InputError("This result is a table without a picture. Export it as CSV.")
        plot = CurvePlot(self.viewer)
        plot.resize(*CURVE_PICTURE_SIZE)
        plot.getAxis("left").setWidth(70)  # off screen the axis does not grow, and would omit its longer labels
        plot.show_curves(self.result.curves, self.result.is_scatter)
        return grab_offscreen(plot)

    def script(self) -> Script:
        if not self._shown:
            return super().script()
        traces, lines = self.trace_view, []
        if traces.view:
            prefix, options = PREFIXES[traces.views.index(traces.view)], {"is_raw": traces.is_raw or None}
            call = format_call(
                f"{prefix}inspector.compute_trace", str(traces.pixel), **options, recovery=traces.recovery
            )
            lines.append(f"trace = {call}")
        return self._shown.make_script(self.regions.masks, traces.is_raw, *lines)

    # The viewer

    def _get_connections(self) -> list[tuple[Any, Callable[..., None]]]:
        return [*super()._get_connections(), (self.viewer.dims.events.point, self.trace_view.show_time)]

    def _set_mouse_callbacks(self, is_connected: bool) -> None:
        moves, drags, traces = self.viewer.mouse_move_callbacks, self.viewer.mouse_drag_callbacks, self.trace_view
        for callbacks, callback in ((moves, traces.on_mouse_moved), (drags, traces.on_mouse_pressed)):
            callbacks[:] = [other for other in callbacks if other != callback] + [callback] * is_connected

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._set_mouse_callbacks(True)
        self.result_layers.restore()
        self._refresh_choices()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self._set_mouse_callbacks(False)
        self._refresh_timer.stop()
        self._repeat_timer.stop()
        if not event.spontaneous():
            self.result_layers.stash()
