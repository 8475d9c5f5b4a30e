"""The trained networks behind a numpy interface. Importing this module imports torch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
import torch
from safetensors.torch import load_file
from torch import nn

from cardioviz.core.errors import InputError
from cardioviz.networks.catalogue import compute_checksum, read_metadata
from cardioviz.ppg.networks import RhythmNetworks, ScreeningNetworks
from cardioviz.ppg.pulses import PulseTrains, describe_pulses
from cardioviz.ppg.windows import estimate_noise
from cardioviz.storage.files import translate_read_errors

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "ppg.safetensors"
DEFAULT_RHYTHM_WEIGHTS = DEFAULT_WEIGHTS.with_name("rhythm.safetensors")
BATCH_SIZE = 128
MIN_DENOISED_NOISE = 0.03  # of the window's range; below it, the denoiser adds more error than it removes


@dataclass(frozen=True, eq=False)
class Screener:
    """The two-class method of Zhang et al. `temperature` and the percentiles of `entropies` fit validation data."""

    networks: ScreeningNetworks
    temperature: float = 1.0
    entropies: tuple[float, ...] = ()
    checksum: str = ""

    def denoise(self, windows: np.ndarray) -> np.ndarray:
        return _run_network(self.networks.generator, windows)[0].clip(0, 1)

    def detect_pulse(self, windows: np.ndarray) -> np.ndarray:
        """Return the probability that each window, before denoising, has a readable pulse."""
        return scipy.special.expit(_run_network(self.networks.pulse, windows)[0][:, 0])

    def predict_log_odds(self, windows: np.ndarray, pulse: np.ndarray | float) -> np.ndarray:
        """Return the log odds of AF, scaled by the probability `pulse`: the classifier is trained on clean pulses."""
        return _run_network(self.networks.classifier, windows)[0].astype(float) * pulse / self.temperature

    def predict_af(self, windows: np.ndarray, pulse: np.ndarray | float) -> np.ndarray:
        return scipy.special.expit(self.predict_log_odds(windows, pulse))


class Detection(NamedTuple):
    """`denoised` equals the input where `is_denoised` is False. `readability` is log odds, before denoising."""

    denoised: np.ndarray
    is_denoised: np.ndarray
    readability: np.ndarray
    trains: PulseTrains


class Classification(NamedTuple):
    p_rhythms: np.ndarray  # (window, rhythm), given a readable pulse
    p_readable: np.ndarray
    p_ectopic: np.ndarray  # (window, pulse)


@dataclass(frozen=True, eq=False)
class RhythmClassifier:
    """The pulse detector and the four-rhythm network. `af_offset` shifts the logit of AF to a prevalence of 50%."""

    networks: RhythmNetworks
    temperature: float = 1.0
    entropies: tuple[float, ...] = ()
    af_offset: float = 0.0
    checksum: str = ""

    def score_polarity(self, windows: np.ndarray) -> np.ndarray:
        """Return the log odds that each window is upright, which inversion negates. It is near 0 without a pulse."""
        readable, upright = _run_network(self.networks.detector, np.concatenate([windows, 1 - windows]))[1].T
        return scipy.special.expit(readable).reshape(2, -1).mean(0) * np.subtract(*upright.reshape(2, -1)) / 2

    def detect_pulses(self, windows: np.ndarray, denoise: Callable[[np.ndarray], np.ndarray] | None) -> Detection:
        """Find the pulses in preprocessed windows. Those with broadband noise first pass through `denoise`."""
        logits, window_logits = _run_network(self.networks.detector, windows)
        readability, denoised = window_logits[:, 0], windows.copy()
        is_noisy = (estimate_noise(windows) > MIN_DENOISED_NOISE) & (readability > -1) & (denoise is not None)
        if denoise and is_noisy.any():
            denoised[is_noisy] = denoise(windows[is_noisy])
            logits[is_noisy] = _run_network(self.networks.detector, denoised[is_noisy])[0]
        return Detection(denoised, is_noisy, readability, describe_pulses(denoised, logits, readability))

    def classify(self, detection: Detection) -> Classification:
        ectopic, logits = _run_network(self.networks.rhythm, detection.trains.features, detection.trains.mask)
        p_readable = np.minimum(1 - scipy.special.softmax(logits, 1)[:, -1], scipy.special.expit(detection.readability))
        calibrated = logits[:, :-1].astype(float) / self.temperature + [0, 0, 0, self.af_offset]
        return Classification(scipy.special.softmax(calibrated, 1), p_readable, scipy.special.expit(ectopic[:, 0]))


@torch.inference_mode()
def _run_network(network: nn.Module, *inputs: np.ndarray) -> list[np.ndarray]:
    """Return each output of `network`, computed in batches."""
    device = next(network.parameters()).device
    batches = zip(*(torch.tensor(array, device=device).split(BATCH_SIZE) for array in inputs), strict=True)
    outputs = [output if isinstance(output := network(*batch), tuple) else (output,) for batch in batches]
    return [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)]


def load_screener(path: Path | str | None = None) -> Screener:
    """Load the denoiser and the two-class networks of `path`, or the shipped ones if it has only rhythm networks."""
    return model if isinstance(model := _load(path or DEFAULT_WEIGHTS), Screener) else load_screener()


def load_rhythm_classifier(path: Path | str | None = None) -> RhythmClassifier:
    """Load the rhythm networks of `path`, or the shipped ones if it has only a denoiser and two-class networks."""
    model = _load(path or DEFAULT_RHYTHM_WEIGHTS)
    if isinstance(model, RhythmClassifier):
        return model
    return replace(load_rhythm_classifier(), checksum=model.checksum)


def _load(path: Path | str) -> Screener | RhythmClassifier:
    with translate_read_errors(path := Path(path)):
        return _load_cached(path.absolute(), path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _load_cached(path: Path, modified_ns: int) -> Screener | RhythmClassifier:
    metadata = read_metadata(path)
    try:
        with torch.device("meta"):
            sizes = metadata["networks"]
            networks = RhythmNetworks(**sizes) if "rhythm" in sizes else ScreeningNetworks(**sizes)
        networks.eval().load_state_dict({key: value.float() for key, value in load_file(path).items()}, assign=True)
        fitted = metadata["temperature"], tuple(metadata["entropies"])
        if isinstance(networks, RhythmNetworks):
            return RhythmClassifier(networks, *fitted, metadata["af_offset"], compute_checksum(path))
        return Screener(networks, *fitted, compute_checksum(path))
    except (KeyError, TypeError, RuntimeError) as error:
        remedy = "Use a weight file from `cardioviz-train ppg` or `ppg-rhythm`."
        raise InputError(f"{path} contains no PPG networks. {remedy}") from error
