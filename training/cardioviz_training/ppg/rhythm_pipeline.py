"""Training of the pulse detector and then the rhythm network, on simulated windows alone."""

from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import scipy

from cardioviz.core.entropy import compute_entropy
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.ppg.networks import RhythmNetworks
from cardioviz.ppg.screener import RhythmClassifier, load_rhythm_classifier, load_screener
from cardioviz_training.checkpoints import write_weights
from cardioviz_training.loop import CHECKPOINT_NAME, launch_fabric, require_unused_output, run_training, use_torch_seed
from cardioviz_training.ppg.data import BeatRecord, load_beat_records
from cardioviz_training.ppg.rhythm_examples import AF, DATABASES, Examples, simulate_examples
from cardioviz_training.ppg.rhythm_tasks import DetectorTask, RhythmTask, denoise_some, detect_trains
from cardioviz_training.recipe import Recipe

DETECTOR_WIDTH = 32
DURATIONS = (10, 25, 10, 15)  # seconds, of successive parts of the pool
PART_SIZE, EPOCH_COUNT = 1000, 6  # simulating a window takes several times as long as training on it
VALIDATION_FRACTION = 0.05


def simulate_pool(records: list[BeatRecord], count: int, seed: int) -> list[Examples]:
    """Simulate about `count` windows, in parts of one duration each."""
    part_count = max(2, count // PART_SIZE)
    return [
        simulate_examples(records, max(16, count // part_count), seconds, np.random.default_rng([seed, index]))
        for index, seconds in enumerate(np.resize(DURATIONS, part_count).tolist())
    ]


def train_rhythm(data: Path, directory: Path, recipe: Recipe, progress: Reporter = ignore_progress) -> Path:
    """Train each network on `recipe.samples` windows, and write the weights to `directory`."""
    require_unused_output(path := Path(directory, "rhythm.safetensors"), recipe, f"rhythm/{CHECKPOINT_NAME}")
    if recipe.samples is None:
        raise InputError(f"minutes={recipe.minutes} cannot size the pool of simulated windows. Give samples.")
    fabric, records = launch_fabric(recipe), load_beat_records(Path(data), DATABASES)
    with use_torch_seed(recipe.seed):
        networks = RhythmNetworks(DETECTOR_WIDTH, recipe.width)
    if recipe.start:
        networks = deepcopy(load_rhythm_classifier(recipe.start_path).networks)
    pool_size = recipe.samples // EPOCH_COUNT
    pool, rng = simulate_pool(records.train + records.test, pool_size, recipe.seed), np.random.default_rng(recipe.seed)
    detector_task = DetectorTask(recipe, fabric, networks.detector, [denoise_some(part, rng) for part in pool])
    run_training(detector_task, path.parent / "detector", lambda state: progress(Progress(0.7 * state.done)))
    trains = [detect_trains(part, RhythmClassifier(networks), rng) for part in pool]
    rhythm_task = RhythmTask(recipe, fabric, networks.rhythm, trains)
    run_training(rhythm_task, path.parent / "rhythm", lambda state: progress(Progress(0.7 + 0.3 * state.done)))
    if fabric.is_global_zero:
        validation = simulate_pool(records.validation, round(VALIDATION_FRACTION * pool_size), recipe.seed + 1)
        fitted = calibrate_classifier(networks.eval(), validation)
        write_weights(path, networks, {"networks": networks.sizes, "recipe": asdict(recipe)} | fitted)
    return path


def calibrate_classifier(networks: RhythmNetworks, pool: list[Examples]) -> dict[str, object]:
    """Fit the temperature, the offset to an AF prevalence of 50%, and the entropy percentiles, on readable windows."""
    classifier = RhythmClassifier(networks)
    results = [classifier.classify(classifier.detect_pulses(part.windows, load_screener().denoise)) for part in pool]
    p_readable = np.concatenate([result.p_readable for result in results])
    readable = p_readable >= min(0.5, np.median(p_readable))
    logits = np.log(np.concatenate([result.p_rhythms for result in results])[readable] + 1e-30)
    rhythm = np.concatenate([part.rhythm for part in pool])[readable]
    weights = np.where(rhythm == AF, (rhythm != AF).mean(), (rhythm == AF).mean())

    def compute_log_probabilities(temperature: float, af_offset: float) -> np.ndarray:
        return scipy.special.log_softmax(logits / temperature + af_offset * (np.arange(4) == AF), 1)

    def compute_loss(parameters: np.ndarray) -> float:
        return -(weights * compute_log_probabilities(*parameters)[np.arange(len(rhythm)), rhythm]).mean()

    temperature, af_offset = scipy.optimize.minimize(compute_loss, (1, 0), bounds=((0.3, 5), (-3, 3))).x.tolist()
    entropies = compute_entropy(np.exp(compute_log_probabilities(temperature, af_offset)[:, AF]))
    percentiles = np.percentile(entropies, np.arange(101)).tolist()
    return {"temperature": temperature, "af_offset": af_offset, "entropies": percentiles}
