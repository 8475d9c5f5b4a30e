import edfio
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy
import wfdb
from hypothesis import given, settings
from hypothesis import strategies as st

import cardioviz as cv
from cardioviz.ppg.formats import text
from cardioviz.ppg.reading import find_recordings, read_episodes

TIME = np.arange(3000) / 50
PULSE = (500 + 100 * np.sin(7 * TIME)).round(2)
TIMESTAMPS = pd.Timestamp("2024-03-04 23:59:30") + pd.to_timedelta(TIME, "s")


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "night.csv"

    def write_and_read(content, encoding="utf-8", **options):
        path.write_text(content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False), encoding)
        return cv.ppg.read(path, **options)

    return write_and_read


def assert_matches_pulse(recording):
    assert recording.rate == pytest.approx(50, rel=1e-4)
    np.testing.assert_allclose(recording.signal, PULSE, atol=0.02)


@pytest.mark.parametrize(
    ("name", "rate", "seconds", "inverted", "first"),
    [
        ("empatica_e4/BVP.csv", 64, 156, None, 0),
        ("Polar_Sense_PPG.txt", 54.75, 76, True, (261545 + 278928 + 293066) / 3),
        ("heartpy_data2.csv", 116.99, 128, False, 515),
        ("heartpy_data2.mat", 116.99, 128, False, 515),
        ("heartpy_data3.csv", 100.56, 93, False, 326),
        ("bidmc_14_Signals.csv", 125, 49, False, 0.60508),
        ("wfdb_perform/mimic_perform_af_003.hea", 125, 120, False, 0.28347),
        ("wfdb_perform/mimic_perform_af_003.dat", 125, 120, False, 0.28347),
        ("CONVERTED_perform_af_003.edf", 125, 120, False, 0.28347),
    ],
)
def test_real_files_match_their_documented_rate_and_duration(ppg_data, name, rate, seconds, inverted, first):
    recording = cv.ppg.read(ppg_data / "formats" / name)
    assert recording.rate == pytest.approx(rate, abs=0.01)
    assert int(recording.duration) == seconds
    assert recording.signal[0] == pytest.approx(first, rel=1e-4)
    assert np.isfinite(recording.signal).all()
    assert inverted is None or recording.inverted == inverted


def test_unusable_real_files_are_rejected(ppg_data):
    directory = ppg_data / "formats"
    with pytest.raises(cv.InputError, match="rate is unknown"):
        cv.ppg.read(directory / "heartpy_data.csv")
    assert cv.ppg.screen(cv.ppg.read(directory / "heartpy_data.csv", rate=100)).rhythms.tolist() == ["sinus"]
    assert cv.ppg.screen(cv.ppg.read(directory / "heartpy_data2.csv")).verdicts[0] == "flat"
    assert "AF" not in cv.ppg.screen(cv.ppg.read(directory / "empatica_e4/BVP.csv")).verdicts


CLOCKS = {
    "time": TIME,
    "Timer": 1000 * TIME + 77,
    "t (min)": TIME / 60,
    "timestamp": 1.7e9 + TIME,
    "unix": 1_700_000_000 * 10**9 + np.arange(3000) * 20_000_000,
    "elapsedMs": 1000 * TIME,
    "datetime": TIMESTAMPS.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "day first": TIMESTAMPS.strftime("%d/%m/%Y %H:%M:%S.%f"),
    "month first": TIMESTAMPS.strftime("%m/%d/%y %I:%M:%S.%f %p"),
    "time of day": TIMESTAMPS.strftime("%H:%M:%S.%f"),
    "spreadsheet": TIMESTAMPS.strftime("%M:%S.%f"),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_clock_formats_give_rate_and_gaps_across_midnight_and_chunks(read_table, name, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_ROWS", 700)
    table = pd.DataFrame({name: CLOCKS[name], "Pleth": PULSE})
    assert_matches_pulse(read_table(table))
    with_gap = read_table(table.drop(range(1400, 1650)))
    np.testing.assert_allclose(with_gap.signal, np.where((TIME >= 28) & (TIME < 33), np.nan, PULSE), atol=0.02)


@settings(max_examples=25)
@given(
    separator=st.sampled_from([",", ";", "\t", " ", "|"]),
    decimal=st.sampled_from(".,"),
    title=st.sampled_from(["", "Night 3 of 7\n\n", "# exported 2024-03-05\n# by the ring\n"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    header=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_text_dialect_does_not_change_the_result(read_table, separator, decimal, title, line_ending, header, encoding):
    table = pd.DataFrame({"TIME": TIME, "Signal": PULSE})
    content = table.to_csv(index=False, sep=separator, decimal=decimal, header=header, lineterminator=line_ending)
    assert_matches_pulse(read_table(title + content, encoding))


@pytest.mark.parametrize(
    "timestamps", [TIME // 1, TIME // 0.2 * 0.2, TIME // 0.03 * 0.03], ids=["seconds", "packets", "ticks"]
)
def test_coarse_timestamps_give_uniform_samples_without_gaps(read_table, timestamps):
    recording = read_table({"time [s]": timestamps, "ppg": PULSE})
    assert recording.rate == pytest.approx(50, rel=0.02)
    beats = scipy.signal.find_peaks(recording.signal)[0] / recording.rate
    np.testing.assert_allclose(np.diff(beats), 2 * np.pi / 7, atol=0.04)


def test_irregular_samples_are_resampled(read_table):
    time = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.045, 2000))
    recording = read_table({"seconds": time - time[0], "green": np.sin(3 * (time - time[0]))})
    np.testing.assert_allclose(
        recording.signal, np.sin(3 * np.arange(len(recording.signal)) / recording.rate), atol=0.05
    )


def test_rate_comes_from_argument_preamble_or_empatica_header(read_table):
    column = "\n".join(map(str, PULSE))
    assert_matches_pulse(read_table(column, rate=50))
    assert_matches_pulse(read_table("Sampling rate: 50 Hz\nPPG\n" + column.replace(".", ",")))
    assert_matches_pulse(empatica := read_table(f"1560279825.00\n50.000000\n{column}"))
    assert empatica.began.isoformat() == "2019-06-11T19:03:45+00:00"
    assert_matches_pulse(read_table(pd.DataFrame({"ppg": PULSE}).to_csv(), rate=50))


def test_missing_cells_and_skipped_counts_become_gaps(read_table):
    with_gap = np.where(abs(TIME - 30) < 1, np.nan, PULSE)
    for table in (
        {"ppg": with_gap},
        {"ppg": with_gap, "acc": TIME % 1},
        pd.DataFrame({"sample": range(3000), "ppg": with_gap}).dropna(),
    ):
        np.testing.assert_allclose(read_table(table, rate=50).signal, with_gap, atol=0.02)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"time": TIME, "red": PULSE, "ir": PULSE}, {}, "channel is ambiguous.*0 'red', 1 'ir'"),
        ({"time": TIME, "ECG": PULSE}, {}, "No channel is named as PPG"),
        ({"time": TIME, "ppg": PULSE}, {"channel": "bvp"}, "No channels match"),
        ({"time": TIME, "ppg": PULSE}, {"rate": 100}, "rate=100 contradicts the file's 50 Hz"),
        ({"time": np.arange(3000), "ppg": PULSE}, {}, "rate is unknown"),
        ({"time": TIME[::-1], "ppg": PULSE}, {}, "descending order"),
        ({"time": TIME - 3600 * (TIME > 30), "ppg": PULSE}, {}, "decrease by 3599.98 s"),
        ({"time": TIME + 1e8 * (TIME > 30), "ppg": PULSE}, {}, "limits are 31 days"),
        ({"time": np.arange(3000) * 5, "hr": PULSE / 7}, {}, "heart-rate series"),
        ({"time": TIMESTAMPS[::50], "value": PULSE[::50] / 7}, {}, "heart-rate series"),
        ("1560279825.00\n1.000000\n71\n72\n73\n", {}, "heart-rate series"),
        ("time,ppg\n", {}, "no numeric rows"),
        ("\x01\x02\x03\x04\0\0\0", {}, "not text"),
    ],
)
def test_ambiguous_or_invalid_file_error_names_the_cause(read_table, table, options, message):
    with pytest.raises(cv.InputError, match=f"night.csv: .*{message}"):
        read_table(table, **options)


@pytest.mark.parametrize("channel", ["IR", 1, "1"])
def test_channel_is_selected_by_name_or_index(read_table, channel):
    assert_matches_pulse(read_table({"time": TIME, "red": -PULSE, "ir": PULSE}, channel=channel))


def test_npy_and_matlab_arrays_are_read(tmp_path):
    np.save(tmp_path / "plain.npy", PULSE)
    np.save(tmp_path / "rows.npy", np.stack([TIME, PULSE]))
    np.save(tmp_path / "pickled.npy", np.array([{}]), allow_pickle=True)
    scipy.io.savemat(tmp_path / "old.mat", {"data": {"ppg": PULSE, "ecg": -PULSE, "fs": 50, "note": "x"}})
    with h5py.File(tmp_path / "new.mat", "w") as file:
        file["pleth"], file["Fs"] = PULSE[None], [[50.0]]
    assert_matches_pulse(cv.ppg.read(tmp_path / "plain.npy", 50))
    for name in ("rows.npy", "old.mat", "new.mat"):
        assert_matches_pulse(cv.ppg.read(tmp_path / name))
    with pytest.raises(cv.InputError, match="pickled"):
        cv.ppg.read(tmp_path / "pickled.npy", 50)


def test_multi_segment_wfdb_keeps_gaps_and_is_listed_once(tmp_path):
    digital = np.round(10 * PULSE).astype("<i2")
    (tmp_path / "first.dat").write_bytes(np.c_[0 * digital, digital][:1000].tobytes())
    (tmp_path / "second.dat").write_bytes(digital[1500:].tobytes())
    signal = "{} 16 10/NU 16 0 0 0 0 {}\n"
    headers = {
        "whole": "whole/4 2 50 3000\nlayout 0\nfirst 1000\n~ 500\nsecond 1500\n",
        "layout": "layout 2 50 0\n~ 0 10/NU 16 0 0 0 0 II\n~ 0 10/NU 16 0 0 0 0 PLETH\n",
        "first": "first 2 50 1000\n" + signal.format("first.dat", "II") + signal.format("first.dat", "PLETH"),
        "second": "second 1 50 1500\n" + signal.format("second.dat", "PLETH"),
    }
    for name, header in headers.items():
        (tmp_path / f"{name}.hea").write_text(header)
    assert wfdb.read_header(tmp_path / "whole").n_segments == 4
    expected = np.where((TIME >= 20) & (TIME < 30), np.nan, PULSE)
    np.testing.assert_allclose(cv.ppg.read(tmp_path / "whole.hea").signal, expected, atol=0.06)
    assert find_recordings([tmp_path]) == {"whole": tmp_path / "whole.hea"}


def test_edf_with_mixed_rates_and_a_discontinuity(tmp_path):
    signals = [edfio.EdfSignal(np.arange(60.0), 1, label="Pulse rate"), edfio.EdfSignal(PULSE, 50, label="Pleth")]
    whole = edfio.Edf(signals, annotations=[]).to_bytes()
    (tmp_path / "whole.edf").write_bytes(whole)
    assert_matches_pulse(cv.ppg.read(tmp_path / "whole.edf"))
    (tmp_path / "broken.edf").write_bytes(whole.replace(b"EDF+C", b"EDF+D").replace(b"+59\x14", b"+70\x14"))
    expected = np.r_[PULSE[:2950], np.full(550, np.nan), PULSE[2950:]]
    np.testing.assert_allclose(cv.ppg.read(tmp_path / "broken.edf").signal, expected, atol=0.02)
    (tmp_path / "junk.edf").write_bytes(whole[:300])
    with pytest.raises(cv.InputError, match=r"junk\.edf"):
        cv.ppg.read(tmp_path / "junk.edf")


def test_exported_episodes_are_read_as_labels(tmp_path):
    (tmp_path / "af.csv").write_text("Start;End;heart_rate\n25;100,5;90\n")
    recording = cv.ppg.simulate("sinus", 2.5).labelled(read_episodes(tmp_path / "af.csv"))
    assert recording.get_window_labels().tolist() == [False, True, True, True, False, False]


LOST = np.isin(np.arange(3000) // 10, [37, 120, 121, 200])
LOSSES = {
    "empty rows": (pd.DataFrame({"ecg": PULSE, "ppg": PULSE}).mask(np.c_[LOST, LOST]), 50),
    "a counter that wraps": (pd.DataFrame({"counter": np.arange(3000) % 256, "ppg": PULSE})[~LOST], 50),
    "a packet counter": (pd.DataFrame({"packet": np.arange(3000) // 10, "ppg": PULSE})[~LOST], 50),
    "a counter and seconds": (
        pd.DataFrame({"time [s]": TIME // 1, "sample_num": range(3000), "ppg": PULSE})[~LOST],
        None,
    ),
    "seconds alone": (pd.DataFrame({"time [s]": TIME // 1, "ppg": PULSE})[~LOST], None),
    "stamped packets": (pd.DataFrame({"time [s]": np.arange(3000) // 10 * 0.2, "ppg": PULSE})[~LOST], None),
}


@pytest.mark.parametrize("indicator", LOSSES)
def test_lost_packets_become_gaps(read_table, indicator):
    recording = read_table(LOSSES[indicator][0], rate=LOSSES[indicator][1])
    assert recording.rate == pytest.approx(50, rel=0.002)
    assert len(recording.signal) == pytest.approx(3000, abs=3)
    valid = np.isfinite(recording.signal[:2990])
    assert valid.mean() > 0.93
    assert valid[LOST[:2990]].mean() < 0.15
    np.testing.assert_allclose(recording.signal[:2990][valid], PULSE[:2990][valid], atol=30)


def test_clock_rate_and_length_of_other_sensors_are_ignored(read_table, tmp_path):
    assert_matches_pulse(read_table({"ecg_time": TIME / 4, "ecg": -PULSE, "ppg_time": TIME, "ppg": PULSE}))
    assert_matches_pulse(
        read_table("# ACC sampling rate: 25 Hz\n# PPG sampling rate: 50 Hz\n" + "\n".join(map(str, PULSE)))
    )
    assert_matches_pulse(
        read_table({"time_us": 1.5e9 + 1e6 * TIME, "PPG_HR": 60 + TIME % 2, "signal (realtime)": PULSE})
    )
    assert_matches_pulse(read_table(pd.DataFrame({"ppg": PULSE.repeat(2)})[::2].to_csv(), rate=50))
    assert_matches_pulse(read_table({"elapsed": pd.to_timedelta(TIME, "s"), "ppg": PULSE}))
    scipy.io.savemat(path := tmp_path / "a.mat", {"ppg": {"v": PULSE, "fs": 50}, "acc": {"v": TIME[::2], "fs": 25}})
    assert_matches_pulse(cv.ppg.read(path))
    scipy.io.savemat(path, {"ppg": PULSE, "reference": PULSE.repeat(2), "fs": 100})
    assert_matches_pulse(cv.ppg.read(path, rate=50))


def test_timestamps_without_seconds_are_ignored_only_with_explicit_rate(read_table):
    table = {"time": TIMESTAMPS.strftime("%m/%d/%Y %H:%M"), "ppg": PULSE}
    with pytest.raises(cv.InputError, match=r"no seconds field\. Set rate"):
        read_table(table)
    with pytest.warns(UserWarning, match="gaps are undetected"):
        assert_matches_pulse(read_table(table, rate=50))


def test_masked_samples_become_gaps():
    assert np.isnan(cv.ppg.Recording(np.ma.masked_array(PULSE, LOST), 50).signal).tolist() == LOST.tolist()


@pytest.mark.parametrize(
    ("name", "others"),
    [("PLETH", ["RED_ADC", "IR_ADC"]), ("SpO2 Pleth", ["Resp Pleth", "SpO2"]), ("PPG", ["Abdomen pleth"])],
)
def test_pulse_is_selected_among_similar_names(read_table, name, others):
    table = {"time": TIME} | dict.fromkeys(others, -PULSE)
    assert_matches_pulse(read_table(table | {name: PULSE}))
    with pytest.raises(cv.InputError, match="Set channel"):
        read_table(table)


@pytest.mark.parametrize("form", ["%Y/%m/%d %T.%f", "%d.%m.%Y %T.%f", "%m/%d/%Y %T.%f", "%d-%b-%Y %T.%f", "%F,%T.%f"])
def test_unambiguous_date_gives_the_start_time(read_table, form):
    rows = (f"{timestamp},{value}" for timestamp, value in zip(TIMESTAMPS.strftime(form), PULSE, strict=True))
    recording = read_table("\n".join(["date," * ("," in form) + "time,ppg", *rows]))
    assert_matches_pulse(recording)
    assert recording.began == TIMESTAMPS[0]


def test_ambiguous_date_is_omitted_with_a_warning(read_table):
    with pytest.warns(UserWarning, match="day-first or month-first"):
        assert read_table({"time": TIMESTAMPS[:999].strftime("%d/%m/%Y %T.%f"), "ppg": PULSE[:999]}).began is None


ACCELERATION = np.c_[0.3 * np.sin(9 * TIME), 0.6 + 0 * TIME, 0.8 + 0 * TIME]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (9.81, 0), (1000, 0), (4096, 32768)])
def test_numbered_channels_are_combined_and_acceleration_is_in_g(read_table, scale, offset):
    readings = (scale * ACCELERATION + offset).round(0 if scale > 10 else 4)
    axes = dict(zip(["acc_x", "acc_y", "acc_z"], readings.T, strict=True))
    recording = read_table({"time": TIME, "ppg1": PULSE, "ppg2": PULSE, "acc_magnitude": PULSE} | axes)
    assert_matches_pulse(recording)
    assert recording.channel == "ppg1 + ppg2"
    np.testing.assert_allclose(recording.acceleration, ACCELERATION, atol=0.01)


def test_acceleration_at_another_rate_is_resampled(tmp_path):
    axes = [
        edfio.EdfSignal(axis[::2], 25, label=f"Accel {name}") for axis, name in zip(ACCELERATION.T, "XYZ", strict=True)
    ]
    edfio.Edf([*axes, edfio.EdfSignal(PULSE, 50, label="Pleth")]).write(tmp_path / "a.edf")
    np.savez(tmp_path / "a.npz", ppg=PULSE, acc=ACCELERATION[::2])
    np.savetxt(tmp_path / "BVP.csv", np.r_[1.6e9, 50, PULSE], "%f")
    np.savetxt(tmp_path / "ACC.csv", np.r_[[[1.6e9] * 3, [25] * 3], 64 * ACCELERATION[::2]], "%f", ", ")
    for path in find_recordings([tmp_path]).values():
        assert_matches_pulse(recording := cv.ppg.read(path, 50))
        np.testing.assert_allclose(recording.acceleration, ACCELERATION, atol=0.06)


def test_npz_and_struct_arrays_are_read(tmp_path):
    def save_struct_array(name, fields, rows):
        scipy.io.savemat(tmp_path / name, {"data": np.array(rows, [(field, object) for field in fields.split()])})

    np.savez(tmp_path / "arrays.npz", ppg=PULSE, ecg=-PULSE, fs=50, subject="a")
    save_struct_array("labelled.mat", "label values fs", [("ECG", PULSE[::2], 25), ("PLETH", PULSE, 50)])
    save_struct_array("samples.mat", "time ppg", list(zip(TIME, PULSE, strict=True)))
    for path in tmp_path.iterdir():
        assert_matches_pulse(cv.ppg.read(path))
    save_struct_array("subjects.mat", "time ppg", [(TIME / 2, -PULSE), (TIME, PULSE)])
    assert_matches_pulse(cv.ppg.read(tmp_path / "subjects.mat", channel="data(2)"))
    with pytest.raises(cv.InputError, match=r"ambiguous.*data\(2\)\.ppg"):
        cv.ppg.read(tmp_path / "subjects.mat")
    np.savez(tmp_path / "objects.npz", ppg=np.array([{}]))
    with pytest.raises(cv.InputError, match="pickle"):
        cv.ppg.read(tmp_path / "objects.npz", 50)


def test_datetime64_clock_keeps_its_gap(tmp_path):
    table = np.rec.fromarrays([TIMESTAMPS.to_numpy("M8[us]"), PULSE], names="time,ppg")
    np.save(tmp_path / "clock.npy", table[~LOST])
    recording = cv.ppg.read(tmp_path / "clock.npy")
    np.testing.assert_allclose(recording.signal, np.where(LOST, np.nan, PULSE), atol=0.02)
    assert recording.began.replace(tzinfo=None) == TIMESTAMPS[0]


def test_short_wfdb_signal_in_a_mat_file_is_one_recording(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"val": np.round(10 * PULSE).astype("<i2")[None]}, format="4")
    (tmp_path / "a.hea").write_text("a 1 50 3001\na.mat 16+24 10/NU 16 0 0 0 0 PLETH\n")
    assert find_recordings([tmp_path]) == {"a": tmp_path / "a.hea"}
    with pytest.warns(UserWarning, match="states 3,001 frames, but its signal file has 3,000"):
        np.testing.assert_allclose(cv.ppg.read(tmp_path / "a.mat").signal, PULSE, atol=0.06)


def test_edf_with_nul_padding_and_a_gap_of_half_a_sample(tmp_path):
    content = edfio.Edf(
        [edfio.EdfSignal(PULSE[:500], 125, label="Pleth")], annotations=[edfio.EdfAnnotation(0, 1, "x" * 9)]
    )
    header, records = content.to_bytes()[:768], content.to_bytes()[768:]
    for old, new in ((b"+2", b"+62.5"), (b"+3", b"+63.5")):
        records = records.replace(old + b"\x14\x14\0\0\0\0", new + b"\x14\x14\0")
    (tmp_path / "a.edf").write_bytes(header.replace(b"EDF+C", b"EDF+D").replace(b"  ", b"\0\0") + records)
    signal = cv.ppg.read(tmp_path / "a.edf").signal
    assert np.isnan(signal).sum() == pytest.approx(60.5 * 125, abs=0.5)
    np.testing.assert_allclose(signal[np.isfinite(signal)], PULSE[:500], atol=0.02)
