import imagecodecs
import numpy as np
import pytest
import tifffile

from napari_cardioviz.analysis.sources import get_scales
from napari_cardioviz.docks import open_panel
from napari_cardioviz.reading import is_supported

FRAMES = np.random.default_rng(0).integers(0, 4000, (9, 2, 12, 16), np.uint16)


def test_recordings_open_as_a_scaled_layer_for_each_channel(viewer, wait_until, tmp_path):
    panel = open_panel(viewer, "Start")
    metadata = {"axes": "TCYX", "TimeIncrement": 0.002, "PhysicalSizeX": 500, "Channel": {"Name": ["Vm", "Ca"]}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", FRAMES, metadata=metadata)
    assert is_supported(path)
    viewer.open(path, plugin="napari")  # as File > Open does
    wait_until(lambda: [layer.name for layer in viewer.layers] == ["a.ome Vm", "a.ome Ca"])
    assert get_scales(viewer.layers[1]) == pytest.approx({"interval_ms": 2, "pixel_mm": 0.5})
    assert np.array_equal(viewer.layers[1].data, FRAMES[:, 1])

    viewer.layers.clear()
    (directory := tmp_path / "frames").mkdir()
    for index, frame in enumerate(FRAMES[:, 0], 5):
        imagecodecs.imwrite(directory / f"{index}.png", frame)
    assert is_supported(directory)
    panel.open_file(directory)
    wait_until(lambda: len(viewer.layers) == 1)
    assert np.array_equal(viewer.layers[0].data, FRAMES[:, 0])
