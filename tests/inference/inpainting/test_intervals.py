import json
import shutil

import numpy as np
import pytest

import cardioviz as cv
from cardioviz.inference.inpainting.intervals import Calibration, compute_half_width
from cardioviz.inference.inpainting.recordings.validation import fit_spread_factors
from cardioviz.networks.catalogue import find_weights
from cardioviz_training.intervals import calibrate, fit_quadratic_form


@pytest.mark.parametrize("kind", ["sheet", "bulk"])
def test_shipped_calibration_matches_the_shipped_weights(kind):
    assert not Calibration.load(kind, find_weights(kind)).caveat, f"Run cardioviz-train calibrate {kind}"


def test_fit_recovers_the_quantile_of_normal_errors():
    random = np.random.default_rng(0)
    terms = np.stack([np.ones(20_000), random.uniform(-1, 1, 20_000)])
    sigma = 0.1 * np.exp(terms[1])
    form = fit_quadratic_form(np.vstack([random.normal(0, sigma), terms]))
    np.testing.assert_allclose(compute_half_width(terms, form), 1.645 * sigma, rtol=0.06)


def test_spread_factors_recover_the_widening_and_the_noise():
    random = np.random.default_rng(0)
    terms = [random.uniform(0, 0.1, 20_000), np.full(20_000, 0.05)]
    error = random.normal(0, np.hypot(2 * terms[0], terms[1]))
    assert fit_spread_factors(error, terms, [1, 0]) == pytest.approx([2, 1], rel=0.1)
    assert fit_spread_factors(0 * error, terms, [1, 0])[0] == 1


def test_uncalibrated_weights_add_a_caveat(sheet_movie, tmp_path):
    weights = shutil.copy(find_weights("sheet").path, tmp_path / "mine.safetensors")
    with weights.open("r+b") as file:
        file.seek(-2, 2)
        file.write(b"\0\0")

    def get_reason():
        return cv.inpaint(
            sheet_movie[:5], cv.centred_square(sheet_movie.tissue.shape), draws=1, weights=weights
        ).trust.reason

    assert "calibrated for other weights" in get_reason()
    written = calibrate("sheet", weights, run_count=1)
    assert written.parent == tmp_path
    assert 0 < json.loads(written.read_text())["limits"]["misfit"] < 0.05
    assert "other weights" not in get_reason()
