"""Five paced hearts (Tomek et al., 2021), against plain beat-by-beat computations on their raw traces."""

from pathlib import Path

import numpy as np
import pytest

import cardioviz as cv
from cardioviz import analysis

BEAT_COUNTS = {
    "calcium_alternans_85ms": 11,
    "calcium_s2_100ms": 5,
    "calcium_s2_60ms": 5,
    "voltage_control_150ms": 6,
    "voltage_infarct_130ms": 7,
}


@pytest.fixture(scope="module")
def recordings(shared_directory):
    paths = (Path(shared_directory, "data", "optical", f"{name}.tif") for name in BEAT_COUNTS)
    return {path.stem: analysis.read(cv.read_camera_movie(path, interval_ms=1, pixel_mm=0.219)) for path in paths}


@pytest.mark.parametrize("name", BEAT_COUNTS)
def test_paced_heart_has_whole_beats_one_wavefront_and_no_rotor(recordings, name):
    waves = recordings[name]
    table, activation = analysis.detect_beats(waves), analysis.activation_time(waves).values
    assert len(table) == BEAT_COUNTS[name]
    assert not (np.diff(table[["apd50_ms", "apd80_ms", "apd90_ms"]]) <= 0).any()
    assert np.isfinite(activation).mean() > 0.99
    assert np.nanmax(abs(activation - table["time_ms"][0])) < 15
    assert analysis.tracks(waves).empty
    assert not waves.preprocessing.motion_px


def test_voltage_maps_of_control_and_infarct(recordings):
    control, infarct = recordings["voltage_control_150ms"], recordings["voltage_infarct_130ms"]
    np.testing.assert_allclose(np.quantile(analysis.activation_time(infarct), [0, 1]), [89, 103], atol=3)
    np.testing.assert_allclose(analysis.detect_beats(control)["apd80_ms"], [44, 47, 47, 46, 45, 49], atol=3)
    durations = [analysis.apd(waves, recovery=80).values for waves in (control, infarct)]
    assert np.nanmax(durations[0]) == pytest.approx(72, abs=3)
    assert np.nanmedian(durations[1]) - np.nanmedian(durations[0]) == pytest.approx(10.6, abs=3)


def test_calcium_with_premature_beats_and_alternans(recordings):
    assert analysis.detect_beats(recordings["calcium_s2_60ms"])["time_ms"][3] == pytest.approx(382, abs=3)
    interrupted = analysis.detect_beats(recordings["calcium_s2_100ms"]).iloc[2]
    assert interrupted["apd90_ms"] > interrupted["apd80_ms"]
    assert np.nanmedian(analysis.velocity(recordings["calcium_s2_100ms"])) == pytest.approx(85, rel=0.1)
    assert np.nanmedian(analysis.compute_alternans(recordings["calcium_alternans_85ms"])) < -0.2
