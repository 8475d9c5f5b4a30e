"""A check that the two surfaces of a wall show the same waves, at the same time and in the same orientation.

The network predicts the wall from each surface alone. Fine detail in the two predictions correlates only if they match.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

MIRRORS = {(): "", (-1,): "mirrored left to right", (-2,): "mirrored top to bottom", (-2, -1): "turned by 180°"}
DETAIL_SIGMA = 4.0  # in pixels at half the resolution
# Correlations on 96² pixels, whose noise falls with the side. Matching surfaces have a median of 0.11, and others of 0.
REFERENCE_SIDE, MIN_AGREEMENT, CONFIRMED_AGREEMENT = 96, 0.02, 0.06
MIN_LAG_SHARE = 0.35  # of the agreement; a shift by a frame typically costs 60% of it
MIRROR_MARGIN, CONFIRMED_LAG_MARGIN, MIN_LAG_MARGIN = 0.04, 0.015, -0.04


@dataclass(frozen=True, eq=False)
class SurfaceMatch:
    """`agreement` is the correlation after flipping the bottom's `mirror` axes. `lag_margin` is its excess over that
    with either surface shifted by a frame, and `noise` scales the limits. `chance` is the typical size of the
    correlation in the other orientations, and `from_top` the top's own prediction.
    """

    mirror: tuple[int, ...]
    agreement: float
    lag_margin: float
    noise: float
    chance: float
    from_top: np.ndarray

    @property
    def is_confirmed(self) -> bool:
        limit = max(self.noise * (CONFIRMED_AGREEMENT + MIRROR_MARGIN / 2 * bool(self.mirror)), 2.5 * self.chance)
        return self.agreement >= limit and self.lag_margin >= max(
            self.noise * CONFIRMED_LAG_MARGIN, MIN_LAG_SHARE * self.agreement
        )

    @property
    def failure(self) -> str | None:
        if self.lag_margin < self.noise * MIN_LAG_MARGIN:
            return "The surfaces match better with one of them shifted by a frame. Synchronise them, or omit bottom."
        if self.agreement < MIN_AGREEMENT * (2 - self.noise):
            return (
                f"The surfaces do not show the same waves (agreement {self.agreement:.2f}). Check that they are of one "
                "run, synchronised and aligned, or omit bottom."
            )
        return None

    @property
    def caveat(self) -> str:
        mended = f" The bottom was {MIRRORS[self.mirror]}, and has been flipped back." if self.mirror else ""
        doubt = " The surfaces could not be confirmed to match, so the intervals also cover what the top alone implies."
        return mended + doubt * (not self.is_confirmed)


def match_surfaces(top: np.ndarray, bottom: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> SurfaceMatch:
    """`predict` returns the wall (z, y, x) beneath five frames of one surface."""

    def extract_detail(volume: np.ndarray) -> np.ndarray:
        coarse = (volume[:, :-1:2, :-1:2] + volume[:, :0:-2, :0:-2][:, ::-1, ::-1]) / 2  # symmetric under mirroring
        detail = coarse - scipy.ndimage.gaussian_filter(coarse, DETAIL_SIGMA, axes=(1, 2))
        return detail / (np.linalg.norm(detail) or 1)

    from_top = predict(top)
    upper, lower = extract_detail(from_top), extract_detail(predict(bottom)[::-1])
    noise = float(np.clip(REFERENCE_SIDE / top[0].size ** 0.5, 0.75, 2))
    scores = {axes: float((upper * np.flip(lower, axes)).sum()) for axes in MIRRORS}
    mirror = max(scores, key=scores.__getitem__)
    if scores[mirror] < noise * MIRROR_MARGIN + max(scores[()], noise * MIN_AGREEMENT):
        mirror = ()
    # The five frames span about one cycle, so the last can stand for the one before the first.
    earlier_upper, earlier_lower = (predict(np.roll(frames, 1, 0)) for frames in (top, bottom))
    pairs = (extract_detail(earlier_upper), lower), (upper, extract_detail(earlier_lower[::-1]))
    shifted = max(float((first * np.flip(second, mirror)).sum()) for first, second in pairs)
    chance = float(np.mean([score**2 for axes, score in scores.items() if axes != mirror]) ** 0.5)
    return SurfaceMatch(mirror, scores[mirror], scores[mirror] - shifted, noise, chance, from_top)
