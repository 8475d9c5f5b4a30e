"""Screening against the labels and the ECG of real recordings: python ppg_accuracy.py DATA_DIRECTORY. Needs neurokit2.

Every second subject of liu2022 and bami1 was used to choose thresholds. The others are reported apart.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from sklearn.metrics import roc_auc_score

import cardioviz as cv
from cardioviz.core.calibration import compute_ece
from cardioviz.ppg.haemodynamics import compute_amplitudes

LABELS = np.array(["sinus", "PVC", "PAC", "VT", "SVT", "AF"])
HALVES = {"tuning": slice(0, None, 2), "held out": slice(1, None, 2)}
RATE, TOLERANCE = 125, 0.15  # of PERform in Hz; of a match in seconds, as in Charlton et al. 2022


def list_subjects(directory):
    return sorted(directory.iterdir(), key=lambda path: int(path.stem.rpartition("_")[2]))


def score_strips(paths, **options):
    rows = []
    for path in paths:
        with np.load(path) as patient:
            for strip, label in zip(patient["ppg"], LABELS[patient["label"]], strict=True):
                result = cv.ppg.screen(cv.ppg.Recording(strip, 100), **options)
                rows.append((label, result.p_af[0], result.rhythms[0] or "rejected", result.recording.inverted))
    table = pd.DataFrame(rows, columns=["label", "p_af", "rhythm", "inverted"])
    print(pd.crosstab(table["label"], table["rhythm"]).to_string())
    pairs = table[table["label"].isin(["AF", "PVC", "PAC"])]
    scored = pairs.dropna()
    print(
        f"AUROC of AF against premature beats: {roc_auc_score(pairs['label'] == 'AF', pairs['p_af'].fillna(0.5)):.3f} "
        f"with unclassified strips at 0.5, {roc_auc_score(scored['label'] == 'AF', scored['p_af']):.3f} without them"
    )
    for labels in (["PVC", "PAC"], ["VT"]):
        accepted = table["rhythm"][table["label"].isin(labels) & (table["rhythm"] != "rejected")]
        print(f"Accepted {' and '.join(labels)} called AF: {(accepted == 'af').mean():.1%} of {len(accepted)}")
    print(f"AF accepted as AF: {(table['rhythm'][table['label'] == 'AF'] == 'af').mean():.1%}")
    return table


def score_treadmill(paths, **options):
    for has_accelerometer, channel in ((True, None), (True, 0), (False, None), (False, 0)):
        tables, finding_count = [], 0
        for path in paths:
            recording, truth = cv.ppg.read(path, 50, channel), scipy.io.loadmat(path, squeeze_me=True)
            acceleration = recording.acceleration if has_accelerometer else None
            result = cv.ppg.screen(cv.ppg.Recording(recording.signal, 50, acceleration=acceleration), **options)
            expected = pd.Series(truth["bpmECG"]).groupby(truth["timeECG"] // 25).median()
            tables.append(result.table.assign(expected=expected.reindex(range(len(result.table))).to_numpy()))
            finding_count += result.burden > 0
        table = pd.concat(tables)
        errors = abs(table["heart_rate"] / table["expected"] - 1).dropna()
        print(
            f"{has_accelerometer=}, {channel=}: "
            f"a rate for {len(errors) / len(table):.1%} of {len(table)} windows, {(errors > 0.1).mean():.1%} of them "
            f"over 10% off; {table['accepted'].sum()} accepted, {(table['rhythm'] == 'af').sum()} as AF, "
            f"{(table['verdict'] == 'isolated').sum()} isolated; {finding_count} AF findings"
        )


def score_perform(paths, **options):
    for noise in (0, 0.1, 0.3):
        tables = [
            cv.ppg.screen(cv.ppg.read(path), noise=noise, **options).table.assign(af="non_af" not in path.name)
            for path in paths
        ]
        table = pd.concat(tables)
        scored, accepted = table.dropna(subset="p_af"), table[table["accepted"]]
        complete = table[table["verdict"] != "gap"]
        print(
            f"Noise {noise}: AUROC {roc_auc_score(scored['af'], scored['p_af']):.4f} on {len(scored)} classified "
            f"windows, {roc_auc_score(complete['af'], complete['p_af'].fillna(0.5)):.4f} with the unclassified at 0.5; "
            f"ECE {compute_ece(scored['p_af'], scored['af']):.3f}; {len(accepted) / len(table):.1%} of {len(table)} "
            f"accepted, {((accepted['rhythm'] == 'af') != accepted['af']).mean():.1%} of them wrong"
        )
        print(table["verdict"].value_counts().to_dict(), table["rhythm"].value_counts().to_dict())


def score_noise(count=1000):
    for name, exponent in (("white", 0), ("pink", 0.5), ("brown", 1)):
        spectrum = scipy.fft.rfft(np.random.default_rng(0).standard_normal(count * 25 * 32))
        noise = scipy.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** exponent)
        whole = cv.ppg.screen(cv.ppg.Recording(noise, 32))
        strips = [cv.ppg.screen(cv.ppg.Recording(strip, 32)) for strip in noise.reshape(-1, 320)[: count // 2]]
        for results in ([whole], strips):
            accepted, rates = (np.concatenate([getattr(r, key) for r in results]) for key in ("accepted", "heart_rate"))
            print(
                f"Of {len(rates)} windows of {name} noise, {accepted.sum()} accepted, {(rates > 0).sum()} with a rate"
            )


def detect_references(path):
    """Return the R waves in seconds, the 25 s windows in which two detectors agree on them, and NeuroKit2's pulses."""
    import neurokit2

    ecg, ppg = (cv.ppg.read(path, channel=name).signal.astype(float) for name in ("ECG", "PPG"))
    has_gap = np.isnan(ecg + ppg)[:-1].reshape(-1, 25 * RATE).any(1)
    ecg, ppg = (pd.Series(signal).interpolate(limit_direction="both").to_numpy() for signal in (ecg, ppg))
    first, second = (
        neurokit2.ecg_findpeaks(neurokit2.ecg_clean(ecg, RATE, method), RATE, method)["ECG_R_Peaks"] / np.float64(RATE)
        for method in ("neurokit", "elgendi2010")
    )
    unmatched = np.r_[first[find_nearest(second, first)[1] > 0.2], second[find_nearest(first, second)[1] > 0.2]]
    is_reliable = ~has_gap & ~np.isin(np.arange(len(has_gap)), unmatched // 25)
    cleaned = neurokit2.ppg_clean(ppg, RATE)
    pulses = {
        method: neurokit2.ppg_findpeaks(cleaned, RATE, method)["PPG_Peaks"] / RATE
        for method in ("elgendi", "charlton", "charlton2024")
    }
    parts = enumerate(cleaned[:-1:5].reshape(-1, 250))  # its cost grows with the square of the length: 10 s at 25 Hz
    peaks = [10 * index + neurokit2.ppg_findpeaks(part, 25, "bishop")["PPG_Peaks"] / 25 for index, part in parts]
    return first, is_reliable, pulses | {"bishop": np.concatenate(peaks)}


def find_nearest(times, queries):
    distances, indices = scipy.spatial.KDTree(times[:, None]).query(queries[:, None])
    return indices, distances


def match_pulses(r_waves, is_reliable, pulses):
    """Return the index of each reliable R wave's pulse or -1, and the number of pulses, at the best constant delay."""

    def select_reliable(times):
        return np.isin(times // 25, np.flatnonzero(is_reliable))

    def rank_delay(delay):
        return np.minimum(find_nearest(pulses, r_waves + delay)[1], TOLERANCE).sum()

    delay = min(np.arange(-0.2, 1.5, 0.02), key=rank_delay)
    indices, distances = find_nearest(pulses, r_waves + delay)
    return (
        np.where(distances <= TOLERANCE, indices, -1),
        select_reliable(r_waves),
        select_reliable(pulses - delay).sum(),
    )


def score_pulses(paths, references, **options):
    counts, models, variability = {}, [], []
    for path, (r_waves, is_reliable, peers) in zip(paths, references, strict=True):
        result = cv.ppg.screen(cv.ppg.read(path), **options)
        for name, pulses in (peers | {"cardioviz": result.pulse_times}).items():
            matches, selected, pulse_count = match_pulses(r_waves, is_reliable, pulses)
            match_count = len(set(matches[selected]) - {-1})
            counts.setdefault(name, []).append((2 * match_count, selected.sum() + pulse_count))
        if "non_af" not in path.name and selected.sum() > 300:
            models.append(check_pulse_model(result, r_waves, matches, selected))
        for row in result.variability.query("end - start >= 60").itertuples():
            if is_reliable[int(row.start // 25) : int(row.end // 25)].all():
                intervals = 1000 * np.diff(r_waves[(r_waves > row.start) & (r_waves < row.end)])
                expected = intervals.mean(), intervals.std(), np.sqrt(np.square(np.diff(intervals)).mean())
                variability.append(np.subtract((row.mean_nn_ms, row.sdnn_ms, row.rmssd_ms), expected))
    for name, values in counts.items():
        hits, totals = np.transpose([row for row in values if row[1]])
        print(f"F1 of {name}: {hits.sum() / totals.sum():.4f} pooled, {np.median(hits / totals):.4f} by median subject")
    print(f"{sum(reference[1].sum() for reference in references)} windows have a reliable ECG")
    print(f"Pulse model, {len(models)} subjects: median correlation; missing pulses as modelled and observed")
    print(np.median(models, 0)[0].round(2), np.mean(models, 0)[1:].round(3))
    print(f"Median error of NN, SDNN and RMSSD in {len(variability)} segments:", np.median(np.abs(variability), 0))


def check_pulse_model(result, r_waves, matches, selected):
    """Compare the default pulse model, driven by the ECG's intervals, with the steepest rise of each real pulse."""
    intervals = np.diff(r_waves)
    modelled = compute_amplitudes(np.append(np.median(intervals), intervals))
    slopes = scipy.ndimage.gaussian_filter1d(np.nan_to_num(result.recording.signal), 3, order=1)
    observed = slopes[(result.pulse_times[matches] * RATE).astype(int)]
    selected = selected & result.accepted[(r_waves // 25).astype(int).clip(max=len(result.p_af) - 1)]
    found = selected & (matches >= 0)
    correlation = scipy.stats.spearmanr(modelled[found], observed[found]).statistic
    return correlation, (modelled[selected] < 0.1).mean(), (matches[selected] < 0).mean()


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for half, selection in HALVES.items():
        print(f"\nliu2022, {half}")
        score_strips(list_subjects(data / "liu2022")[selection])
        print(f"\nbami1, {half}")
        score_treadmill(list_subjects(data / "bami1")[selection])
    print("\nMIMIC PERform AF")
    score_perform(subjects := sorted(data.glob("mimic_perform_af/*.hea")))
    score_pulses(subjects, list(map(detect_references, subjects)))
    score_noise()
