"""The lab's controls for a notebook, in ipywidgets."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.errors import CardiovizError, ResourceError
from cardioviz.core.parameters import get_parameters
from cardioviz.networks.catalogue import find_weights
from cardioviz.sessions.lab import Lab
from cardioviz.viz.colours import FIELD_NAMES

FRAME_INTERVAL_S = 1 / 15


class NotebookLab:
    """Sliders for k and ε0, Play and Generate, over the three panes of a `lab`. Make it a cell's last line."""

    def __init__(self, lab: Lab | None = None) -> None:
        try:
            import ipywidgets
        except ImportError as error:
            raise ResourceError("NotebookLab needs the notebook extra: pip install '.[notebook]'") from error

        self.lab = lab or Lab()
        self._play_task: asyncio.Task[None] | None = None
        trained, model = find_weights("sheet", self.lab.weights).range, self.lab.now.model
        parameters = get_parameters(AlievPanfilov)

        def make_slider(name: str, label: str, value: float, limits: Any, step: float) -> Any:
            low, high, tooltip = min(value, limits[0]), max(value, limits[1]), parameters[name].help
            return ipywidgets.FloatSlider(value, min=low, max=high, step=step, description=label, tooltip=tooltip)

        log_eps0 = float(np.log10(max(np.median(model.eps0), 1e-6)))
        self.k = make_slider("k", "k", float(np.median(model.k)), trained.k, parameters["k"].step)
        self.eps0 = make_slider("eps0", "log₁₀ ε0", log_eps0, np.log10(trained.eps0), 0.02)
        self.k.observe(lambda change: self._set_parameters(k=change.new), "value")
        self.eps0.observe(lambda change: self._set_parameters(eps0=10**change.new), "value")
        buttons = [ipywidgets.Button(description=text) for text in ("Play", "Step", "Generate")]
        self.play, self.step, self.generate = buttons
        self.play.on_click(lambda _: self.set_playing(self._play_task is None))
        self.step.on_click(lambda _: self._run_action(self.lab.step))
        self.generate.on_click(lambda _: self._run_action(self._generate_waves))
        self.picture, self.message = ipywidgets.Image(format="png"), ipywidgets.Label()
        rows = ipywidgets.HBox([self.k, self.eps0]), ipywidgets.HBox(buttons)
        self.widget = ipywidgets.VBox([*rows, self.picture, self.message])
        self._run_action(lambda: None)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)

    def set_playing(self, playing: bool) -> None:
        """Play on the kernel's event loop, so that other cells still run and no thread shares the lab."""
        if self._play_task:
            self._play_task.cancel()
        self._play_task = asyncio.ensure_future(self._play_frames()) if playing else None
        self.play.description = "Pause" if playing else "Play"

    async def _play_frames(self) -> None:
        while True:
            start_time = time.monotonic()
            self._run_action(self.lab.step)
            await asyncio.sleep(max(0.01, FRAME_INTERVAL_S - (time.monotonic() - start_time)))

    def _set_parameters(self, **changes: Any) -> None:
        self._run_action(lambda: self.lab.set_model(replace(self.lab.now.model, **changes)))

    def _generate_waves(self) -> None:
        self.lab.generate()
        self.lab.seed += 1

    def _run_action(self, action: Callable[[], Any]) -> None:
        from cardioviz.sessions.comparison_image import render_comparison
        from cardioviz.viz.notebook import encode_images

        self.message.value = ""
        try:
            action()
        except CardiovizError as error:
            self.message.value = str(error)
            self.set_playing(False)
        self.picture.value = encode_images([render_comparison(self.lab.now, FIELD_NAMES[0])])
