import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt

import cardioviz as cv
from napari_cardioviz.ppg.widget import PPGWidget


@pytest.fixture
def panel(viewer, qtbot):
    panel = PPGWidget(viewer)
    viewer.window.add_dock_widget(panel)
    qtbot.waitUntil(lambda: panel.review.result is not None, timeout=60_000)
    return panel


def wait_until_idle(qtbot, panel):
    qtbot.waitUntil(lambda: not panel.background.busy, timeout=30_000)


def test_initial_simulation_supports_seeking_rules_and_added_noise(panel, qtbot):
    result = panel.review.result
    assert "not a medical device" in panel.verdict.text()
    assert panel.rules.episodes.count() == len(result.episodes) == 2

    canvas = panel.browser.timeline.viewport()
    qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(canvas.width() * 3 // 4, 20))
    assert 0.65 < panel.browser.start / result.recording.duration < 0.8
    window = int(panel.browser.start // 25)
    np.testing.assert_allclose(
        panel.browser.waveforms.curves["denoised"].yData[:800],
        result.waveforms(window, window + 1)["denoised"][0],
        atol=1e-5,
    )
    panel.rules.episodes.setCurrentRow(1)
    assert panel.browser.start == result.episodes["start"][1]

    panel.rules.noise.value = 0.3
    wait_until_idle(qtbot, panel)
    noisy = cv.ppg.screen(result.recording, noise=0.3)
    np.testing.assert_array_equal(panel.review.result.verdicts, noisy.verdicts)
    panel.rules.threshold.value = 0.05
    assert not panel.background.busy
    assert panel.review.result.accepted.sum() == noisy.judged(threshold=0.05).accepted.sum() < noisy.accepted.sum()
    panel.rules.retain.value = 0.9
    assert panel.rules.threshold.value == round(noisy.judged(retain=0.9).threshold, 2)
    panel.rules.threshold.value, panel.rules.noise.value = 1, 0.1
    wait_until_idle(qtbot, panel)
    panel.tabs.setCurrentIndex(1)
    assert len(panel.scores.roc.listDataItems()) == 3


def test_file_without_rate_is_reread_labelled_and_exported(panel, qtbot, notifications, tmp_path):
    initial_result, recording = panel.review.result, cv.ppg.simulate("af", 5)
    np.savetxt(tmp_path / "night.txt", recording.signal)
    panel.open_file(tmp_path / "night.txt")
    wait_until_idle(qtbot, panel)
    assert "rate is unknown" in notifications[-1]
    assert panel.review.result is initial_result

    panel.rate.value = 32
    qtbot.keyClick(panel.rate.native, Qt.Key.Key_Return)
    wait_until_idle(qtbot, panel)
    assert panel.review.result.burden == 1
    assert not panel.tabs.isTabEnabled(1)

    (tmp_path / "night episodes.csv").write_text("start,end\n0,300\n")
    panel.load_labels(tmp_path / "night episodes.csv")
    wait_until_idle(qtbot, panel)
    assert panel.tabs.isTabEnabled(1)
    panel.export_to(tmp_path / "night windows.csv")
    assert pd.read_csv(tmp_path / "night windows.csv")["true_af"].tolist() == [True] * 12
    assert (tmp_path / "night episodes.csv").read_text() == "start,end\n0,300\n"
    assert len(pd.read_csv(tmp_path / "night episodes-2.csv")) == 1

    assert panel.rate.value == 32
    panel.tabs.setCurrentWidget(panel.beats)
    marks = panel.browser.waveforms.beat_marks
    assert len(marks["af"].data) > 40
    assert "af: " in panel.beats.counts.text()
    panel.browser.seek(50)
    panel.correction.value = "sinus"
    assert panel.review.result.rhythms[1:4].tolist() == ["af", "sinus", "af"]
    assert len(marks["normal"].data) > 20
    panel.undo.click()
    assert (panel.review.result.burden, panel.correction.value, panel.undo.isEnabled()) == (1, None, False)
    panel.write_report(tmp_path / "night.pdf")
    qtbot.waitUntil((tmp_path / "night.pdf").exists, timeout=30_000)
