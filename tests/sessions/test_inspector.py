"""Traces, regions and comparisons, against the synthetic beats that they come from."""

import numpy as np
import pytest

import cardioviz as cv
from analysis.synthetic import APD50, PERIOD, make_beats, make_plane_delay, record_with_camera
from cardioviz.analysis.maps import Grid
from cardioviz.extension import Measurement, compute_map_scale

DELAY = make_plane_delay(shape=(21, 26))
COUNTS = record_with_camera(make_beats(DELAY), 0.02, hidden=0)[0]


def make_map(name, values, unit="ms"):
    return cv.analysis.Map(name, values, unit, Grid(np.ones(values.shape, bool)))


def test_fiducial_points_and_beat_edges_follow_the_pixel():
    inspector = cv.MovieInspector(cv.analysis.read(COUNTS, interval_ms=2), COUNTS)
    for pixel in np.random.default_rng(0).integers(2, 19, (8, 2)):
        trace = inspector.compute_trace(pixel, recovery=50)
        activation, peak, repolarisation = trace.fiducial_times.values()
        assert len(activation) >= 3
        assert activation == pytest.approx(2 * (DELAY[*pixel] + PERIOD * np.arange(len(activation))), abs=1)
        assert repolarisation - activation == pytest.approx(2 * APD50, abs=2)
        for times in (activation, peak, repolarisation):
            assert list(map(trace.find_beat, times)) == list(range(len(times)))
        assert trace.find_beat(-100) is trace.find_beat(1000) is None


@pytest.mark.parametrize("binning", [1, 2, 3])
def test_regions_equal_plain_means_of_the_raw_frames_and_of_the_map(binning):
    inspector = cv.MovieInspector(cv.analysis.read(COUNTS, binning=binning), COUNTS, binning)
    result = cv.analysis.activation_time(inspector.waves)
    labels = np.random.default_rng(binning).integers(0, 3, result.values.shape)
    fine_labels = np.zeros(DELAY.shape, int)
    fine_labels[: len(labels) * binning, : labels.shape[1] * binning] = np.kron(labels, np.ones((binning, binning)))
    traces, table = inspector.compute_region_traces(labels, is_raw=True), inspector.summarize_regions(result, labels)
    for label, row in zip((1, 2), table.itertuples(), strict=True):
        np.testing.assert_allclose(traces[f"region_{label}"], COUNTS[:, fine_labels == label].mean(1))
        assert row.mean_frames == pytest.approx(DELAY[fine_labels == label].mean(), abs=0.3)
        assert row.pixel_count == np.isfinite(result[labels == label]).sum()
    empty = {"empty": labels < 0}
    assert inspector.summarize_regions(result, empty)["pixel_count"].tolist() == [0]
    assert inspector.compute_region_traces(empty)["region_empty"].isna().all()


def test_bad_input_is_named():
    inspector = cv.MovieInspector(cv.analysis.read(COUNTS))
    with pytest.raises(cv.InputError, match=r"pixel=\(21, 0\)"):
        inspector.compute_trace((21, 0))
    with pytest.raises(cv.InputError, match="is_raw"):
        inspector.compute_trace((0, 0), is_raw=True)
    with pytest.raises(cv.InputError, match="Region 1 has the shape"):
        inspector.compute_region_traces(np.ones((3, 3)))
    with pytest.raises(cv.InputError, match="ms and frames"):
        cv.align_maps(make_map("APD80", DELAY), make_map("APD80", DELAY, "frames"))
    with pytest.raises(cv.InputError, match="two recordings"):
        Measurement.compute("latency", {"voltage": inspector.waves}, {})


def test_a_colour_scale_covers_both_maps_but_no_outlier():
    values = np.linspace(40, 50, 400).reshape(20, 20)
    values[0, :3] = 1e4, -1e4, np.nan
    scale = compute_map_scale(make_map("APD80", values), make_map("APD80", values + 20))
    assert scale[1:] == pytest.approx((40, 70), abs=0.5)
    assert compute_map_scale(make_map("APD80 alternans", values - 42))[1:] == pytest.approx((-8, 8), abs=0.5)


def test_a_comparison_aligns_activation_and_keeps_the_worst_verdict():
    rejected = cv.Trust(False, "A reason.")
    first = cv.analysis.read(COUNTS).replace_attributes(trust=cv.Trust(True, ""))
    second = cv.analysis.read(np.roll(COUNTS, 5, 0)).replace_attributes(trust=rejected)
    result = Measurement.compute("activation", {"first": first, "second": second}, {})
    np.testing.assert_allclose(result.output["first"], result.output["second"], atol=0.3)
    assert result.table["recording"].unique().tolist() == ["first", "second"]
    assert result.trust == rejected
