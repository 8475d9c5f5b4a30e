"""The toolbar of every panel: Start, the File menu, Copy as Python and the weights."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import QTimer
from qtpy.QtGui import QGuiApplication

import cardioviz as cv
from cardioviz.extension import FILE_SUFFIXES, Reporter, require_writable
from napari_cardioviz.background import Background, ignore
from napari_cardioviz.capture import VideoRecorder, write_frames
from napari_cardioviz.dialogs import Formats, show_open_dialog, show_save_dialog
from napari_cardioviz.docks import open_panel, restore_replaced_work
from napari_cardioviz.errors import make_slot
from napari_cardioviz.forms import Button, MenuButton, ProgressRow
from napari_cardioviz.keys import KEYS, bind_keys
from napari_cardioviz.reading import OPEN_FORMATS
from napari_cardioviz.script import get_data_directory

if TYPE_CHECKING:
    from napari_cardioviz.panel import Panel

VIDEO_FORMATS: Formats = {"Video": [".mp4"], "Animation": [".gif"]}
FILE_HELP = "Open or save work, or export the view."
FAILED_HELP = " The work is unsaved, and its recovery copy could not be written."
UNSAVED_HELP = " The work is unsaved; a recovery copy will be offered at the next start."


class Bar(ProgressRow):
    """Runs one file job at a time, whose progress replaces the buttons."""

    def __init__(self, panel: "Panel") -> None:
        self._panel, self._is_recording = panel, False
        self.start = Button("Start", f"All the panels ({KEYS['start']}).", open_panel, panel.viewer, "Start")
        file_actions = {
            "Open…": self.prompt_open,
            f"Save…\t{KEYS['save']}": self._prompt_save,
            f"Export a picture…\t{KEYS['picture']}": self._prompt_picture,
            "Export a video…": self._prompt_video,
            "Bring back the replaced work": self._restore_replaced_work,
        }
        self.file = MenuButton("File", FILE_HELP, file_actions)
        self.python = Button("Copy as Python", f"A script that repeats the view ({KEYS['python']}).", self.copy_script)
        weight_actions = {"Take a file…": self._prompt_weights, "Use the shipped ones": lambda: self.use_weights(None)}
        self.weights = MenuButton("Weights", "", weight_actions)
        buttons = [self.start, self.file, self.python, *([self.weights] if panel.network else [])]
        super().__init__(buttons if panel.has_work else [], lambda: self.jobs.cancel())
        self.jobs = Background(self)
        self.jobs.progressed.connect(self._on_progress)
        bind_keys(panel, start=self.start.click, save=self._prompt_save, picture=self._prompt_picture)
        bind_keys(panel, python=self.copy_script, run=panel.run_main_action)

    # Jobs

    def run_job(self, job: Callable[[Reporter], Any], done: Callable[[Any], None], progress: Reporter = ignore) -> None:
        self._require_idle()
        self.jobs.run(job, done, progress)

    def write_file(self, path: Path, job: Callable[[Reporter], Any], progress: Reporter = ignore) -> None:
        self.run_job(job, lambda _: show_info(f"Wrote {path}."), progress)

    def write_work(self, path: Path, job: Callable[[Reporter], Any]) -> None:
        """Write a file that holds the panel's work, and then remove the recovery copy."""
        mark_saved = self._panel.autosave.prepare_save()

        def on_written(_: Any) -> None:
            mark_saved()
            show_info(f"Wrote {path}.")

        self.run_job(job, on_written)

    def finish_jobs(self) -> None:
        """Wait for a save, so that closing loses nothing. A video needs the view, so it is cancelled."""
        if self._is_recording:
            self.jobs.cancel()
            show_warning("The video was not written, because its panel was closed.")
        self.jobs.wait()

    def _require_idle(self) -> None:
        if self.jobs.busy:
            raise cv.InputError("Another file is being read or written. Wait for it, or cancel it.")

    def _on_progress(self, fraction: float | None) -> None:
        self.set_progress(fraction)
        if fraction is None:
            self._is_recording = False
            self._panel.controls.setEnabled(True)

    # Files

    def show_unsaved(self, is_unsaved: bool, has_failed: bool) -> None:
        self.file.setText("File *" if is_unsaved or has_failed else "File")
        self.file.setToolTip(FILE_HELP + (FAILED_HELP if has_failed else UNSAVED_HELP * is_unsaved))

    def prompt_open(self) -> None:
        show_open_dialog(self, "Open", OPEN_FORMATS, self._panel.open_file)

    def _restore_replaced_work(self) -> None:
        """Deferred, because it deletes this menu while Qt is still using it."""
        QTimer.singleShot(0, self, make_slot(restore_replaced_work, self._panel.viewer, type(self._panel)))

    def _prompt_save(self) -> None:
        self._panel.work()  # raises before the dialog opens if there is nothing to save
        show_save_dialog(self, "Save", self._panel.stem, {"Saved work": FILE_SUFFIXES["saved"]}, self.save_to)

    def save_to(self, path: Path, overwrite: bool = False) -> None:
        work = self._panel.work()
        self.write_work(path, lambda progress: cv.save(work, path, overwrite, progress))

    def _prompt_picture(self) -> None:
        show_save_dialog(self, "Export a picture", self._panel.stem, {"Picture": [".png"]}, self.export_to)

    def _prompt_video(self) -> None:
        show_save_dialog(self, "Export a video", self._panel.stem, VIDEO_FORMATS, self.export_to)

    def export_to(self, path: Path, overwrite: bool = False) -> None:
        """Write the current view as .png, or the panel's video frames as .mp4 or .gif."""
        require_writable(path, FILE_SUFFIXES["picture"], overwrite)
        self._require_idle()
        if path.suffix.lower() == ".png":
            picture = self._panel.capture_result()
            self.write_file(path, lambda progress: write_frames([picture], path, overwrite))
            return
        recorder = VideoRecorder(self._panel.scenes(), self._panel.picture, path, overwrite)
        self.write_file(path, recorder.write_video, recorder.capture_frame)
        self._is_recording = True
        self._panel.controls.setEnabled(self._panel.captures_controls)

    def copy_script(self) -> None:
        script = self._panel.script()

        def copy_text(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            show_info("Copied." + f" The script loads its inputs from {get_data_directory()}." * bool(script.inputs))

        self.run_job(script.render, copy_text)

    # Weights

    def _prompt_weights(self) -> None:
        show_open_dialog(self, "Weights from cardioviz-train", {"Weights": [".safetensors"]}, self.use_weights)

    def use_weights(self, path: Path | None) -> None:
        self._panel.set_weights(path)
        self.show_weights()

    def show_weights(self) -> None:
        path = self._panel.weights
        self.weights.setText("Own weights" if path else "Weights")
        self.weights.setToolTip(f"The network is {path or 'the shipped one'}.")
