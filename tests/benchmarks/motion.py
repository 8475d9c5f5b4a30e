"""Motion correction: the artefact that it removes from 3 px of contraction, and its speed, against optimap."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import tifffile
from measurements import run_peer

from cardioviz import analysis
from cardioviz.analysis.preprocessing.motion import correct_motion, estimate_motion_amplitude

sys.path.append(str(Path(__file__).parents[1]))
from analysis.moving_heart import compute_removed_fraction, make_contractions, make_texture, record_heart, warp_movie

# The first is optimap's default. Its reference, frame 0, is at rest in every movie.
OPTIMAP_SETTINGS = [
    {},
    {"contrast_kernel": 5, "presmooth_temporal": 0.5, "presmooth_spatial": 0.5},
    {"contrast_kernel": 11},
    {"method": "DIS"},
]


def generate_recordings(frame_count):
    cases = [
        ("32², SNR 10", make_texture(32, 1.2, 0.15, 100), {"snr": 10}),
        ("64², SNR 3", make_texture(64, 1.2, 0.12, 101), {"snr": 3}),
        ("64², faint texture, SNR 30", make_texture(64, 2.5, 0.05, 102), {"change": -0.03}),
        ("64², even light, SNR 10", make_texture(64, 2, 0.1, 103), {"snr": 10, "vignetting": 0}),
        ("80², calcium +50%, SNR 30", make_texture(80, 1.5, 0.15, 104), {"change": 0.5}),
        ("100², spiral, SNR 10", make_texture(100, 1.8, 0.1, 105), {"snr": 10, "spiral": True, "change": -0.08}),
        ("128², SNR 30", make_texture(128, 1, 0.08, 106), {}),
    ]
    paths = sorted(Path(os.environ.get("CARDIOVIZ_SHARED", "."), "data", "optical").glob("*.tif"))
    for path in paths:
        texture = tifffile.imread(path).mean(0)
        cases.append((f"32², {path.stem}, SNR 10", texture / texture.mean(), {"snr": 10}))
    for seed, (name, texture, options) in enumerate(cases, 100):
        yield name, record_heart(texture, frame_count=frame_count, period=100, seed=seed, **options)
    for path in paths:
        still = tifffile.imread(path)[:frame_count]
        beats, sinusoid = make_contractions(still), 3 * np.sin(2 * np.pi * np.arange(len(still)) / 137)
        yield f"{path.stem}, rigid, with the beat", warp_movie(still, beats)
        yield f"{path.stem}, rigid, sinusoid, linear", warp_movie(still, sinusoid, order=1)
        yield f"{path.stem}, non-rigid, with the beat, linear", warp_movie(still, beats, rigid=False, order=1)
        yield (
            f"{path.stem}, rigid, with the beat, fixed light",
            warp_movie(still, beats, illumination=np.linspace(0.7, 1.3, 32)),
        )


def time_correction(frames, mask):
    corrected, start = frames.copy(), time.perf_counter()
    correct_motion(corrected, mask)
    return time.perf_counter() - start, corrected


def measure_maps(frames, motion):
    """Return the normalised movie, APD80 and activation time, without the border."""
    waves = analysis.read(frames, interval_ms=1, motion=motion)
    results = waves.voltage, analysis.apd(waves, recovery=80), analysis.activation_time(waves)
    return [np.asarray(result)[..., 4:-4, 4:-4] for result in results]


def format_map_errors(recording):
    expected = measure_maps(recording.still, "keep")
    after, before = (
        list(map(np.subtract, measure_maps(recording.moving, motion), expected, strict=True))
        for motion in ("auto", "keep")
    )
    apd, activation = (f"{np.nanmedian(abs(before[i])):.1f} to {np.nanmedian(abs(after[i])):.1f} ms" for i in (1, 2))
    removed = 1 - np.sqrt(np.nanmean(after[0] ** 2) / np.nanmean(before[0] ** 2))
    return f"{removed:.0%} of the voltage's error removed; median error of APD80 {apd}, of activation {activation}"


def format_scores(corrected, recording):
    smoothed, raw = (compute_removed_fraction(corrected, recording, sigma) for sigma in (1, 0))
    return f"{smoothed:.0%} ({raw:.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimap", metavar="PYTHON", help="the Python of an environment that has optimap")
    parser.add_argument("--frames", type=int, default=500)
    arguments = parser.parse_args()
    print("Artefact removed, smoothed by 1 px and without the noise power (raw, with the noise)")
    for name, recording in generate_recordings(arguments.frames):
        mask = np.ones(recording.moving.shape[1:], bool)
        time_correction(recording.moving[:40], mask)  # warm-up
        seconds, corrected = time_correction(recording.moving, mask)
        amplitude = estimate_motion_amplitude(recording.moving, mask)
        print(f"{name}: {format_scores(corrected, recording)} in {seconds:.2f} s; detected {amplitude:.1f} px")
        if not recording.noise:  # `still` is a real recording
            print(f"    read: {format_map_errors(recording)}")
        if arguments.optimap:
            settings = json.dumps(OPTIMAP_SETTINGS)
            theirs = run_peer(arguments.optimap, "optimap_motion", frames=recording.moving, settings=settings)
            for options, frames, duration in zip(OPTIMAP_SETTINGS, theirs["corrected"], theirs["seconds"], strict=True):
                print(f"    optimap {options}: {format_scores(frames, recording)}, {duration / seconds:.1f}x the time")


if __name__ == "__main__":
    main()
