"""A monkey test: random GUI actions. `python tests/plugin/monkey.py [ACTIONS [SEED]]` needs a screen."""

import faulthandler
import gc
import random
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from unittest import mock

import napari
from napari.utils.notifications import ErrorNotification, notification_manager
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QGraphicsView,
    QListWidget,
    QPushButton,
    QTabBar,
)

from cardioviz.networks.catalogue import SHIPPED
from napari_cardioviz import keys, script
from napari_cardioviz.docks import open_panel
from napari_cardioviz.forms import ProgressRow
from napari_cardioviz.panel import Panel
from napari_cardioviz.start import PANELS

LEFT = Qt.MouseButton.LeftButton
HANG_TIMEOUT_S, JOB_TIMEOUT_S = 90, 5
MAX_BATCH_SIZE = 50  # consecutive actions on one panel
ACTION_WEIGHTS = {
    "click_button": 30,
    "drag_mouse": 16,
    "press_undo": 4,
    "select_choice": 8,
    "step_spin_box": 8,
    "move_slider": 5,
    "click_view": 5,
    "trigger_menu": 5,
    "press_key": 3,
    "resize_sheet": 2,
    "resize_window": 1,
    "change_dims": 3,
    "delete_layers": 3,
    "close_panel": 2,
    "switch_panel": 2,
    "wait_randomly": 3,
}


def process_events(seconds):
    """`QTest.qWait` would block the worker threads."""
    end = time.monotonic() + seconds
    while True:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if time.monotonic() >= end:
            return
        time.sleep(0.005)


class Monkey:
    """`seed` fixes the random choices. Their effect also depends on the timing of background jobs."""

    def __init__(self, viewer, directory, seed):
        self.viewer, self.directory, self.random = viewer, directory, random.Random(seed)
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.failures, self.action_counts, self.max_duration = [], Counter(), 0.0

    def run_actions(self, action_count):
        """Run an equal number of actions on each panel. Return the tracebacks and any leaked threads."""
        before, names = set(threading.enumerate()), ["Start", *PANELS]
        dialogs = {
            "getSaveFileName": lambda *_: (str(self.directory / f"file{self.random.randrange(40)}"), ""),
            "getOpenFileName": lambda *_: (self.pick_file(), ""),
            "getOpenFileNames": lambda *_: ([self.pick_file()], ""),
        }
        with (
            mock.patch.multiple(QFileDialog, **dialogs),
            mock.patch.object(script, "get_data_directory", return_value=self.directory / "inputs"),
            mock.patch.object(sys, "excepthook", lambda error_type, error, trace: self.record_failure(error)),
            mock.patch.object(threading, "excepthook", lambda raised: self.record_failure(raised.exc_value)),
            mock.patch.object(notification_manager, "dispatch", self.record_notification),
        ):
            batch_size = min(MAX_BATCH_SIZE, -(-action_count // len(names)))
            for count in range(action_count):
                self.target = names[count // batch_size % len(names)]
                name = self.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))[0]
                needs_target = not self.panel or (self.panel.title != self.target and self.random.random() < 0.4)
                self.run_action("open_target" if needs_target or count % batch_size == 0 else name)
                if count % MAX_BATCH_SIZE == MAX_BATCH_SIZE // 4:
                    print(f"{count} actions", flush=True)
                    self.run_action("wait_for_jobs")
            self.run_action("close_all")
        joined = [thread.join(5) or not thread.is_alive() for thread in self.list_new_threads(before)]
        return self.failures + [f"Leaked {thread}" for thread in self.list_new_threads(before) if not all(joined)]

    def list_new_threads(self, before):
        """Zarr keeps one loop and one pool for the life of the process."""
        libraries = ("zarr", "asyncio", "Dummy")
        return [thread for thread in set(threading.enumerate()) - before if not thread.name.startswith(libraries)]

    def run_action(self, name):
        self.current_action = f"{self.panel.stem if self.panel else 'no panel'}: {name}"
        self.action_counts[self.current_action.split(":")[0]] += 1
        faulthandler.dump_traceback_later(HANG_TIMEOUT_S, exit=True, file=sys.__stderr__)
        start = time.monotonic()
        try:
            getattr(self, name)()
            process_events(self.random.choice([0, 0, 0.01, 0.05]))
        except Exception as error:
            self.record_failure(error)
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.max_duration = max(self.max_duration, time.monotonic() - start)

    def record_failure(self, error):
        self.failures.append(f"{self.current_action}\n{''.join(traceback.format_exception(error))}")
        print(self.failures[-1], file=sys.stderr, flush=True)

    def record_notification(self, notification):
        if isinstance(notification, ErrorNotification):
            self.record_failure(notification.exception)

    @property
    def panel(self):
        return next((panel for panel in self.viewer.window._qt_window.findChildren(Panel) if panel.isVisible()), None)

    def pick_widgets(self, widget_type):
        widgets = [
            widget for widget in self.panel.findChildren(widget_type) if widget.isVisible() and widget.isEnabled()
        ]
        return self.random.sample(widgets, min(1, len(widgets)))

    def pick_position(self, widget):
        return QPoint(self.random.randrange(widget.width() or 1), self.random.randrange(widget.height() or 1))

    def pick_file(self):
        return str(self.random.choice([*sorted(self.directory.glob("file*")), *sorted(SHIPPED.glob("*.safetensors"))]))

    # Actions

    def open_target(self):
        panel = open_panel(self.viewer, self.target)
        if hasattr(panel, "demo") and not panel.result and self.random.random() < 0.7:
            panel.demo()

    def switch_panel(self):
        open_panel(self.viewer, self.random.choice([self.target, self.target, *PANELS]))

    def close_panel(self):
        dock = self.panel.parent()
        self.random.choice([dock.hide, dock.destroyOnClose])()

    def close_all(self):
        for panel in self.viewer.window._qt_window.findChildren(Panel):
            self.viewer.window.remove_dock_widget(panel)

    def click_button(self):
        for button in self.pick_widgets(QAbstractButton):
            self.current_action += f" {button.text()}"
            if button is self.panel.bar.start and self.random.random() < 0.8:
                return self.click_button()
            if isinstance(button, QPushButton) and button.menu():
                return self.random.choice(button.menu().actions()).trigger()
            QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))
        return None

    def trigger_menu(self):
        if self.panel.bar.file.isVisible():
            self.random.choice(self.panel.bar.file.menu().actions()).trigger()

    def press_key(self):
        QTest.keyClick(self.panel, getattr(Qt.Key, f"Key_{self.random.choice(list(keys.KEYS.values())[1:])}"))

    def drag_mouse(self):
        panel = self.panel
        view = panel.view.plotter if hasattr(panel, "display") else self.canvas
        if view.isVisible():
            if view.width() < 50:  # a panel that covered the canvas has just closed
                process_events(0.3)
                assert view.width() >= 50
            QTest.mousePress(view, LEFT, pos=(position := self.pick_position(view)))
            for _ in range(self.random.randrange(3)):
                process_events(0.02)
                QTest.mouseMove(view, position := position + (self.pick_position(view) - position) / 3)
            QTest.mouseRelease(view, LEFT, pos=position)
        else:
            self.click_view()

    def press_undo(self):
        shift = self.random.choice([Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier])
        QTest.keyClick(self.canvas, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier | shift)

    def select_choice(self):
        for box in self.pick_widgets(QComboBox):
            if box.count():
                box.setCurrentIndex(self.random.randrange(box.count()))

    def step_spin_box(self):
        for box in self.pick_widgets(QAbstractSpinBox):
            box.stepBy(self.random.choice([-3, -1, 1, 2]))

    def move_slider(self):
        for slider in self.pick_widgets(QAbstractSlider):
            slider.setValue(self.random.randint(slider.minimum(), slider.maximum()))

    def click_view(self):
        for widget in self.pick_widgets(self.random.choice([QGraphicsView, QGraphicsView, QListWidget, QTabBar])):
            target = widget if isinstance(widget, QTabBar) else widget.viewport()
            QTest.mouseClick(target, LEFT, pos=self.pick_position(target))

    def resize_sheet(self):
        if hasattr(self.panel, "side"):
            self.panel.side.value = self.random.choice([16, 33, 64, 100, 128])
        else:
            self.resize_window()

    def resize_window(self):
        self.viewer.window.resize(self.random.randint(1100, 1366), self.random.randint(600, 736))

    def change_dims(self):
        dims = self.viewer.dims
        if self.random.random() < 0.15:
            dims.ndisplay = 5 - dims.ndisplay
        else:
            dims.set_current_step(0, self.random.randrange(dims.nsteps[0]))

    def delete_layers(self):
        layers = self.viewer.layers
        if self.random.random() < 0.25:
            layers.clear()
        elif layers:
            layers.remove(self.random.choice(list(layers)))

    def wait_for_jobs(self):
        """Let jobs finish occasionally, so that some actions run on a result."""
        end = time.monotonic() + JOB_TIMEOUT_S
        while (panel := self.panel) and time.monotonic() < end:
            if not any(row.bar.isVisible() for row in panel.findChildren(ProgressRow)):
                return
            process_events(0.05)

    def wait_randomly(self):
        process_events(self.random.uniform(0.2, 1))


def main(action_count=2000, seed=0):
    faulthandler.enable()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 736)
    gc.freeze()
    with tempfile.TemporaryDirectory() as directory:
        monkey = Monkey(viewer, Path(directory), seed)
        failures = monkey.run_actions(action_count)
    print(*(failure for failure in failures if failure.startswith("Leaked")), sep="\n")
    print(f"{len(failures)} failures in {dict(monkey.action_counts)}. Longest action: {monkey.max_duration:.1f} s.")
    viewer.close()
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
