"""Loaded cells on tissue in mm."""

import numba
import numpy as np
import pytest

import cardioviz as cv
from cardioviz.simulation.solvers import cpu


@pytest.fixture(scope="module")
def cell():
    return cv.load_cell_model("tentusscher-2006")


def find_activation_time(movie, *node):
    trace = movie.voltage[:, *node]
    index = np.argmax(trace > -20)
    assert index
    return np.interp(-20, trace[index - 1 : index + 1], movie.time[index - 1 : index + 1])


def pace_left_edge(tissue, **options):
    return cv.Stimulus(tissue.coordinates[..., 0] <= 1, **options)


def test_a_slab_has_nodes_on_both_faces():
    tissue = cv.Tissue.from_size((3, 7, 20), spacing=0.5, diffusivity=(0.0953, 0.0126))
    assert tissue.shape == (7, 15, 41)
    np.testing.assert_allclose(tissue.coordinates[[0, -1], [0, -1], [0, -1]], [[0, 0, 0], [20, 7, 3]])
    np.testing.assert_array_equal(tissue.fibres[1, 2, 3], [0, 0, 1])


@pytest.mark.parametrize("name", ["tentusscher-2006", "beeler-reuter", "mitchell-schaeffer"])
def test_an_assigned_velocity_is_met_along_and_across_fibres(name):
    for axis, size, expected in ((0, (0.5, 30), 60), (1, (15, 0.5), 25)):
        tissue = cv.Tissue.from_size(size).assign_velocity(60, 25)
        stimulus = cv.Stimulus(tissue.coordinates[..., axis] <= 1)
        movie = cv.simulate(tissue, cv.load_cell_model(name), duration=70, interval=0.1, stimuli=stimulus)
        length = max(tissue.shape) - 1
        near, far = (
            find_activation_time(movie, *(0, node)[:: 1 - 2 * axis]) for node in (length // 2, 4 * length // 5)
        )
        assert 100 * 0.3 * max(size) / (far - near) == pytest.approx(expected, rel=0.03)
        assert np.nanmedian(cv.analysis.velocity(movie).values) == pytest.approx(expected, rel=0.05)


def test_the_niederer_benchmark_converges(cell):
    errors = []
    for spacing, duration in ((0.5, 150), (0.25, 70)):
        tissue = cv.Tissue.from_size((3, 7, 20), spacing, (0.0953, 0.0126))
        stimulus = cv.Stimulus((tissue.coordinates <= 1.5).all(-1), 0, 2, 35.7)
        errors.append(
            find_activation_time(cv.simulate(tissue, cell, None, duration, stimuli=stimulus), -1, -1, -1) - 42.8
        )
    assert 0 < errors[1] < errors[0] / 3


def test_a_map_of_diffusivity_scales_the_velocity_by_its_root(cell):
    x = cv.Tissue.from_size((0, 40), 0.05).coordinates[..., 0]
    tissue = cv.Tissue.from_size((0, 40), 0.05, np.where(x < 20, 0.4, 0.1))
    movie = cv.simulate(tissue, cell, duration=60, interval=0.1, stimuli=pace_left_edge(tissue))
    times = [find_activation_time(movie, 0, node) for node in (150, 300, 550, 700)]
    assert (times[3] - times[2]) / (times[1] - times[0]) == pytest.approx(2, rel=0.03)


def test_a_map_of_a_current_and_a_scar_act_where_they_lie(cell):
    tissue = cv.Tissue.from_size((1, 10), diffusivity=0.1)
    x, y = np.moveaxis(tissue.coordinates[..., :2], -1, 0)
    blocked = cell.scale_currents(INa=x < 5, ICaL=x < 5)
    for sheet, model in ((tissue, blocked), (tissue.with_scar(abs(x - 6) < 0.15), cell)):
        peaks = cv.simulate(sheet, model, duration=25, stimuli=pace_left_edge(sheet)).voltage.max(0)
        assert peaks[x < 4].min() > 0
        assert peaks[(x > 9) & (y >= 0)].max() < -75


def test_a_single_node_electrode_captures_by_default(cell):
    tissue = cv.Tissue.from_size((8, 8)).assign_velocity(60, 25)
    stimulus = cv.Stimulus((tissue.coordinates[..., :2] == 4).all(-1))
    assert cv.simulate(tissue, cell, duration=30, stimuli=stimulus).voltage.max(0).min() > 0


def test_threads_streaming_and_saving_keep_every_bit(cell, tmp_path, monkeypatch):
    tissue = cv.Tissue.from_size((12, 6), diffusivity=0.154)
    arguments = tissue, cell.scale_currents(IKr=0.5), cv.spiral(tissue, cell), 6, 0.5
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    movie = cv.simulate(*arguments)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(cpu, "WORK_TO_START_THREAD", 1)
    cv.export(movie, tmp_path / "run.npz")
    streamed, exported = cv.simulate_to(tmp_path / "run.zarr", *arguments), cv.load(tmp_path / "run.npz")
    for other in (streamed, exported, cv.simulate_batch(*arguments)[0]):
        np.testing.assert_array_equal([other.voltage, other["calcium"]], [movie.voltage, movie["calcium"]])
        assert (other.model, other.time_unit, other.tissue.length_unit) == (movie.model, "ms", "mm")
    np.testing.assert_array_equal(streamed[-1].stack_fields(), movie[-1].stack_fields())


def test_a_run_continues_from_its_last_frame_and_keeps_a_verdict(cell):
    tissue = cv.Tissue.from_size((0, 10), diffusivity=0.1)
    whole = cv.simulate(tissue, cell, duration=20, stimuli=pace_left_edge(tissue))
    first = cv.simulate(tissue, cell, duration=8, stimuli=pace_left_edge(tissue))
    second = cv.simulate(tissue, cell, cv.State(first[-1].fields, trust=cv.Trust(False, "A reason.")), 12)
    np.testing.assert_allclose(second.voltage[-1], whole.voltage[-1], atol=1)
    assert not second[-1].trust.accepted
    with pytest.raises(cv.InputError, match="last frame"):
        cv.simulate(tissue, cell, first[3])


SHEET_MM = cv.Tissue.from_size((2, 2), diffusivity=0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda cell: cv.simulate(cv.Tissue.sheet(8), cell), r"Tissue.from_size\(.*assign_velocity"),
        (lambda cell: cv.simulate(cv.Tissue.from_size((2, 2)), cell), "tissue.assign_velocity"),
        (lambda cell: cv.simulate(SHEET_MM, cv.AlievPanfilov()), r"load_cell_model\('aliev-panfilov'\)"),
        (lambda cell: cv.Tissue.sheet(8).assign_velocity(60), "no size in mm"),
        (lambda cell: cv.simulate(cv.Tissue.sheet(1), cv.AlievPanfilov(), stimuli=cv.Stimulus([[1]], 0, 2)), "A/F"),
        (
            lambda cell: cv.simulate(cv.Tissue.from_size((9, 9), 1, 0.01), cell),
            "numerical reasons. Use a spacing of 0.05",
        ),
        (lambda cell: cv.simulate(cv.Tissue.from_size((9, 9), 2).assign_velocity(60, 25), cell), "too coarse"),
        (lambda cell: cv.simulate(SHEET_MM, cell, dt=0.5), "unstable"),
        (lambda cell: cv.simulate(SHEET_MM, cell.scale_currents(IKr=[1, 2])), "IKr has the shape"),
        (lambda cell: cv.Tissue.from_size((2, 2), diffusivity=-1), "above 0"),
        (lambda cell: cv.forecast(SHEET_MM, cell, cv.rest(SHEET_MM, cell)), "AlievPanfilov"),
    ],
)
def test_mixed_units_and_unresolved_grids_are_refused(cell, action, message):
    with pytest.raises(cv.InputError, match=message):
        action(cell)


def test_hyperkalaemic_tissue_starts_from_its_own_rest(cell):
    tissue, raised = cv.Tissue.from_size((0, 20)).assign_velocity(60), cell.replace_parameters(Ko=10)
    control, paced = cv.calibrate_tissue(tissue, cell), cv.pace_cell(raised)
    default, expected = (
        np.nanmedian(cv.analysis.velocity(cv.simulate(control, raised, state, 150, stimuli=pace_left_edge(tissue))))
        for state in (None, paced[-1])
    )
    assert default == pytest.approx(expected, rel=0.25)  # pacing leaves sodium channels a little less recovered
    assert default < 30
    assert cv.analysis.apd(paced).values == pytest.approx(cv.analysis.apd(paced[2000:]).values, rel=0.02)


def test_a_large_blocked_zone_leaves_the_calibration_of_healthy_tissue(cell):
    tissue = cv.Tissue.from_size((0, 20)).assign_velocity(60)
    zone = cell.scale_currents(INa=tissue.coordinates[..., 0] < 4)
    assert cv.calibrate_tissue(tissue, zone).d_along == pytest.approx(cv.calibrate_tissue(tissue, cell).d_along)
    with pytest.raises(cv.InputError, match="conducts too poorly"):
        cv.calibrate_tissue(tissue, cell.scale_currents(INa=0))
    with pytest.raises(cv.InputError, match="set the map to 0"):
        cv.calibrate_tissue(tissue.scale_diffusivity(np.where(tissue.coordinates[..., 0] > 15, 0.01, 1)), cell)


def test_a_scroll_wave_of_a_loaded_cell_shows_its_filament(cell):
    tissue = cv.Tissue.from_size((1, 10, 10), 0.5).assign_velocity(40)
    plotter = cv.view(
        cv.simulate(tissue, cell, cv.spiral(tissue, cell), 4), field="phase", filaments=True, off_screen=True
    )
    assert plotter.screenshot().std() > 10
    plotter.close()
