"""optimap's phase singularities of the frames in an .npz file, and its best time. Writes them to another."""

import sys
import time

import numpy as np
import optimap


def detect_singularities(frames):
    video = frames if frames.dtype.kind == "f" else optimap.video.normalize_pixelwise(frames)
    return optimap.phase.detect_phase_singularities(optimap.phase.compute_phase(video), separate_by_charge=True)


if __name__ == "__main__":
    frames, seconds = np.load(sys.argv[1])["frames"], []
    for _ in range(3):
        start = time.perf_counter()
        detections = detect_singularities(frames)
        seconds.append(time.perf_counter() - start)
    signed = zip((-1, 1), detections, strict=True)  # its charge is the phase's, and a wave turns the other way
    rows = [
        (frame, *position, sign)
        for sign, by_frame in signed
        for frame, positions in enumerate(by_frame)
        for position in positions
    ]
    np.savez(sys.argv[2], rows=rows, seconds=min(seconds))
