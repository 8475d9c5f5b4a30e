import numpy as np

import cardioviz as cv
from cardioviz.analysis.maps import Grid
from napari_cardioviz import recovery
from napari_cardioviz.background import Background
from napari_cardioviz.docks import open_panel
from napari_cardioviz.recovery import get_recovery_store, list_copies


def get_copies():
    return list_copies(get_recovery_store().directory)


def test_a_failed_copy_is_written_again_when_the_panel_closes(viewer, wait_until, monkeypatch, notifications):
    def fail_to_save(*arguments, **options):
        raise cv.ResourceError("No space left on device.")

    panel = open_panel(viewer, "Lab", lab := cv.Lab(cv.Tissue.sheet(32)))
    with monkeypatch.context() as patch:
        patch.setattr(recovery, "save_with_view", fail_to_save)
        panel.session.apply_edit(lambda: lab.paint(scar=cv.centred_square((32, 32), 0.25)))
        wait_until(lambda: notifications and "could not be written" in panel.bar.file.toolTip())
    assert (notifications, get_copies()) == (["No space left on device."], [])
    panel.parent().hide()
    assert (~cv.load(*get_copies()).now.tissue.mask).sum() == 256


def test_the_copy_of_labels_follows_their_undo(viewer):
    panel, layer = open_panel(viewer, "Start"), viewer.add_labels(np.zeros((4, 4), np.uint8))
    for edit in (lambda: layer.fill((0, 0), 1), lambda: layer.fill((0, 0), 0), layer.undo):
        edit()
        panel.autosave.stop()
        np.testing.assert_array_equal(cv.load(*get_copies()), layer.data)


def test_a_damaged_copy_stays_on_offer_and_the_others_are_restored(viewer, wait_until, tmp_path, notifications):
    (directory := tmp_path / "inputs/recovery/earlier").mkdir(parents=True)
    (directory / "Lab-0.cardioviz").write_text("damaged")
    on_particles = cv.analysis.Map("APD", np.ones(5, np.float32), "ms", Grid(np.ones(5, bool)))
    cv.save(on_particles, directory / "Analysis-1.cardioviz")
    open_panel(viewer, "Start").autosave.restore.click()
    wait_until(lambda: "Analysis (cardioviz)" in viewer.window.dock_widgets)
    panel = open_panel(viewer, "Analysis")
    assert panel.model.table["apd_ms"].tolist() == [1] * 5
    assert "Lab-0.cardioviz" in notifications[0]
    assert panel.autosave.label.text().endswith(": Lab.")


def test_saving_removes_the_copy_of_an_edit_that_was_undone(viewer):
    copy, writer = recovery.RecoveryCopy("Heart", ()), Background()
    copy.update((object(),), lambda: (np.ones(3), None), writer, False)
    writer.wait()
    assert len(get_copies()) == 1
    copy.prepare_removal((), writer)()
    assert (get_copies(), copy.path) == ([], None)
