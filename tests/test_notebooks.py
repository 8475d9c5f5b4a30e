import base64
import io
from pathlib import Path

import nbclient
import nbformat
import pytest
from PIL import Image

import cardioviz as cv

TUTORIALS = sorted(Path(__file__).parent.parent.glob("docs/tutorials/*.ipynb"))
BLOCK_QT_SCRIPT = "import sys; sys.modules.update(dict.fromkeys(['napari', 'qtpy', 'PySide6']))"
NOTEBOOK_LAB_SCRIPT = """
import asyncio
controls = cv.NotebookLab(cv.Lab(cv.Tissue.sheet(64)))
before = bytes(controls.picture.value)
controls.k.value, controls.eps0.value = 8.5, -2
assert (controls.lab.now.model.k, controls.lab.now.model.eps0) == (8.5, 0.01)
controls.generate.click()
controls.play.click()
while controls.lab.now.time < 10:
    await asyncio.sleep(0.05)
controls.play.click()
paused = controls.lab.now
await asyncio.sleep(0.3)
assert controls.lab.now is paused and paused.network and bytes(controls.picture.value) != before
"""


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_tutorial_runs_and_displays_images_without_qt(path, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(BLOCK_QT_SCRIPT))
    notebook.cells += [nbformat.v4.new_code_cell(NOTEBOOK_LAB_SCRIPT)] if "waves" in path.name else []
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) >= 2
    assert not [output["text"] for output in outputs if "Traceback" in output.get("text", "")]


def test_long_movie_displays_as_subsampled_animation():
    tissue = cv.Tissue.sheet(48)
    movie = cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 130)
    bundle = movie._repr_mimebundle_()
    assert Image.open(io.BytesIO(base64.b64decode(bundle["text/html"].split(",")[1].split('"')[0]))).n_frames == 44
    assert bundle["image/png"] == movie[-1:]._repr_mimebundle_()["image/png"]
    assert all("image/png" in result._repr_mimebundle_() for result in (tissue, movie[0], cv.Lab(tissue).now))
    assert "image/png" not in movie[:0]._repr_mimebundle_()
