import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from cardioviz.core.calibration import (
    Reliability,
    compute_brier_score,
    compute_ece,
    compute_risk_coverage,
    compute_uce,
    select_most_certain,
)
from cardioviz.core.entropy import Costs, compute_entropy

PROBABILITIES = np.random.default_rng(0).random(200_000)
TRUTH = np.random.default_rng(1).random(200_000) < PROBABILITIES


@given(st.floats(0, 1))
def test_entropy_matches_scipy_in_bits(probability):
    assert compute_entropy(probability) == pytest.approx(
        scipy.stats.entropy([probability, 1 - probability], base=2), abs=1e-12
    )


@given(st.floats(0, 1), *[st.floats(0.1, 100)] * 3)
def test_costs_select_the_cheapest_decision(probability, miss, false_alarm, rejection):
    positive, accepted = Costs(miss, false_alarm, rejection).decide(probability)
    expected = {"no": probability * miss, "yes": (1 - probability) * false_alarm, "none": rejection}
    assert expected[("yes" if positive else "no") if accepted else "none"] == min(expected.values())


def test_reliability_and_brier_match_scikit_learn():
    bins = Reliability.from_predictions(PROBABILITIES, TRUTH)
    np.testing.assert_allclose((bins.observed, bins.predicted), calibration_curve(TRUTH, PROBABILITIES, n_bins=10))
    assert compute_brier_score(PROBABILITIES, TRUTH) == pytest.approx(brier_score_loss(TRUTH, PROBABILITIES))


def test_calibrated_probabilities_have_zero_ece_and_nonzero_uce():
    assert compute_ece(PROBABILITIES, TRUTH) < 0.005
    assert compute_ece(PROBABILITIES**2, TRUTH) == pytest.approx(1 / 6, abs=0.005)
    # For uniform probabilities the mean entropy is 1 / (2 ln 2) bits, and a quarter of the answers are wrong.
    assert compute_uce(PROBABILITIES, TRUTH) == pytest.approx(1 / (4 * np.log(2)) - 1 / 4, abs=0.005)


def test_risk_is_the_mean_loss_of_the_most_confident():
    uncertainty, loss = PROBABILITIES[:1000], TRUTH[:1000]
    coverage, risk = compute_risk_coverage(uncertainty, loss)
    assert coverage[299] == 0.3
    assert risk[299] == pytest.approx(loss[uncertainty < np.sort(uncertainty)[300]].mean())
    assert risk[299] == pytest.approx(loss[select_most_certain(uncertainty, 0.3)].mean())
