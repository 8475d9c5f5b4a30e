import meshio
import numpy as np
import pandas as pd
import pytest
import pyvista as pv

import cardioviz as cv
from cardioviz.sessions.ep_script import format_ep_script

ISTHMUS_LINE = [(0, -8, 0), (0, 8, 0)]


@pytest.fixture(scope="module")
def infarct():
    """Two scars with an isthmus between them. Its left mouth recovers late, and so blocks a premature beat."""
    plane = pv.Plane(i_size=90, j_size=60, i_resolution=3, j_resolution=2)
    tissue = cv.Tissue.from_mesh(plane, 1.0)
    x, y, _ = tissue.coordinates.T
    return tissue.with_scar((abs(x) < 30) & (abs(y) > 3) & (abs(y) < 20)).assign_velocity(35), (abs(x + 24) < 6) & (
        abs(y) < 4
    )


@pytest.fixture(scope="module")
def infarct_cell(infarct, small_cell):
    return small_cell.replace_parameters(tau_close=np.where(infarct[1], 180, 100))


def test_a_line_across_the_isthmus_ends_scar_related_reentry(infarct, infarct_cell):
    tissue, site = infarct[0], (-42, 0, 0)
    induced = cv.analysis.induce_arrhythmia(tissue, infarct_cell, site, beat_count=1, duration=1200)
    assert induced.is_sustained
    assert induced.cycle_length_ms == pytest.approx(2 * (60 + 17) / 0.35, rel=0.25)  # once around a scar
    study = cv.EpStudy(tissue, velocity=35, across=35, result=induced).change_protocol(site=site, duration=1200)
    assert "has not ended" in study.add_lesion([(40, -25, 0), (40, -18, 0)]).test_ablation().report
    assert "and is not induced again" in study.add_lesion(ISTHMUS_LINE).test_ablation().report


def test_a_sweep_maps_inducibility_and_resumes_from_its_journal(infarct, infarct_cell, tmp_path):
    options = {"sites": [(-42, 0, 0), (42, 0, 0)], "extrastimuli": 1, "beat_count": 1, "duration": 1200}
    table = cv.analysis.sweep_pacing_sites(infarct[0], infarct_cell, **options, journal=tmp_path / "journal")
    values, x = cv.analysis.map_inducibility(infarct[0], table).values, infarct[0].coordinates[:, 0]
    assert table.outcome[0] == "sustained"
    assert np.nanmin(values[x < -1]) == table.activity_ms[0] > 1000
    journal = tmp_path / "journal"
    journal.write_text(journal.read_text().replace('"sustained"', '"replayed"'))
    assert cv.analysis.sweep_pacing_sites(infarct[0], infarct_cell, **options, journal=journal).outcome[0] == "replayed"
    with pytest.raises(cv.InputError, match="differs in tissue"):
        cv.analysis.sweep_pacing_sites(infarct[0].ablate_line(ISTHMUS_LINE), infarct_cell, **options, journal=journal)


def test_generated_fibrillation_has_a_verdict_on_its_rate(shell, small_cell):
    small_ventricles = cv.ventricles(70, 58, 8, 5, 22).assign_velocity(60, 25, spacing=1.9)
    for tissue, apd in ((cv.Tissue.from_mesh(shell.scale(1.5), 1.2).assign_velocity(40), 160), (small_ventricles, 160)):
        cell = cv.assign_apd(tissue, small_cell, apd)
        clip = cv.generate(tissue, cell, seed=0)
        movie = cv.simulate(tissue, cell, clip[-1], duration=1000, interval=20)
        traces = movie.voltage[:, tissue.mask][:, ::50]
        upstroke_count = ((traces[1:] > -40) & (traces[:-1] <= -40)).sum(0).mean()
        assert movie.trust.accepted, movie.trust
        assert clip.trust.scores["frequency_hz"] == pytest.approx(upstroke_count, rel=0.2)


def test_fibrillation_that_cannot_fit_is_rejected(shell, small_cell):
    trust = cv.generate(cv.Tissue.from_mesh(shell, 2).assign_velocity(150), small_cell).trust
    assert not trust.accepted
    assert "wavelength" in trust.reason


def test_a_study_is_edited_undone_saved_and_scripted(atrium, tmp_path):
    study = cv.EpStudy(atrium, across=60).change_protocol(site=(0, 0, -20), couplings=[300])
    ablated = study.add_lesion([(20, 0, 0), (0, 20, 0)], 4).add_lesion([(-20, 0, 0)], 20, is_fibrosis=True)
    counts = [own.tissue.mask.sum() for own in (study, ablated.undo(), ablated, ablated.undo().undo().redo().redo())]
    assert counts[0] > counts[1] > counts[2] == counts[3]
    ablated = ablated.move_electrode("V1", (0, 0, 40)).run()
    assert ablated.result.outcome == "normal"
    assert len(cv.analysis.detect_beats(ablated.result.movie)) == 2
    assert np.nanmedian(ablated.compute_map("velocity")) == pytest.approx(55, rel=0.15)

    cv.save(ablated, tmp_path / "study.cardioviz")
    loaded = cv.load(tmp_path / "study.cardioviz")
    lines, inputs = format_ep_script(loaded, None)
    exec("\n".join(lines), namespace := {"cv": cv} | inputs)
    for other in (loaded, namespace["study"]):
        assert np.array_equal(other.tissue.mask, ablated.tissue.mask)
        pd.testing.assert_frame_equal(other.result.ecg, ablated.result.ecg)


def test_the_command_writes_a_map_on_the_mesh_and_an_ecg(run_command, shell, tmp_path):
    shell.save(tmp_path / "atrium.vtk")
    options = "--mesh atrium.vtk --resolution 0.9 --across 60 --site 0 0 -20 --ablate 20,0,0/0,20,0"
    code, output = run_command(f"heart map.vtu {options} --map activation --ecg ecg.svg")
    assert (code, "No re-entry" in output) == (0, True)
    written = meshio.read(tmp_path / "map.vtu")
    times = next(values for name, values in written.point_data.items() if "activation" in name.lower())
    assert written.points == pytest.approx(shell.points)
    assert np.nanmedian(times[abs(shell.points[:, 2] + 5) < 1]) == pytest.approx(20 * np.arccos(0.25) / 0.6, rel=0.1)
    assert ">aVR<" in (tmp_path / "ecg.svg").read_text()
    assert "--rhythm is not for the paper's heart" in run_command("heart a.vtp --solver particles --rhythm sinus")[0]
    assert "needs ventricles" in run_command(f"heart a.vtp {options} --rhythm sinus")[0]
