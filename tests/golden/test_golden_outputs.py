"""Seeded results of the shipped weights and of the fibre scheme, against those of release 0.3.0 (torch 2.13).

The weights are tied to the encodings, the sampler and the numerical scheme, so a change in any of them shows here.
To capture the outputs again, run this file with the interpreter of the reference release.
"""

from pathlib import Path

import numpy as np
import pytest

import cardioviz as cv

GOLDEN_PATH = Path(__file__).with_name("release-0.3.0.npz")
SAMPLE_COUNT = 400
FLOAT32 = {"precision": "float32", "device": "cpu"}
MODEL = cv.AlievPanfilov.preset("chaotic")


def make_sheet(shape, has_scar=False):
    y, x = np.indices(shape)
    return cv.Tissue(np.hypot(y - 12, x - 30) >= 9 * has_scar)


def simulate_spiral(tissue, interval=3):
    return cv.simulate(tissue, MODEL, cv.spiral(tissue), 10 * interval, interval, device="cpu")[-5:]


def run_generate(shape, has_scar):
    movie = cv.generate(make_sheet(shape, has_scar), MODEL, seed=1, method="network", **FLOAT32)
    return movie.u, movie.r


def run_forecast(shape, has_scar, interval, method):
    tissue = make_sheet(shape, has_scar)
    past = simulate_spiral(tissue, interval)
    movie = cv.forecast(tissue, MODEL, past, 5 * interval, interval, seed=2, method=method, **FLOAT32)
    return movie.u, movie.r


def run_inpaint():
    result = cv.inpaint(simulate_spiral(make_sheet((64, 64))), cv.centred_square((64, 64)), draws=2, **FLOAT32)
    return result.mean, result.r


def run_reconstruct():
    tissue = make_sheet((48, 48))
    top = cv.simulate(tissue, MODEL, cv.plane_wave(tissue), 32, 8, device="cpu").u
    result = cv.reconstruct(top, top, interval=8, draws=2, **FLOAT32)
    return (result.mean,)


def run_generate_heart(tissue):
    heart = cv.generate_heart(tissue, a=0.12, seed=3, **FLOAT32)
    return heart.state.u[heart.tissue.mask], heart.state.r[heart.tissue.mask]


def run_fibre_scheme(tissue):
    movie = cv.simulate(tissue, cv.AlievPanfilov.preset("heart"), cv.rotors(tissue), 20, 20, device="cpu")
    return (movie.u[-1][tissue.mask],)


CASES = {
    "generate": lambda: run_generate((64, 64), False),
    "generate_scar": lambda: run_generate((70, 101), True),
    "forecast_mean": lambda: run_forecast((64, 64), False, 3, "mean"),
    "forecast_mean_scar": lambda: run_forecast((16, 48), True, 2, "mean"),
    "forecast_sample": lambda: run_forecast((64, 64), False, 3, "sample"),
    "forecast_sample_scar": lambda: run_forecast((70, 101), True, 1, "sample"),
    "inpaint": run_inpaint,
    "reconstruct": run_reconstruct,
    "heart_given_shape": lambda: run_generate_heart(cv.ventricles()),
    "fibres_bulk": lambda: run_fibre_scheme(cv.Tissue.bulk((40, 20, 20))),
    "fibres_heart": lambda: run_fibre_scheme(cv.ventricles()),
}


def sample_outputs(name):
    """Return up to `SAMPLE_COUNT` evenly spaced values of each output of a case."""
    arrays = [np.ravel(array) for array in CASES[name]()]
    indices = [np.unique(np.linspace(0, len(array) - 1, SAMPLE_COUNT).astype(int)) for array in arrays]
    return np.concatenate([array[index] for array, index in zip(arrays, indices, strict=True)], dtype=np.float32)


@pytest.mark.parametrize("name", CASES)
def test_seeded_output_matches_the_release(name):
    outputs = sample_outputs(name)
    with np.load(GOLDEN_PATH) as golden:
        expected = golden[name][: len(outputs)]  # the release's intervals follow, and have been widened since
    assert np.nanstd(expected) > 0.1
    np.testing.assert_allclose(outputs, expected, atol=2e-3)


if __name__ == "__main__":
    np.savez_compressed(GOLDEN_PATH, **{name: sample_outputs(name) for name in CASES})
