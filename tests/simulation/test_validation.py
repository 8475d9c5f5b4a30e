import re

import numpy as np
import pytest

import cardioviz as cv

SHEET, MODEL = cv.Tissue.sheet(16), cv.AlievPanfilov()
ZEROS, ONES = np.zeros((16, 16)), np.ones((16, 16), bool)
REST = cv.rest(SHEET)


def simulate(state=REST, tissue=SHEET, model=MODEL, **options):
    return cv.simulate(tissue, model, state, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.Tissue(~ONES), "empty"),
        (lambda: cv.Tissue(np.ones(5)), r"\(y, x\) or \(z, y, x\)"),
        (lambda: cv.Tissue(ZEROS + np.nan), "NaN"),
        (lambda: cv.Tissue([[1, 2], [0, 1]]), "two values"),
        (lambda: cv.Tissue([[1, 1], [1]]), "equal length"),
        (lambda: cv.Tissue("heart.png"), "real numbers"),
        (lambda: cv.Tissue(ONES, spacing=0), "spacing must be"),
        (lambda: cv.Tissue(ONES, fibres=ZEROS), r"needs \(16, 16, 2\)"),
        (lambda: cv.Tissue(ONES, fibres=np.zeros((16, 16, 2))), "zero or NaN at 256 nodes"),
        (lambda: cv.Tissue(ONES, fibres=np.ones((16, 16, 2)), d_across=1e-4), "factor of 100"),
        (lambda: cv.Tissue.sheet(12.5), "integers"),
        (lambda: SHEET.with_scar(ONES), "empty"),
        (lambda: SHEET.with_fibrosis(20), "at most 0.9"),
        (lambda: cv.AlievPanfilov(k=np.nan), "k must be a finite number"),
        (lambda: cv.AlievPanfilov(eps0=-ZEROS - 1), "eps0 must be"),
        (lambda: cv.AlievPanfilov(a=ZEROS), "a must be"),
        (lambda: cv.AlievPanfilov.preset("chaos"), "single, chaotic"),
        (lambda: MODEL.with_zone(ZEROS + 2, k=5), "from 0 to 1"),
        (lambda: cv.State(ZEROS, ZEROS[:3]), "must have the same shape"),
        (lambda: simulate(cv.State(ZEROS + np.nan, ZEROS)), "u holds NaN"),
        (lambda: simulate(cv.State(ZEROS, ZEROS + np.inf)), "r holds NaN or infinity"),
        (lambda: simulate(cv.State(ZEROS - 80, ZEROS)), "millivolts"),
        (lambda: simulate(cv.State(ZEROS[:3], ZEROS[:3])), r"\(3, 16\).*\(16, 16\)"),
        (lambda: simulate(ZEROS), "must be a State"),
        (lambda: simulate(tissue=ONES), "must be a Tissue"),
        (lambda: simulate(model="chaotic"), "must be a CellModel"),
        (lambda: simulate(model=cv.AlievPanfilov(k=ZEROS[:3])), "k has the shape"),
        (lambda: simulate(duration=-1), "above 0"),
        (lambda: simulate(duration=np.inf), "finite"),
        (lambda: simulate(duration=1, interval=2), "shorter than interval"),
        (lambda: simulate(dt=1e-15), "steps"),
        (lambda: simulate(device="gpu"), "'cuda'"),
        (lambda: simulate(stimuli=[ONES]), "list of Stimulus"),
        (lambda: simulate(stimuli=cv.Stimulus(ONES[:3])), "stimulus has the shape"),
        (lambda: simulate(tissue=SHEET.with_scar(np.eye(16)), stimuli=cv.Stimulus(np.eye(16))), "touches no tissue"),
        (lambda: cv.Stimulus(ZEROS), "empty"),
        (lambda: cv.pacing(ONES, 0, 3), "period must be"),
        (lambda: cv.simulate_batch([SHEET] * 2, [MODEL] * 3, REST), "2 tissues and 3 models"),
        (lambda: cv.simulate_batch([SHEET, cv.Tissue.sheet(8)], MODEL, REST), "Another tissue"),
    ],
)
def test_invalid_input_raises_with_cause(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()


@pytest.mark.parametrize("spacing", [0.07, 0.3, 1.25])
def test_unstable_dt_error_suggests_stable_dt(spacing):
    tissue = cv.Tissue.sheet(16, spacing=spacing)
    with pytest.raises(cv.InputError, match="unstable") as error:
        simulate(tissue=tissue, dt=0.5)
    dt = float(re.search(r"Use dt=(.*)\.$", str(error.value))[1])
    assert simulate(cv.plane_wave(tissue), tissue, duration=5, dt=dt).u.max() <= 1


def test_oversized_movie_error_suggests_valid_interval():
    with pytest.raises(cv.ResourceError, match="GB") as error:
        simulate(duration=1e9)
    interval = float(re.search(r"interval=(\d+)", str(error.value))[1])
    with pytest.raises(ZeroDivisionError):  # past the checks, and cancelled at once
        simulate(duration=1e9, interval=2 * interval, progress=lambda progress: 1 / 0)


def test_oversized_grid_raises_before_allocation():
    with pytest.raises(cv.ResourceError, match="would fit"):
        cv.Tissue.sheet(1_000_000)
    with pytest.raises(cv.ResourceError, match="would fit"):
        cv.Tissue(np.broadcast_to(True, (10_000,) * 3))


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_unavailable_device_is_named_in_error(device):
    import torch

    if getattr(torch, device).is_available():
        pytest.skip(f"{device} is present")
    with pytest.raises(cv.ResourceError, match=f"'{device}'.*no .* GPU"):
        simulate(device=device)
