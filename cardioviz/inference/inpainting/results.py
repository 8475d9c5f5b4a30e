"""The results of `inpaint`, `denoise_movie`, `extrapolate_movie` and `reconstruct`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.arrays import as_numbers
from cardioviz.core.display import NotebookDisplayMixin
from cardioviz.core.errors import InputError
from cardioviz.core.trust import Origin, Trust
from cardioviz.movies.movie import Movie
from cardioviz.movies.state import State


@dataclass(frozen=True)
class Scale:
    """The resampling from the input's frames to the network's. The defaults are the identity."""

    interval: int  # between the network's frames, in the model's time unit
    stride: float = 1.0  # input frames for each network frame
    zoom: float = 1.0  # network pixels for each input pixel
    inverted: bool = False
    period: float | None = None  # in input frames
    wavelength: float | None = None  # in input pixels


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(NotebookDisplayMixin):
    """The `mean` of `draws` and their calibrated `spread`, which is 0 at measured values.

    `lower` and `upper` bound a 90% interval.
    """

    mean: np.ndarray
    spread: np.ndarray
    draws: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    trust: Trust
    seed: int
    scale: Scale
    origin: Origin | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.mean.shape))
        return f"{type(self).__name__}({shape}, {len(self.draws)} draws)\n{self.trust}"

    def _compute_errors(self, truth: ArrayLike) -> np.ndarray:
        truth = as_numbers(truth, "truth")
        if truth.shape != self.mean.shape:
            raise InputError(f"truth has the shape {truth.shape}, but must have the result's: {self.mean.shape}.")
        return self.mean - truth


@dataclass(frozen=True, eq=False, repr=False)
class Filled(Estimate):
    """Inpainted frames (t, y, x) in the input's units. `hidden` marks the pixels that were filled in any frame.

    Of Aliev-Panfilov waves, `movie` has the mean u and an estimate of `r`, with the given model or else the `fitted`
    one, and `rotor_chance` is each frame's probability of a hidden rotor. Of other movies it has only the mean, and
    those three are None.
    """

    hidden: np.ndarray
    r: np.ndarray | None
    movie: Movie
    fitted: AlievPanfilov | None
    rotor_chance: np.ndarray | None

    def __post_init__(self) -> None:
        if self.movie.trust is not self.trust:  # so that whatever is computed from `movie` keeps the verdict
            generated = self.movie.as_generated(self.trust, self.seed, self.origin)
            object.__setattr__(
                self, "movie", generated if self.fitted else self.movie.replace_attributes(trust=self.trust)
            )

    @property
    def state(self) -> State:
        """The last frame, from which `simulate` or `forecast` continues with ``movie.tissue`` and ``movie.model``."""
        return self.movie[-1]

    @property
    def findings(self) -> str:
        """A summary of the hidden rotor and the fitted model, or of a recording's period and polarity."""
        scores, scale = self.trust.scores, self.scale
        if self.fitted:
            return (
                f"A rotor is hidden in the last frame with a chance of {scores['rotor_chance']:.0%} "
                f"({scores['rotor_entropy']:.2f} bits). Best cell: k {self.fitted.k:.2f}, eps0 {self.fitted.eps0:.2g}."
            )
        summary = f"Period {scale.period:.1f} frames." if scale.period else "No period was found."
        return summary + " The signal is inverted." * scale.inverted

    def error(self, truth: ArrayLike) -> np.ndarray:
        """Return the RMSE of `mean` against `truth` over the hidden pixels, for each frame."""
        squares = np.square(self._compute_errors(np.array(truth, ndmin=3))[:, self.hidden])
        return np.sqrt(squares.sum(1) / max(1, squares.shape[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Restored(Estimate):
    """Denoised or extrapolated frames (t, y, x) in the input's units. `movie` is the mean, with its scales."""

    movie: Movie

    def __post_init__(self) -> None:
        if self.movie.trust is not self.trust:
            object.__setattr__(self, "movie", self.movie.replace_attributes(trust=self.trust))

    def as_movie(self) -> Movie:
        return self.movie


@dataclass(frozen=True, eq=False, repr=False)
class Volume(Estimate):
    """u in the bulk (z, y, x) at the last frame, reconstructed from one or two `surfaces`. The top is z=0."""

    method: str
    surfaces: int

    @property
    def spread_by_depth(self) -> np.ndarray:
        """The root mean square spread of each layer."""
        return np.sqrt(np.square(self.spread).mean((1, 2)))

    def error_by_depth(self, truth: ArrayLike) -> np.ndarray:
        """Return the RMSE of `mean` against `truth` in each layer."""
        return np.sqrt(np.square(self._compute_errors(truth)).mean((1, 2)))
