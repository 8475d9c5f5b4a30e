import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cardioviz as cv
from cardioviz.networks import sampler
from cardioviz.networks.catalogue import SheetRange, find_weights, read_metadata
from cardioviz.networks.encoding import decode_state
from cardioviz.networks.inference_network import load_network, read_corrector, read_network
from cardioviz.networks.unet import UNet
from cardioviz_training import intervals
from cardioviz_training.experiments.evaluation import evaluate
from cardioviz_training.experiments.study import Study
from cardioviz_training.waves.corrector import simulate_forecast_dataset, train_corrector
from cardioviz_training.waves.lesson import train_waves
from cardioviz_training.waves.recipe import RECIPES, SheetRecipe, build_architecture
from cardioviz_training.waves.sheet_data import HELD_OUT, draw_training_cell, simulate_sheet_dataset
from cardioviz_training.waves.volume_data import simulate_bulk_dataset, simulate_heart_dataset

CPU = torch.device("cpu")
TINY_RECIPE = {"batch": 8, "width": 8, "size": 48, "runs": 2, "device": "cpu"}
TINY_OPTIONS = [f"--{name}={value}" for name, value in TINY_RECIPE.items()]
SINGLE_THREAD_ENV = os.environ | {"OMP_NUM_THREADS": "1"}
HEADLESS_SCRIPT = """
import runpy, sys
sys.modules.update(dict.fromkeys(["napari", "qtpy", "PySide6", "magicgui", "pyqtgraph", "pyvista", "vtkmodules"]))
runpy.run_module("cardioviz_training", run_name="__main__")
"""


@pytest.fixture(scope="module")
def tiny_weights(tmp_path_factory):
    """The path of a narrow sheet network after one training step."""
    return train_waves("sheet", tmp_path_factory.mktemp("tiny"), SheetRecipe(8, **TINY_RECIPE))


@pytest.fixture
def single_thread():
    """Match `SINGLE_THREAD_ENV`, because the rounding of a reduction depends on the thread count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def compute_forecast_error(path, batch):
    """Return the RMSE of the conditional mean on the forecast samples of `batch`."""
    predicted = sampler.predict_mean(load_network(find_weights("sheet", path), "cpu", "float32"), batch.condition)
    return float((predicted - batch.target)[batch.task == 1].square().mean().sqrt())


def test_forecast_targets_match_the_solver():
    batch, errors = simulate_sheet_dataset(SheetRecipe(1, batch=64, size=48, runs=6), 0, CPU).draw(13), []
    samples = zip(batch.target, batch.condition.context, batch.condition.vector, batch.task, strict=True)
    for target, context, vector, task in samples:
        k, a, eps0, mu1, has_cell, interval = vector.tolist()
        if task == 1 and has_cell and context[8:10].min() >= 0:  # r is given, without noise
            model = cv.AlievPanfilov(k + 8, a / 20 + 0.1, np.exp(1.5 * eps0 - 6.5), mu1 / 25 + 0.16)
            tissue, start = cv.Tissue(context[20].numpy()), cv.State(*decode_state(2 * context[8:10] - 1, 0).numpy())
            solved = cv.simulate(tissue, model, start, 5 * (interval + 2), interval + 2).u[1:]
            errors.append(np.sqrt(np.square(solved - (target[::2].numpy() + 1) / 2 * tissue.mask).mean()))
    assert len(errors) >= 10
    assert max(errors) < 0.005


def test_training_cells_exclude_held_out_pairs():
    rng, trained = np.random.default_rng(0), SheetRecipe(1).range
    cells = np.array([(model.k, model.eps0) for model in (draw_training_cell(rng, trained) for _ in range(3000))])
    for k, eps0 in HELD_OUT:
        assert not ((abs(cells[:, 0] - k) < 0.25) & (abs(np.log(cells[:, 1] / eps0)) < 0.5)).any()


@pytest.mark.parametrize(("kind", "simulate"), [("bulk", simulate_bulk_dataset), ("heart", simulate_heart_dataset)])
def test_shipped_networks_denoise_volume_samples(kind, simulate):
    batch = simulate(RECIPES[kind]["small"].with_changes(runs=2, batch=4), 1, CPU).draw(5)
    noisy = batch.target + 8 * torch.randn(batch.target.shape, generator=torch.Generator().manual_seed(0))
    predicted = sampler.denoise(load_network(find_weights(kind), "cpu", "float32"), noisy, np.log(8), batch.condition)
    assert (predicted - batch.target).square().mean() < 0.3 * batch.target.var()


@pytest.mark.slow
def test_training_from_scratch_beats_a_constant_and_logs_curves(tmp_path):
    before, recipe = torch.random.get_rng_state(), SheetRecipe(2400, rate=0.02, **TINY_RECIPE | {"runs": 12})
    path = train_waves("sheet", tmp_path, recipe)
    assert torch.equal(torch.random.get_rng_state(), before)
    batch = simulate_sheet_dataset(recipe.with_changes(batch=128), 999, CPU).draw(0)
    assert (
        compute_forecast_error(path, batch) < 0.9 * batch.target[batch.task == 1].std((0, 2, 3)).square().mean().sqrt()
    )
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Scalars("mean square error")[-1].step == 2400
    assert events.Images("samples")
    assert not cv.generate(cv.Tissue.sheet(64), cv.AlievPanfilov(), weights=path).trust.accepted  # undertrained


@pytest.mark.slow
def test_fine_tuning_lowers_the_error_and_stores_the_new_range(tmp_path):
    cells = {"k_low": 9.5, "k_high": 10, "eps0_low": 0.04, "eps0_high": 0.08, "a": 0.15}
    recipe = SheetRecipe(48, rate=1e-3, start="shipped", **TINY_RECIPE | cells | {"runs": 6})
    path, batch = (
        train_waves("sheet", tmp_path, recipe),
        simulate_sheet_dataset(recipe.with_changes(batch=48), 999, CPU).draw(0),
    )
    assert compute_forecast_error(path, batch) < 0.9 * compute_forecast_error(None, batch)
    tissue, inside = cv.Tissue.sheet(48), cv.AlievPanfilov(9.8, 0.15, 0.05)
    assert len(cv.forecast(tissue, inside, cv.spiral(tissue), 15, weights=path)) == 6
    for model, weights in ((inside, None), (cv.AlievPanfilov(), path), (cv.AlievPanfilov.preset("transient"), path)):
        with pytest.raises(cv.OutOfRangeError):
            cv.forecast(tissue, model, cv.spiral(tissue), weights=weights)
    with pytest.raises(cv.InputError, match="holds no heart network"):
        cv.generate_heart(weights=path)
    evaluate(tmp_path, Study(runs=2, only="cells", sheet=path))
    assert 0 < pd.read_csv(tmp_path / "figure-cells.csv", index_col=0).loc["RMSE, forecast to 30", "value"] < 0.4


def test_calibration_draws_cells_from_the_range_of_the_weights():
    trained = SheetRange(k=(8.8, 9.6), eps0=(0.002, 0.004), mu1=0.3, presets=())
    clips = [intervals._draw_clip(replace(find_weights("sheet"), range=trained), index) for index in range(6)]
    cells = [clip.model for clip in clips if clip.model]
    assert cells
    assert all(8.8 <= cell.k <= 9.6 and 0.002 <= cell.eps0 <= 0.004 and cell.mu1 == 0.3 for cell in cells)


def test_divergence_and_insufficient_memory_raise_and_write_no_weights(tmp_path, monkeypatch):
    for oversized in ({"runs": 10**7}, {"batch": 65536, "size": 512}):
        with pytest.raises(cv.ResourceError, match=r"runs=([2-9]|\d\d+) with batch=([2-9]|\d\d+) would fit"):
            train_waves("sheet", tmp_path, SheetRecipe(8, **TINY_RECIPE | oversized))
    monkeypatch.setattr("cardioviz_training.waves.task.compute_rate_factor", lambda *_: 1e30)
    with pytest.raises(cv.InputError, match="diverged"):
        train_waves("sheet", tmp_path, SheetRecipe(32, **TINY_RECIPE))
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize("kind", ["sheet", "heart"])
def test_results_of_nan_weights_are_rejected(tmp_path, kind):
    if kind == "sheet":  # with a scar path and a corrector
        tensors, metadata = load_file(find_weights(kind).path), read_metadata(find_weights(kind).path)
    else:
        architecture = build_architecture(kind, 8)
        tensors, metadata = UNet(**architecture).state_dict(), {"network": architecture}
    header = {key: json.dumps(value) for key, value in metadata.items()}
    save_file({key: value * torch.nan for key, value in tensors.items()}, path := tmp_path / "nan.safetensors", header)
    if kind == "sheet":
        tissue = cv.Tissue.sheet(48).with_fibrosis(0.05)
        result = cv.forecast(tissue, cv.AlievPanfilov(), cv.spiral(tissue), 30, weights=path)
    else:
        result = cv.generate_heart(weights=path)
    assert not result.trust.accepted


@pytest.mark.slow
def test_killed_headless_run_resumes_to_identical_weights(tmp_path, single_thread):
    arguments = ["sheet", tmp_path / "killed", "--samples=280", *TINY_OPTIONS]
    command, checkpoint = (
        [sys.executable, "-c", HEADLESS_SCRIPT, *arguments],
        tmp_path / "killed/checkpoint.safetensors",
    )

    def read_sample_count():
        return read_metadata(checkpoint)["standing"]["samples"] if checkpoint.exists() else 0

    with subprocess.Popen([*command, "--checkpoint-seconds=0"], env=SINGLE_THREAD_ENV) as process:
        while process.poll() is None and read_sample_count() <= 40:
            time.sleep(0.005)
        process.kill()
    assert 40 < read_sample_count() < 240  # so the run resumes within its first dataset, and reaches the second
    part_names = {key.split(":")[0] for key in load_file(checkpoint)}
    assert part_names == {"network", "average", "muon", "adam", "balance"}  # users' checkpoints depend on these
    subprocess.run(command, check=True, env=SINGLE_THREAD_ENV)
    recipe = RECIPES["sheet"]["small"].with_changes(samples=280, **TINY_RECIPE)
    expected = load_file(train_waves("sheet", tmp_path / "uninterrupted", recipe))
    torch.testing.assert_close(load_file(tmp_path / "killed/sheet.safetensors"), expected, rtol=0, atol=0)
    with pytest.raises(cv.InputError, match="holds a run with seed=0, not 1"):
        train_waves("sheet", tmp_path / "killed", recipe.with_changes(seed=1))


@pytest.mark.slow
def test_torchrun_processes_use_different_samples_and_share_weights(tmp_path, tiny_weights):
    script = tmp_path / "instrumented.py"
    script.write_text("""
import atexit, os, pathlib, sys, torch
from cardioviz_training import cli
from cardioviz_training.waves import lesson
run_training_step = lesson.DiffusionTask.run_training_step
def record_step(self, step, done):
    error = run_training_step(self, step, done)
    torch.save((step, error, self.network.state_dict()), f"{sys.argv[2]}/rank-{os.environ['RANK']}.pt")
    return error
lesson.DiffusionTask.run_training_step = record_step
@atexit.register
def fail_if_gloo_threads_remain():
    if any("gloo" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm")):
        os._exit(3)
cli.main()
""")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = ["sheet", tmp_path, "--samples=96", "--start", tiny_weights, *TINY_OPTIONS]
    subprocess.run([*torchrun, "--nproc-per-node=2", "--", script, *arguments], check=True, env=SINGLE_THREAD_ENV)
    (step, error, weights), (_, other_error, others) = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert step == 96 / 16 - 1
    assert error != other_error
    assert all(torch.equal(weights[key], others[key]) for key in weights)
    assert read_metadata(tmp_path / "sheet.safetensors")["samples"] == 96


def test_scar_path_changes_only_scarred_sheets(tmp_path):
    start = train_waves("sheet", tmp_path / "plain", SheetRecipe(16, scar_width=0, **TINY_RECIPE))
    recipe = SheetRecipe(16, start=start, scar_width=8, **TINY_RECIPE)
    path, batch = train_waves("sheet", tmp_path, recipe), simulate_sheet_dataset(recipe, 999, CPU).draw(0)
    unscarred = replace(batch.condition, context=batch.condition.context.index_fill(1, torch.tensor(20), 1))
    networks = [read_network(find_weights("sheet", weights)) for weights in (path, start)]
    for condition in (unscarred, batch.condition):
        outputs = [sampler.denoise(network, batch.target, 6.0, condition) for network in networks]
        assert torch.equal(*outputs) == (condition is unscarred)
        loaded = sampler.predict_mean(load_network(find_weights("sheet", path), "cpu", "float32"), condition)
        torch.testing.assert_close(loaded, outputs[0], atol=1e-4, rtol=0)


@pytest.mark.slow
def test_corrector_lowers_the_error_and_keeps_the_unet_weights(tmp_path, tiny_weights):
    start = find_weights("sheet", tiny_weights)
    recipe = RECIPES["corrector"]["small"].with_changes(samples=800, rate=0.01, start=start.path, **TINY_RECIPE)
    trained = find_weights("sheet", train_corrector(tmp_path / "corrected", recipe))
    before, after = load_file(start.path), load_file(trained.path)
    assert all(torch.equal(after[key], before[key]) for key in before)
    network = load_network(trained, "cpu", "float32")
    forecast, target, context, vector = simulate_forecast_dataset(
        recipe.with_changes(batch=48), trained, network, 999
    ).draw(0)
    corrected = network.correct(forecast, context, vector)
    torch.testing.assert_close(corrected, read_corrector(trained)(forecast, context, vector), atol=1e-4, rtol=0)
    assert (corrected - target).square().mean() / (forecast - target).square().mean() < 0.7


def test_new_corrector_replaces_the_old_one_at_the_requested_width(tmp_path):
    recipe = RECIPES["corrector"]["small"].with_changes(samples=8, **TINY_RECIPE | {"width": 12})
    assert read_corrector(find_weights("sheet", train_corrector(tmp_path, recipe))).stem.out_channels == 12


def test_fine_tuning_keeps_the_corrector_only_for_the_same_cell_range(tmp_path):
    recipe = RECIPES["sheet"]["small"].with_changes(samples=8, start="shipped", **TINY_RECIPE)
    same = find_weights("sheet", train_waves("sheet", tmp_path / "same", recipe))
    torch.testing.assert_close(*(read_corrector(weights).state_dict() for weights in (same, find_weights("sheet"))))
    assert not find_weights(
        "sheet", train_waves("sheet", tmp_path / "other", recipe.with_changes(a=0.15))
    ).corrector_width


def test_existing_weights_and_their_cell_range_are_protected(tmp_path):
    (tmp_path / "sheet.safetensors").write_text("the user's")
    other = train_waves("sheet", tmp_path / "other", SheetRecipe(8, k_low=9, k_high=10, **TINY_RECIPE))
    with pytest.raises(cv.InputError, match="would be overwritten"):
        train_waves("sheet", str(tmp_path), SheetRecipe(8, **TINY_RECIPE))
    tuned = RECIPES["sheet"]["small"].with_changes(start=other, scar_width=8)
    assert tuned.range.k == (9, 10)
    with pytest.raises(cv.InputError, match="would be overwritten"):
        train_waves("sheet", other.parent, tuned)
    with pytest.raises(cv.InputError, match="must stay the same"):
        tuned.with_changes(a=0.2)


def test_resume_refuses_another_start_or_network_kind(tmp_path):
    start = train_waves("sheet", tmp_path / "first", SheetRecipe(8, **TINY_RECIPE))
    recipe = RECIPES["corrector"]["small"].with_changes(samples=8, start=start, **TINY_RECIPE)
    train_corrector(tmp_path / "second", recipe)
    with pytest.raises(cv.InputError, match="kind=corrector, not sheet"):
        train_waves("sheet", tmp_path / "second", SheetRecipe(**vars(recipe)))
    train_waves("sheet", tmp_path / "first", SheetRecipe(16, **TINY_RECIPE))
    with pytest.raises(cv.InputError, match="start checksum"):
        train_corrector(tmp_path / "second", recipe)
