"""Two-stage training of the PPG networks: on simulated windows, then fine-tuning with real subjects."""

from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import scipy
from numpy.random import Generator

from cardioviz.core.entropy import compute_entropy
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.ppg.networks import ScreeningNetworks
from cardioviz.ppg.screener import Screener, load_screener
from cardioviz.ppg.windows import add_noise
from cardioviz_training.checkpoints import write_weights
from cardioviz_training.loop import CHECKPOINT_NAME, launch_fabric, require_unused_output, run_training, use_torch_seed
from cardioviz_training.ppg import examples
from cardioviz_training.ppg.data import Split, load_beat_records, load_subjects, split_subjects
from cardioviz_training.ppg.tasks import ClassifierTask, DenoiserTask, WindowSource
from cardioviz_training.recipe import Recipe

CLASSIFIER_WIDTH, PULSE_WIDTH = 32, 12
STAGES = {"simulated": (0.5, 0.43), "real": (0.05, 0.02)}  # fractions of the budget, for classifier and denoiser
REAL_FRACTION, FINE_TUNING_FACTOR = 0.3, 0.25
PAPER_NOISE, MIN_PULSE = 0.1, 0.5


def train_ppg(
    data: Path, directory: Path, recipe: Recipe, fold: int | None = None, progress: Reporter = ignore_progress
) -> Path:
    """Train and write the weights to `directory`, holding out subject fold `fold`. All folds share stage one."""
    name, completed = "ppg" if fold is None else f"fold-{fold}", 0.0
    require_unused_output(path := Path(directory, f"{name}.safetensors"), recipe, f"*/denoising/{CHECKPOINT_NAME}")
    data, directory, fabric = Path(data), path.parent, launch_fabric(recipe)
    subjects, records = split_subjects(load_subjects(data), fold), load_beat_records(data)

    def draw_simulated(count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        return examples.simulate_windows(records.train, count, rng)[:2]

    def run_stage(kind: str, output: Path, source: WindowSource, rate: float, seed: int) -> int:
        nonlocal completed
        sample_count, total = 0, sum(STAGES["real"]) if recipe.start else 1
        # A GAN at the paper's low learning rates needs many steps, so its batches are smaller.
        tasks = ("classifying", ClassifierTask, recipe.batch), ("denoising", DenoiserTask, max(2, recipe.batch // 4))
        for (subdirectory, task, batch), fraction in zip(tasks, np.divide(STAGES[kind], total).tolist(), strict=True):
            samples = recipe.samples and max(1, round(fraction * recipe.samples))
            minutes = recipe.minutes and fraction * recipe.minutes
            task_recipe = replace(recipe, samples=samples, minutes=minutes, batch=batch, rate=rate, seed=seed)
            sample_count += run_training(
                task(task_recipe, fabric, networks, source),
                output / subdirectory,
                lambda state: progress(Progress(completed + fraction * state.done)),  # noqa: B023
            ).samples
            completed += fraction
        return sample_count

    if recipe.start:
        networks = deepcopy(load_screener(recipe.start_path).networks)
    else:
        with use_torch_seed(recipe.seed):
            networks = ScreeningNetworks(recipe.width, CLASSIFIER_WIDTH, PULSE_WIDTH)
        # The name restarts stage two whenever a larger budget has extended stage one.
        name += f"-after-{run_stage('simulated', directory / 'simulated', draw_simulated, recipe.rate, recipe.seed)}"
    screener = Screener(deepcopy(networks).eval())

    def draw_mixed(count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        windows, af = examples.sample_real_windows(subjects.train, round(REAL_FRACTION * count), rng)
        clean = screener.detect_pulse(windows) > MIN_PULSE  # bedside recordings have their own artefacts
        simulated, simulated_af = draw_simulated(count - int(clean.sum()), rng)
        return np.concatenate([windows[clean], simulated]), np.concatenate([af[clean], simulated_af])

    run_stage("real", directory / name, draw_mixed, FINE_TUNING_FACTOR * recipe.rate, recipe.seed + 1)
    if fabric.is_global_zero:
        screener = calibrate_screener(networks.eval(), subjects, records, np.random.default_rng(recipe.seed))
        fitted = {"temperature": screener.temperature, "entropies": screener.entropies}
        write_weights(path, networks, {"networks": networks.sizes, "recipe": asdict(recipe) | {"fold": fold}} | fitted)
    return path


def calibrate_screener(networks: ScreeningNetworks, subjects: Split, records: Split, rng: Generator) -> Screener:
    """Fit the temperature and the entropy percentiles on validation data, clean and with the paper's noise."""
    windows, af, _, faults = examples.extract_consecutive_windows(subjects.validation)
    simulated, simulated_af, _ = examples.simulate_windows(records.validation, len(af), rng)
    windows, af = np.concatenate([windows[faults == ""], simulated]), np.concatenate([af[faults == ""], simulated_af])
    windows, sign = np.concatenate([windows, add_noise(windows, PAPER_NOISE, rng)]), np.tile(2 * af - 1, 2)
    screener = Screener(networks)
    pulse = screener.detect_pulse(windows)
    log_odds = screener.predict_log_odds(screener.denoise(windows), pulse)
    fit = scipy.optimize.minimize_scalar(lambda t: np.logaddexp(0, -sign * log_odds / t).mean(), bounds=(0.3, 5))
    entropies = compute_entropy(scipy.special.expit(log_odds / fit.x))[pulse >= min(MIN_PULSE, np.median(pulse))]
    return Screener(networks, float(fit.x), tuple(np.percentile(entropies, np.arange(101)).tolist()))
