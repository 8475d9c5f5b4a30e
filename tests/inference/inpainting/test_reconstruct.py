from dataclasses import replace

import numpy as np
import pytest

import cardioviz as cv
from cardioviz.inference.inpainting.examples import simulate_camera


@pytest.mark.parametrize("method", ["regression", "diffusion", "refined"])
def test_two_surfaces_outperform_linear_interpolation(bulk_movie, method):
    truth = bulk_movie.u[-1]
    volume = cv.reconstruct(bulk_movie.u[:, 0], bulk_movie.u[:, -1], 4, draws=2, method=method)
    assert volume.draws.shape == (1 if method == "regression" else 2, *truth.shape)
    assert np.array_equal(volume.mean[[0, -1]], truth[[0, -1]])
    interpolated = np.linspace(truth[0], truth[-1], 40)
    assert volume.error_by_depth(truth).mean() < 0.75 * np.sqrt(np.square(interpolated - truth).mean((1, 2))).mean()
    assert volume.spread_by_depth[20] > 2 * volume.spread_by_depth[1]
    assert 0.8 < ((volume.lower <= truth) & (truth <= volume.upper)).mean() < 0.99
    assert volume.trust.accepted


def test_a_mirrored_bottom_is_mended_and_one_that_is_a_frame_off_is_not_trusted(bulk_movie):
    top, bottom, truth = bulk_movie.u[-9::2, 0], bulk_movie.u[:, -1], bulk_movie.u[-1]
    expected = cv.reconstruct(top, bottom[-9::2], 8, method="regression")
    mended = cv.reconstruct(top, bottom[-9::2, :, ::-1], 8, method="regression")
    assert "mirrored left to right" in mended.trust.reason
    assert np.array_equal(mended.mean, expected.mean)
    late = cv.reconstruct(top, bottom[-11:-1:2], 8, method="regression")
    assert late.trust.scores["expected_error"] > 2 * expected.trust.scores["expected_error"]
    assert ((late.lower <= truth) & (truth <= late.upper)).mean() > 0.85
    early = cv.reconstruct(bulk_movie.u[-11:-1:2, 0], bottom[-9::2], 8, method="regression").trust
    assert (early.accepted, "shifted by a frame" in early.reason) == (False, True)


def test_one_surface_leaves_deep_layers_uncertain(bulk_movie):
    volume = cv.reconstruct(bulk_movie, draws=2)
    assert np.array_equal(volume.draws, cv.reconstruct(bulk_movie.u[-9::2, 0], interval=8, draws=2).draws)
    assert volume.error_by_depth(bulk_movie.u[-1])[3] < 0.12
    assert "to 39 are mostly a guess" in volume.trust.reason


def test_camera_input_keeps_interval_coverage(bulk_movie):
    truth = bulk_movie.u[-1]
    cameras = [cv.CameraMovie(simulate_camera(bulk_movie.u[:, layer], seed=layer)) for layer in (0, 39)]
    volume = cv.reconstruct(*cameras, method="regression")
    assert volume.scale.inverted
    assert volume.error_by_depth(truth)[[2, -3]].max() < 0.15
    assert ((volume.lower <= truth) & (truth <= volume.upper)).mean() > 0.8


def test_non_wave_data_is_rejected(bulk_movie):
    noise, static = np.random.default_rng(0).random((5, 64, 64)), np.stack([bulk_movie.u[0, 0]] * 5)
    for frames in (noise, 1000 * noise, static):
        trust = cv.reconstruct(frames, frames, 8, method="regression").trust
        assert not trust.accepted
        assert "not wave data" in trust.reason


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: cv.reconstruct(m.u[:, 0]), "give interval="),
        (lambda m: cv.reconstruct(m.u[:4, 0], interval=8), "too few frames"),
        (lambda m: cv.reconstruct(m[:8]), "9 are needed"),
        (lambda m: cv.reconstruct(m.u[:, 0], interval=3), "divides 8"),
        (lambda m: cv.reconstruct(m.u[:, 0], m.u[1:, -1], 4), "same frames"),
        (lambda m: cv.reconstruct(m.u[:, 0] * np.nan, interval=4), "NaN"),
        (lambda m: cv.reconstruct(replace(m, model=cv.AlievPanfilov())), "bulk preset"),
        (lambda m: cv.reconstruct(replace(m, tissue=cv.Tissue.bulk(m.tissue.shape, 0))), "twist of 90°"),
        (lambda m: cv.reconstruct(m, method="mean"), "one of 'regression'"),
    ],
)
def test_invalid_input_error_names_the_cause(bulk_movie, call, cause):
    with pytest.raises(cv.InputError, match=cause):
        call(bulk_movie)
