"""optimap from a file to an activation map, with drift removal and by its shortest route. It has no APD or velocity."""

import sys
import timeit
from functools import partial

import numpy as np
import optimap

SIGMAS = ((0, 1), (1, 1), (1, 2))  # in time and in space
SLIDING_WINDOW = 60  # frames


def map_one_beat(path, window, sigmas):
    video = optimap.video.smooth_spatiotemporal(optimap.load_video(path), *sigmas)
    beat = optimap.video.normalize_pixelwise(video[slice(*window)])
    return window[0] + optimap.activation.compute_activation_map(beat, inverted=True, show=False)


def map_with_drift_removal(path, window):
    video = optimap.video.normalize_pixelwise_slidingwindow(optimap.load_video(path), SLIDING_WINDOW)
    video = optimap.video.smooth_spatiotemporal(video, 1, 1)
    return optimap.activation.compute_activation_map(video[slice(*window)], inverted=True, show=False)


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    arguments = str(given["path"]), given["window"]
    maps = [map_one_beat(*arguments, sigmas) for sigmas in SIGMAS]
    shortest = min(timeit.repeat(partial(map_one_beat, *arguments, SIGMAS[0]), number=1, repeat=3))
    full = min(timeit.repeat(partial(map_with_drift_removal, *arguments), number=1, repeat=2))
    np.savez(sys.argv[2], maps=maps, seconds=[full, shortest])
