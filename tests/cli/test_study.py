import functools
import gc
import json
import os
import re
import sys
import weakref
from concurrent.futures import CancelledError
from pathlib import Path

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from PIL import Image

import cardioviz as cv
from cardioviz.analysis import studies
from cardioviz.analysis.catalogue import MEASURES
from cardioviz.movies.camera.discovery import find_recordings
from cardioviz.viz.study_pages import REPORT_STYLE, plan_pages

SHAPE, RISE_FRAMES, PIXELS_PER_FRAME = (16, 20), 5, 2
SCALES = {"interval_ms": 2.0, "pixel_mm": 0.5}  # 50 cm/s


def make_frames(onsets=(30, 130, 230, 330), heights=(1, 1, 1, 1), duration=60, seed=0):
    """Return counts of plane waves that rise linearly, and fall linearly to 0 at `duration` frames after the onset."""
    time = np.arange(430)[:, None, None] - np.arange(SHAPE[1]) / PIXELS_PER_FRAME + np.zeros((SHAPE[0], 1))
    signal = sum(
        height * np.interp(time - onset, [0, RISE_FRAMES, duration], [0, 1, 0])
        for onset, height in zip(onsets, heights, strict=True)
    )
    return np.random.default_rng(seed).normal(20_000 - 1000 * signal, 20).astype(np.uint16)


def get_expected_apd80(duration):
    return RISE_FRAMES / 2 + 0.8 * (duration - RISE_FRAMES)


def write_image(path, values=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.zeros(SHAPE, np.uint8) if values is None else values).save(path)


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    np.save(directory / "alternating.npy", make_frames(heights=(1.2, 0.8, 1.2, 0.8)))
    channels = np.stack([make_frames(duration=40), make_frames(duration=70, seed=1)], 1)
    metadata = {"axes": "TCYX", "Channel": {"Name": ["Vm", "Ca"]}}
    tifffile.imwrite(directory / "dual.ome.tif", channels, metadata=metadata)
    write_image(directory / "dual_mask.png", np.pad(np.full((10, 12), 255, np.uint8), [(3, 3), (4, 4)]))
    for index, frame in enumerate(make_frames(onsets=(30, 130, 200, 350))):
        write_image(directory / "day2" / "s1s2" / f"{index}.png", frame)
    np.save(directory / "noise.npy", make_frames(heights=(0, 0, 0, 0)))
    (directory / "truncated.tif").write_bytes((directory / "dual.ome.tif").read_bytes()[:5000])
    return directory


@pytest.fixture(scope="module")
def study(study_directory):
    return cv.measure_study(study_directory, **SCALES)


def test_table_has_the_known_values_of_each_channel_and_beat(study):
    groups = dict(list(study.table[study.table["error"] == ""].groupby(["recording", "channel"], sort=False)))
    durations = {("alternating.npy", ""): 60, ("day2/s1s2", ""): 60, ("dual.ome.tif", "Vm"): 40}
    durations["dual.ome.tif", "Ca"] = 70
    assert list(groups) == list(durations)
    for key, rows in groups.items():
        assert rows["beat"].tolist() == [0, 1, 2, 3]
        assert rows["apd80_ms"].to_numpy() == pytest.approx(2 * get_expected_apd80(durations[key]), rel=0.05)
        assert rows["velocity_cm_per_s"].to_numpy() == pytest.approx(50, rel=0.05)
        assert rows["rise_time_ms"].to_numpy() == pytest.approx(2 * 0.8 * RISE_FRAMES, rel=0.15)
        assert rows["snr"].to_numpy() == pytest.approx(50, rel=0.2)
        assert rows[["mean_rotor_count", "upstroke", "rhythm"]].drop_duplicates().values.tolist() == [
            [0, "down", "paced"]
        ]
    alternating, premature, masked, _ = groups.values()
    assert alternating["amplitude_alternans_relative"].to_numpy() == pytest.approx(0.4, abs=0.03)
    assert premature["cycle_length_ms"].to_numpy()[1:] == pytest.approx([200, 140, 300], abs=1)
    assert premature["amplitude_alternans_relative"].isna().all()
    assert masked["dominant_frequency_hz"].to_numpy() == pytest.approx(5, abs=0.1)
    assert masked[["mask", "pixel_count"]].drop_duplicates().values.tolist() == [["dual_mask.png", 120]]


def test_failed_recording_has_one_row_with_its_cause(study):
    errors = study.table[study.table["beat"].isna()].set_index("recording")["error"]
    assert errors.index.tolist() == ["noise.npy", "truncated.tif"]
    assert "only noise" in errors["noise.npy"]
    assert "truncated" in errors["truncated.tif"].removeprefix("truncated.tif")


def test_report_shows_every_recording_its_units_and_the_settings(study):
    with matplotlib.style.context(["default", REPORT_STYLE]):
        pages = [[text.get_text() for text in draw().findobj(Text)] for draw in plan_pages(study)[:3]]
    assert {"alternating.npy", "day2/s1s2", "dual.ome.tif [Ca]", "Velocity\n(cm/s)"} < set(pages[0])
    assert all(text in "".join(pages[1]) for text in ("only noise", "pixel_mm=0.5", "motion='auto'", study.version))
    assert {"Anatomy", "APD80", "Amplitude alternans", "cm/s", "ms", "2 mm"} < set(pages[2])
    assert "upstroke down" in "".join(pages[2])


def test_command_writes_both_files_and_settings_that_repeat_the_run(run_command, tmp_path):
    name = r"=1+2 $\undefined{$.npy" if os.name != "nt" else "=1+2 $^{$.npy"
    np.save(name, make_frames())
    Path("empty.gsd").touch()
    code, output = run_command("study . out.pdf --interval-ms 2 --binning 2 --smoothing 0.5")
    assert code == "cardioviz: 1 of 2 recordings could not be measured."
    assert f"{name}: 4 beats" in output
    table = pd.read_csv("out.csv")
    assert table["recording"].unique().tolist() == [f"'{name}", "empty.gsd"]
    repeated = cv.measure_study(**json.loads(table["settings"][0])).table
    assert len(repeated) == 5
    columns = ["apd80_ms", "velocity_px_per_ms", "smoothing_px"]
    np.testing.assert_allclose(repeated[columns], table[columns], rtol=1e-6)
    report = Path("out.pdf").read_bytes()
    assert (b"/Count 3" in report, b"/FontFile2" in report, b"/Type3" in report) == (True, True, False)
    Path("out.csv").unlink()
    assert "out.pdf exists" in run_command("study . out.csv")[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "empty.gsd", "out.pdf"]


def test_frames_and_ms_have_separate_columns_and_frames_are_released(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", make_frames())
    tifffile.imwrite(tmp_path / "b.tif", make_frames(), imagej=True, metadata={"axes": "TYX", "finterval": 0.002})
    references, live_counts = [], []

    def read_and_track(*args, **kwargs):
        live_counts.append(sum(reference() is not None for reference in references))
        references.append(weakref.ref((waves := cv.analysis.read(*args, **kwargs)).voltage))
        return waves

    monkeypatch.setattr(studies, "read", functools.wraps(cv.analysis.read)(read_and_track))
    gc.disable()
    try:
        table = cv.measure_study(tmp_path).table
    finally:
        gc.enable()
    assert live_counts == [0, 0]
    assert table.columns.get_loc("apd80_ms") == table.columns.get_loc("apd80_frames") + 1
    expected = get_expected_apd80(60) * np.repeat([[1, np.nan], [np.nan, 2]], 4, axis=0)
    np.testing.assert_allclose(table[["apd80_frames", "apd80_ms"]], expected, rtol=0.05)


def test_study_of_failures_only_is_written_and_cancellation_writes_nothing(tmp_path):
    (tmp_path / ("a.tif" if sys.platform != "linux" else os.fsdecode(b"\xff.tif"))).touch()

    def cancel_report(progress):
        if list(tmp_path.glob(".cardioviz-*")):
            raise CancelledError

    with pytest.raises(CancelledError):
        cv.run_study(tmp_path, tmp_path / "out.csv", progress=cancel_report)
    assert len(list(tmp_path.iterdir())) == 1
    assert len(cv.run_study(tmp_path, tmp_path / "out.csv").failures) == len(pd.read_csv(tmp_path / "out.csv")) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study . out.csv", "contains no recording"),
        ("study absent out.csv", "No such file|cannot find"),
        ("study . out.txt", ".csv, .pdf"),
        ("study . out.csv --binning 0", "binning must be"),
    ],
)
def test_invalid_study_prints_one_line_and_writes_nothing(run_command, tmp_path, line, message):
    assert re.search(message, run_command(line)[0])
    assert not list(tmp_path.iterdir())


def test_search_counts_each_recording_once_and_skips_other_files(tmp_path):
    for index in range(1, 21):
        tifffile.imwrite(tmp_path / f"rec{index}.tif", np.zeros((5, 6, 7), np.uint16))
        write_image(tmp_path / f"rec{index}.png")  # a preview
        write_image(tmp_path / f"rec{index}_mask.png")
        write_image(tmp_path / "series" / f"frame{index}.tif")
    for name in ("mask.png", "snapshot.tif", "m.bmp"):
        write_image(tmp_path / "micam" / name)
    for name in ("m.rsh", "m.rsm", "m(0).rsd", "g.gsd", "g.gsh", "._g.gsd", "dark.npy", "study.csv", "study.pdf"):
        (tmp_path / "micam" / name).touch()
    write_image(tmp_path / "series" / "mask.tif")
    (tmp_path / ".trash").mkdir()
    (tmp_path / ".trash" / "old.avi").touch()
    if os.name != "nt":
        (tmp_path / "series" / "loop").symlink_to(tmp_path)
    recordings, skipped = find_recordings(tmp_path)
    assert [(files.path.name, *(path.name for path in files.mask_paths)) for files in recordings] == [
        ("g.gsd", "mask.png"),
        ("m.rsh", "mask.png"),
        *((f"rec{index}.tif", f"rec{index}_mask.png") for index in range(1, 21)),
        ("series", "mask.tif"),
    ]
    assert [path.name for path in skipped] == ["dark.npy", "snapshot.tif"]


@settings(max_examples=10)
@given(st.sets(st.tuples(st.sampled_from([".", "x", "x/y"]), st.integers(0, 200), st.sampled_from([".tif", ".npy"]))))
def test_search_finds_every_stack_however_it_is_numbered(tmp_path_factory, files):
    directory = tmp_path_factory.mktemp("tree")
    expected = {directory / parent / f"{number}{suffix}" for parent, number, suffix in files}
    for path in expected:
        path.parent.mkdir(parents=True, exist_ok=True)
        (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, np.zeros((5, 6, 7), np.uint8))
    assert sorted(files.path for files in find_recordings(directory)[0]) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in MEASURES if name not in ("filaments", "activation", "alternans", "rotors", "apd")),
        ("activation", {"beat": 2, "fiducial": "steepest"}),
        ("alternans", {"quantity": "apd", "recovery": 50}),
        ("rotors", {"min_rotations": 0}),
        ("apd", {"binning": 2, "motion": "keep", "drift": "keep", "temporal_smoothing": 1}),
    ],
)
def test_measure_command_matches_library(run_command, study_directory, name, options):
    path = study_directory / "alternating.npy"
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in (options | SCALES).items())
    code, output = run_command(f"measure {name} '{path}' out.csv {flags}")
    assert (code, "upstroke down" in output) == (0, True)
    cv.analysis.write_table(MEASURES[name](cv.read_camera_movie(path, **SCALES), **options), "expected.csv")
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()


def test_measure_help_and_error_name_the_measurements_of_an_option(run_command):
    assert "alternans (default 80)" in " ".join(run_command("measure --help")[1].replace("│", " ").split())
    assert "does not take --min-rotations" in run_command("measure apd a.tif out.csv --min-rotations 1")[0]


def test_real_study(shared_directory):
    study = cv.measure_study(shared_directory / "data" / "optical", interval_ms=1, pixel_mm=0.219)
    assert [entry.recording for entry in study.failures] == ["micam/rhrd0214-013.rsh"]
    medians = study.table.groupby("recording").median(numeric_only=True)
    assert medians["cycle_length_ms"]["voltage_infarct_130ms.tif"] == pytest.approx(130, abs=1)
    assert medians["amplitude_alternans_relative"].idxmax() == "calcium_alternans_85ms.tif"
