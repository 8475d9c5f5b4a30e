"""Random scar masks of (size, size), and the scarred tissues that the sheet network trains on."""

import functools
from collections.abc import Callable

import numpy as np
import scipy
from numpy.random import Generator

import cardioviz as cv

MAX_FIBROSIS = 0.2
POOL_SIZE = 6000  # tissues are reused, because drawing one takes as long as training on ten samples
SECOND_SCAR_PROBABILITY = 0.25

MaskSampler = Callable[[Generator, int], np.ndarray]


def draw_disks(rng: Generator, size: int) -> np.ndarray:
    y, x = np.mgrid[:size, :size]
    centres = rng.uniform(0, size, (rng.integers(1, 5), 2))
    return np.any([np.hypot(y - cy, x - cx) < rng.uniform(4, 18) for cy, cx in centres], 0)


def draw_blobs(rng: Generator, size: int) -> np.ndarray:
    field = scipy.ndimage.zoom(rng.standard_normal((5, 5)), size / 5)
    return field > np.quantile(field, rng.uniform(0.75, 0.92))


def draw_strokes(rng: Generator, size: int, width: int = 10) -> np.ndarray:
    """Draw one to three straight strokes of a round brush."""
    path = np.zeros((size, size), bool)
    for start, end in rng.uniform(0, size - 1, (rng.integers(1, 4), 2, 2)):
        path[*np.linspace(start, end, 4 * size).round().astype(int).T] = True
    return scipy.ndimage.distance_transform_edt(~path) <= (width - 1) / 2


def draw_isthmus(rng: Generator, size: int, width: int = 3) -> np.ndarray:
    """Draw a broad scar across the sheet, with one conducting channel of `width` pixels."""
    scar = np.zeros((size, size), bool)
    left, top = rng.integers(size // 4, size // 2, 2)
    scar[:, left : left + rng.integers(8, size // 4)] = True
    scar[top : top + width] = False
    return scar


def draw_lettering(rng: Generator, size: int) -> np.ndarray:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("1", (size, size))
    word = "".join(rng.choice(list("ABEGKMOPRSWaeg"), 4))
    font = ImageFont.load_default(float(rng.uniform(0.18, 0.36) * size))
    ImageDraw.Draw(image).text((size / 2, size / 2), word, 1, font, "mm")
    return np.array(image)


def draw_fibrosis(rng: Generator, size: int, fraction: float = 0.05) -> np.ndarray:
    return rng.random((size, size)) < fraction


def _draw_smooth_field(rng: Generator, size: int) -> np.ndarray:
    knots = rng.integers(3, 8)
    return scipy.ndimage.zoom(rng.standard_normal((knots, knots), np.float32), size / knots, order=2)


def _draw_curves(rng: Generator, size: int, width: int) -> np.ndarray:
    """Draw curved lines, some of them closed."""
    inside = _draw_smooth_field(rng, size) > rng.uniform(-0.5, 1)
    lines = inside & ~scipy.ndimage.binary_erosion(inside, iterations=width, border_value=1)
    return lines & (_draw_smooth_field(rng, size) > rng.uniform(-2, 0.5))


def _draw_border(rng: Generator, size: int) -> np.ndarray:
    """Draw the background around a round dish, or the padding of a sheet."""
    y, x = np.mgrid[:size, :size]
    if rng.random() < 0.6:
        return np.hypot(y - size / 2, x - size / 2) > size * rng.uniform(0.42, 0.56)
    return (y >= size - rng.integers(16)) | (x >= size - rng.integers(16))


def _draw_varied_fibrosis(rng: Generator, size: int) -> np.ndarray:
    fraction = rng.uniform(0.01, MAX_FIBROSIS) * rng.choice([0.1, 0.5, 1.1], p=[0.1, 0.7, 0.2])
    patch = _draw_smooth_field(rng, size) > 0 if rng.random() < 0.25 else True
    return draw_fibrosis(rng, size, fraction) & patch


BROAD_SCARS: dict[str, MaskSampler] = {
    "clean": lambda rng, size: np.zeros((size, size), bool),
    "disks": draw_disks,
    "blobs": draw_blobs,
    "brush strokes": draw_strokes,
}
FINE_SCARS: dict[str, MaskSampler] = {
    "thin lines": lambda rng, size: draw_strokes(rng, size, int(rng.integers(1, 5))),
    "narrow gaps": lambda rng, size: draw_isthmus(rng, size, int(rng.integers(1, 6))),
    "lettering": draw_lettering,
    "fibrosis": lambda rng, size: draw_fibrosis(rng, size, float(rng.choice([0.001, 0.01, 0.05, 0.2]))),
}
TRAINING_SCARS: list[tuple[float, MaskSampler]] = [  # with their sampling weights
    (4, draw_disks),
    (3, draw_blobs),
    (3, _draw_border),
    (3, lambda rng, size: draw_strokes(rng, size, int(rng.integers(5, 14)))),
    (3, lambda rng, size: _draw_curves(rng, size, int(rng.integers(4, 10)))),
    (7, lambda rng, size: draw_strokes(rng, size, int(rng.choice([1, 1, 1, 3])))),
    (7, lambda rng, size: _draw_curves(rng, size, int(rng.choice([1, 1, 2, 3])))),
    (6, lambda rng, size: draw_isthmus(rng, size, int(rng.integers(1, 8)))),
    (5, draw_lettering),
    (26, _draw_varied_fibrosis),
]


@functools.lru_cache(maxsize=POOL_SIZE)
def get_pooled_tissue(index: int, size: int, seed: int, unscarred_fraction: float) -> cv.Tissue:
    rng, mask = np.random.default_rng([seed, index, POOL_SIZE]), np.ones((size, size), bool)
    weights, samplers = zip(*TRAINING_SCARS, strict=True)
    for _ in range((rng.random() > unscarred_fraction) * (1 + (rng.random() < SECOND_SCAR_PROBABILITY))):
        scarred = mask & ~samplers[rng.choice(len(samplers), p=np.divide(weights, sum(weights)))](rng, size)
        mask = scarred if scarred.mean() > 0.3 else mask
    return cv.Tissue(mask)
