"""optimap's motion compensation of the frames in an .npz file, for each of its settings. Writes them to another."""

import json
import sys
import time

import numpy as np
import optimap

if __name__ == "__main__":
    given, results, seconds = np.load(sys.argv[1]), [], []
    frames = given["frames"]
    for settings in json.loads(str(given["settings"])):
        optimap.motion_compensate(frames[:8], **settings)  # warm-up
        start = time.perf_counter()
        results.append(optimap.motion_compensate(frames, **settings))
        seconds.append(time.perf_counter() - start)
    np.savez(sys.argv[2], corrected=results, seconds=seconds)
