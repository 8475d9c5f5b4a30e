import gc
from functools import partial

import pytest
from napari.utils.notifications import notification_manager

import cardioviz as cv
from napari_cardioviz import script


@pytest.fixture
def viewer(make_napari_viewer, monkeypatch, tmp_path):
    monkeypatch.setattr(script, "get_data_directory", lambda: tmp_path / "inputs")
    gc.freeze()  # napari collects garbage whenever a layer is removed, and would traverse all of torch's objects
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 736)
    return viewer


@pytest.fixture
def small_bulk(monkeypatch):
    """Give the bulk panel and the sample wall a third of their nodes."""
    monkeypatch.setattr(cv.Tissue, "bulk", partial(cv.Tissue.bulk, (40, 72, 72)))


@pytest.fixture
def wait_until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)


@pytest.fixture
def notifications():
    messages = []

    def record_message(notification):
        messages.append(notification.message)

    notification_manager.notification_ready.connect(record_message)
    yield messages
    notification_manager.notification_ready.disconnect(record_message)
