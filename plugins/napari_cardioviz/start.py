"""The start panel, which lists the others."""

import napari
from qtpy.QtWidgets import QLabel

from napari_cardioviz.docks import open_panel
from napari_cardioviz.forms import Button, Row
from napari_cardioviz.panel import Panel

PANELS = {
    "Lab": "The solver beside the diffusion model. Draw scars, and see how far to trust the model.",
    "Cell": "Pace any cell model, and block its currents.",
    "Cell lab": "Any cell on a sheet, with a drug beside control.",
    "Inpaint": "Fill in part of a movie, with error bars.",
    "Bulk": "Scroll waves in a slab of heart wall, live in 3D.",
    "Reconstruct": "Estimate the waves inside a wall from movies of its surfaces.",
    "Heart": "Pace, induce and ablate, with a 12-lead ECG.",
    "Paper heart": "Generated ventricles, in model units.",
    "Analysis": "Maps, rotors and electrograms of any movie.",
    "PPG": "Screen a pulse recording for atrial fibrillation.",
}
PANELS_WITH_DEMO = ("Inpaint", "Reconstruct", "Analysis")  # the others start their own run


class StartWidget(Panel):
    has_work, accepts_movies = False, True

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.buttons, parts = {}, []
        for name, description in PANELS.items():
            self.buttons[name] = Button(name, description, open_panel, self.viewer, name)
            row, label = Row(self.buttons[name]), QLabel(description, wordWrap=True)
            label.setContentsMargins(2, 0, 0, 4)
            if name in PANELS_WITH_DEMO:
                row.addWidget(Button("Demo", "Open it on a sample.", self._open_demo, name))
            parts += [row, label]
        self.open = Button(
            "Open a file…", "Saved work, a movie, a cell model, a mesh or a recording.", self.bar.prompt_open
        )
        self.set_controls(*parts, self.open, QLabel("Or drop it here."))
        self.controls.layout().addStretch()

    def _open_demo(self, name: str) -> None:
        open_panel(self.viewer, name).run_demo()
