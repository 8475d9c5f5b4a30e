"""The inpainting and reconstruction networks, with numpy input and output. Importing this module imports torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy
import torch

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.resources import resolve_torch_device
from cardioviz.inference.inpainting.masked_movie import MaskedMovie
from cardioviz.movies.checks import compute_rmse
from cardioviz.networks import encoding, sampler
from cardioviz.networks.catalogue import FRAMES, Weights
from cardioviz.networks.encoding import pad_to_stride
from cardioviz.networks.inference_network import InferenceNetwork, load_network
from cardioviz.networks.limits import MU2

# Observed pixels constrain the waves, so a third of the steps of generation suffice.
INITIAL_SIGMAS = (60.0, 20.0, 7.0, 2.4, 0.8)
CONTINUATION_SIGMAS = (8.0, 3.0, 1.0)
BULK_SIGMAS = {"diffusion": (100.0, 40.0, 16.0, 6.0, 2.4, 0.9), "refined": (4.0, 1.8, 0.8)}
BATCH_PIXELS = {"cpu": 4 * 128**2, "mps": 8 * 128**2, "cuda": 64 * 128**2}
MAX_FIT_EVALUATIONS, FIT_DURATION = 5, 42  # the duration is a beat and a half, in time units

ProgressCallback = Callable[[float], None]  # receives the completed fraction of all draws after each pass


def iterate_batches(network: InferenceNetwork, count: int, pixels: int) -> Iterator[range]:
    """Yield the draw indices of each batch. On a CPU the first draw is alone, for an early preview."""
    size, first = max(1, BATCH_PIXELS[network.device.type] // pixels), int(network.device.type == "cpu")
    if first:
        yield range(1)
    yield from (range(start, min(start + size, count)) for start in range(first, count, size))


@dataclass(frozen=True, eq=False)
class Draw:
    """Frames (t, 2, y, x), and for each window the RMSE from a solver run from its first frame."""

    frames: np.ndarray
    residuals: list[float]


class SheetInpainter:
    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        self.network, self._range = load_network(weights, resolve_torch_device(device), precision), weights.range

    def fit_model(self, clip: MaskedMovie) -> AlievPanfilov:
        """Return the model in the training range whose solver run best matches the inpainted first window.

        The run continues against any later frames of `clip`, since eps0 has its effect over a whole beat.
        """
        frames, limits = self.predict_mean(clip.first_window), self._range
        later = clip.u[len(frames) : FIT_DURATION // clip.interval + 1]
        near = (scipy.ndimage.maximum_filter(clip.observed, 5) & clip.tissue.mask)[::2, ::2]

        def build_model(point: np.ndarray) -> AlievPanfilov:
            return AlievPanfilov(float(point[0]), limits.a, float(np.exp(point[1])), limits.mu1, MU2)

        def compute_errors(model: AlievPanfilov) -> np.ndarray:
            run = clip.solve(model, frames[0], len(frames) - 1 + len(later))
            differences = (run[2 : len(frames) : 2] - frames[2::2])[..., ::2, ::2][..., near]
            return np.r_[differences.ravel(), (run[len(frames) :, 0] - later)[:, clip.observed].ravel()[::5]]

        low, high = np.transpose([limits.k, np.log(limits.eps0)])
        solve = partial(scipy.optimize.least_squares, bounds=(low, high), diff_step=0.01, max_nfev=MAX_FIT_EVALUATIONS)
        best = solve(lambda point: compute_errors(build_model(point)), (low + high) / 2)
        candidates = [build_model(best.x), *map(AlievPanfilov.preset, limits.presets)]
        return min(candidates, key=lambda model: np.square(compute_errors(model)).sum())

    def predict_mean(self, window: MaskedMovie) -> np.ndarray:
        """Return the five frames (t, 2, y, x) that end with `window`, from one pass."""
        return self._decode_frames(sampler.predict_mean(self.network, self._build_condition(window)), window)[0]

    def sample(
        self, clip: MaskedMovie, model: AlievPanfilov, count: int, seed: Sequence[int], report: ProgressCallback
    ) -> Iterator[Draw]:
        """Yield `count` draws. Each window after the first starts from the solver's continuation of the previous one.

        This keeps a draw consistent in time, and carries information about hidden pixels forward.
        """
        ends, lead = clip.window_ends, FRAMES - clip.window_size  # a single frame is the last of five
        passes = len(INITIAL_SIGMAS) + len(CONTINUATION_SIGMAS) * (len(ends) - 1)
        for rows in iterate_batches(self.network, count, clip.observed.size):
            sequences = np.zeros((len(rows), lead + len(clip.u), 2, *clip.observed.shape), np.float32)
            residuals, frame_count, done = [], 0, 0
            for end in ends:
                part = sequences[:, lead + end + 1 - FRAMES : lead + end + 1]
                overlap, start = frame_count and frame_count + FRAMES - (lead + end + 1), None
                if overlap:
                    for frames in part:
                        frames[overlap - 1 :] = clip.solve(model, frames[overlap - 1], FRAMES - overlap)
                    encoded = (2 * encoding.encode_state(torch.tensor(part), 2) - 1).flatten(1, 2)
                    start = pad_to_stride(encoded * torch.tensor(clip.tissue.mask)).to(self.network.device)
                window = clip.get_window(end)
                condition = self._build_condition(window).expand_batch(len(rows))
                sigmas, seeds = CONTINUATION_SIGMAS if overlap else INITIAL_SIGMAS, [(*seed, row, end) for row in rows]
                for _, clean in sampler.sample(self.network, condition, sigmas, seeds, 1, start):  # noqa: B007
                    done += 1
                    report((rows.start + len(rows) * done / passes) / count)
                new = self._decode_frames(clean, clip)
                residuals.append([_compute_residual(clip, model, frames) for frames in new])
                blend = np.minimum(np.arange(1, FRAMES + 1) / (overlap + 1), 1).astype(np.float32)
                if overlap and lead:  # the network saw only the last frame, so check it against the others
                    residuals.append([window.compute_misfit(frames[:, 0]) / clip.tolerance for frames in part])
                    blend = np.floor(blend)
                part += blend[:, None, None, None] * (new - part)
                frame_count = lead + end + 1
            yield from map(Draw, sequences[:, lead:], np.transpose(residuals).tolist(), strict=False)

    def _build_condition(self, window: MaskedMovie) -> sampler.Condition:
        mask, model = pad_to_stride(torch.tensor(window.tissue.mask)), window.model
        observed = torch.full((1, 2 * FRAMES, 2, *mask.shape), torch.nan)
        observed[0, -len(window.u) :, 0] = pad_to_stride(torch.tensor(np.where(window.observed, window.u, np.nan)))
        parameters = [model.k, model.a, model.eps0, model.mu1] if model else [torch.nan] * 4
        interval = torch.tensor([float(window.interval)])
        condition = encoding.build_sheet_condition(observed, mask[None], torch.tensor([parameters]), interval)
        return condition.convert_for(self.network)

    def _decode_frames(self, output: torch.Tensor, clip: MaskedMovie) -> np.ndarray:
        height, width = clip.observed.shape
        return encoding.decode_sheet_frames(output[..., :height, :width]).cpu().numpy() * clip.tissue.mask


def _compute_residual(clip: MaskedMovie, model: AlievPanfilov, frames: np.ndarray) -> float:
    return float(compute_rmse(frames[:, 0], clip.solve(model, frames[0], FRAMES - 1)[:, 0], clip.tissue.mask).max())


class BulkReconstructor:
    """The bulk network, conditioned on five frames (t, y, x) of the top surface and optionally the bottom."""

    def __init__(
        self, weights: Weights, device: str, precision: str, top: np.ndarray, bottom: np.ndarray | None = None
    ) -> None:
        self.network, self._shape = load_network(weights, resolve_torch_device(device), precision), top.shape[1:]
        # This network has no background input. Reflection padding is equivalent to a no-flux boundary.
        surfaces = pad_to_stride(torch.tensor(np.stack([top, top * np.nan if bottom is None else bottom])), "reflect")
        self._condition = encoding.build_bulk_condition(*surfaces[:, None]).convert_for(self.network)
        self._mean = sampler.predict_mean(self.network, self._condition)

    def predict_mean(self) -> np.ndarray:
        return self._decode_volumes(self._mean)[0]

    def sample(self, method: str, count: int, seed: int, report: ProgressCallback) -> Iterator[np.ndarray]:
        sigmas, start = BULK_SIGMAS[method], self._mean if method == "refined" else None
        for rows in iterate_batches(self.network, count, self._mean[0, 0].numel()):
            condition, seeds = self._condition.expand_batch(len(rows)), [(seed, row) for row in rows]
            for done, (_, clean) in enumerate(sampler.sample(self.network, condition, sigmas, seeds, 1, start), 1):  # noqa: B007
                report((rows.start + len(rows) * done / len(sigmas)) / count)
            yield from self._decode_volumes(clean)

    def _decode_volumes(self, output: torch.Tensor) -> np.ndarray:
        height, width = self._shape
        return (output[..., :height, :width] / 2 + 0.5).clamp(0, 1).cpu().numpy()
