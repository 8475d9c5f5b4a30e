import numpy as np
import pytest
import torch

import cardioviz as cv
from cardioviz.networks.catalogue import find_weights
from cardioviz.networks.encoding import estimate_windows
from cardioviz.networks.inference_network import load_network
from cardioviz_training.recording import media
from cardioviz_training.recording.camera import CameraSampler, MediaBank
from cardioviz_training.recording.task import train_recording
from cardioviz_training.waves.recipe import RecordingRecipe


@pytest.fixture(autouse=True)
def two_cells(monkeypatch):
    """Each further cell model would take seconds to compile."""
    assert not any(name and name.startswith(("tentusscher", "courtemanche")) for name in media.CELL_WEIGHTS)
    monkeypatch.setattr(media, "CELL_WEIGHTS", {None: 3, "mitchell-schaeffer": 1})


def test_shipped_network_recovers_the_hidden_samples_of_a_batch():
    runs = [media.simulate_medium(seed, 64) for seed in range(2)]
    bank = MediaBank(*(torch.tensor(np.array([vars(run)[name] for run in runs])) for name in vars(runs[0])))
    batch = CameraSampler(0, torch.device("cpu"), 16, 48).draw_batch(bank, 2)
    network = load_network(find_weights("recording"), "cpu", "float32")
    mean, below, above = estimate_windows(network, batch.movie, batch.observed, batch.tissue, batch.scar)
    is_hidden = (batch.tissue > batch.observed).expand_as(mean)
    assert (mean - batch.clean)[is_hidden].std() < 0.5 * batch.clean[is_hidden].std()
    assert 0.8 < ((mean - below < batch.clean) & (batch.clean < mean + above))[is_hidden].float().mean() < 0.98


def test_training_on_a_users_movies_learns_to_denoise_them(tmp_path):
    tissue = cv.Tissue.sheet(48)
    u = cv.simulate(tissue, cv.AlievPanfilov(9, 0.05, 0.02, 0.5), cv.spiral(tissue), 120, 2).u[20:]
    (directory := tmp_path / "movies").mkdir()
    sizes = {"batch": 8, "width": 16, "size": 48, "sheet_size": 48, "runs": 2}
    recipe = RecordingRecipe(320, rate=0.02, movies=directory, device="cpu", **sizes)
    with pytest.raises(cv.InputError, match="holds no movie"):
        train_recording(tmp_path, recipe)
    np.save(directory / "counts.npy", (3000 - 900 * u).astype(np.uint16))
    path = train_recording(tmp_path, recipe.with_changes(axes="tyx"))
    result = cv.denoise_movie(np.random.default_rng(0).normal(u, 0.2), weights=path)
    assert result.origin.weights == find_weights("recording", path).checksum
    assert result.trust.scores["network_error"] < 0.9 * result.trust.scores["held_out_range"]
    assert (result.mean - u).std() < 0.12
