import numpy as np
import pandas as pd
import pytest

import cardioviz as cv
from napari_cardioviz.docks import open_panel

RANDOM = np.random.default_rng(0)
TRANSFORM = {"scale": (0.2, 0.5), "translate": (3, 4), "rotate": 30, "units": ("mm", "mm")}


def add_layers(viewer):
    features = pd.DataFrame({"site": ["apex", "=base"]})
    viewer.add_image(RANDOM.random((8, 9)), colormap="magma", metadata={"interval_ms": 2.0}, **TRANSFORM)
    viewer.add_image(RANDOM.integers(0, 255, (8, 9, 3), np.uint8), rgb=True, **TRANSFORM)
    viewer.add_labels(RANDOM.integers(0, 4, (8, 9)), name="Mask", **TRANSFORM)
    viewer.add_labels(RANDOM.integers(0, 2, (8, 9)), colormap={None: "transparent", 1: "red"}, **TRANSFORM)
    viewer.add_points([[1, 2], [3, 4.5]], features=features, size=[2, 3], face_color=["red", "blue"], **TRANSFORM)
    viewer.add_points(name="Empty", **TRANSFORM)
    viewer.add_vectors(RANDOM.random((3, 2, 2)), edge_width=0.3, **TRANSFORM)
    viewer.add_tracks([[0, 0, 1, 1], [0, 1, 2, 2], [1, 2, 3, 3]], graph={1: [0]}, scale=(2, 3, 4))
    return list(viewer.layers)


def assert_same_layer(actual, expected):
    assert (type(actual), actual.name, actual.units) == (type(expected), expected.name, expected.units)
    for name in ("data", "scale", "translate", "size", "face_color", "edge_width", "contrast_limits"):
        np.testing.assert_allclose(getattr(actual, name, 0), getattr(expected, name, 0))
    np.testing.assert_allclose(actual.data_to_world([5] * actual.ndim), expected.data_to_world([5] * actual.ndim))
    if hasattr(expected, "features"):
        pd.testing.assert_frame_equal(actual.features, expected.features, check_column_type=False)


def test_layers_reopen_with_their_type_transform_and_features(viewer, tmp_path):
    layers = add_layers(viewer)
    viewer.layers.save(str(tmp_path / "all.cardioviz"), plugin="cardioviz")
    for index, layer in enumerate(layers):
        layer.save(str(tmp_path / f"{index}.cardioviz"), plugin="cardioviz")
    for paths in (["all"], range(len(layers))):
        viewer.layers.clear()
        for name in paths:
            viewer.open(tmp_path / f"{name}.cardioviz", plugin="cardioviz")
        for actual, expected in zip(viewer.layers, layers, strict=True):
            assert_same_layer(actual, expected)
        assert (viewer.layers[0].metadata["interval_ms"], viewer.layers[0].colormap.name) == (2.0, "magma")
        assert viewer.layers[3].get_color(1) == pytest.approx([1, 0, 0, 1])
        assert viewer.layers[-1].graph == {1: [0]}
    np.testing.assert_array_equal(cv.load(tmp_path / "all.cardioviz")["Mask"], layers[2].data)


def test_a_scaled_movie_and_its_rotors_reopen_in_place(viewer, wait_until, tmp_path):
    tissue = cv.Tissue.sheet(48)
    cv.save(cv.simulate(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 30, 3), tmp_path / "movie.cardioviz")
    viewer.open(tmp_path / "movie.cardioviz", plugin="cardioviz")
    for layer in viewer.layers:
        layer.scale, layer.opacity = (1, 0.5, 0.5), 0.3
    panel = open_panel(viewer, "Analysis")
    panel.quantity.value = "rotors"
    panel.run.click()
    wait_until(lambda: panel.result)
    layers = list(viewer.layers)
    viewer.layers.save(str(tmp_path / "all.cardioviz"), plugin="cardioviz")
    viewer.layers.clear()
    viewer.open(tmp_path / "all.cardioviz", plugin="cardioviz")
    assert [type(layer).__name__ for layer in viewer.layers] == ["Image", "Image", "Tracks", "Points"]
    for actual, expected in zip(viewer.layers, layers, strict=True):
        np.testing.assert_allclose(actual.extent.world, expected.extent.world)
        assert (actual.name, actual.opacity) == (expected.name, expected.opacity)
