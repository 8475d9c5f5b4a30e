"""Python scripts that reproduce what a panel shows."""

import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QStandardPaths

import cardioviz as cv
from cardioviz.extension import Reporter
from napari_cardioviz.layers import get_finest_data

MAX_INPUT_BYTES = 100e6


def get_data_directory() -> Path:
    return Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation), "cardioviz")


def format_literal(value: Any) -> str:
    """Return `value` as a Python literal. Strings are escaped, so a file name cannot inject code."""
    if isinstance(value, list | np.ndarray):
        return f"[{', '.join(map(format_literal, value))}]"
    value = value.item() if isinstance(value, np.generic) else value
    return repr(str(value.absolute()) if isinstance(value, Path) else value)


def format_call(function: str, *expressions: str, **options: Any) -> str:
    """Return a call of `function`, without the `options` that are None."""
    keywords = [f"{name}={format_literal(value)}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*expressions, *keywords])})"


class Script:
    """`lines` of code, and the `inputs` that they need from files, such as a painted mask."""

    def __init__(self, *lines: str, **inputs: Any) -> None:
        self._imports, self._lines = ["import cardioviz as cv"], list(lines)
        self.inputs = {name: value for name, value in inputs.items() if value is not None}

    def add_layer_input(self, name: str, layer: Any) -> None:
        """Make the data of `layer` an input. A large layer is not copied, so its script needs napari's console."""
        data = get_finest_data(layer)
        if data.size * data.dtype.itemsize <= MAX_INPUT_BYTES:
            self.inputs[name] = data
        else:
            self.inputs.pop(name, None)
            self._imports = ["import napari", "import numpy as np", "", "import cardioviz as cv"]
            expression = f"napari.current_viewer().layers[{layer.name!r}].data" + "[0]" * layer.multiscale
            self._lines.insert(0, f"{name} = np.asarray({expression})")

    def render(self, progress: Reporter) -> str:
        """Save the inputs, and return the text of the script. It may run on any thread."""
        load_lines, directory = [], _make_input_directory() if self.inputs else Path()
        for name, value in self.inputs.items():
            cv.save(value, path := directory / f"{name}.cardioviz", progress=progress)
            load_lines.append(f"{name} = cv.load({format_literal(path)})")
        return "\n".join([*self._imports, "", *load_lines, *self._lines, ""])


def _make_input_directory() -> Path:
    root = get_data_directory()
    try:
        root.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{date.today()}-", dir=root))
    except OSError as error:
        raise cv.InputError(f"Cannot write the script's inputs to {root}: {error.strerror}.") from error
