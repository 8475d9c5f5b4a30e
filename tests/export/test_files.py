import json

import imageio_ffmpeg
import numpy as np
import pytest
import tifffile
from PIL import Image

import cardioviz as cv
from cardioviz.geometry.masks import read_mask
from cardioviz.movies.loading import read_movie
from reference import make_disk_mask, make_random_state, make_random_tissue

MASK = make_disk_mask((20, 31), (8, 12), 6)


@pytest.fixture(params=[(21, 33), (3, 9, 11)], ids=["sheet", "volume"])
def movie(request):
    shape = request.param
    model = cv.AlievPanfilov().with_zone(make_random_state(shape).u, k=6)
    return cv.simulate(make_random_tissue(shape, ratio=9), model, make_random_state(shape), 8, 2)


def test_array_formats_round_trip_exactly(movie, tmp_path):
    for name in ("a.NPY", "a.tif", "a.npz"):
        cv.export(movie, tmp_path / name, field="r")
    assert np.array_equal(np.load(tmp_path / "a.NPY"), movie.r)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), movie.r)
    loaded = read_movie(tmp_path / "a.npz")
    assert np.array_equal(loaded.u, movie.u)
    assert (loaded.model, loaded.tissue.d_across, loaded.dt) == (movie.model, movie.tissue.d_across, movie.dt)
    assert np.array_equal(loaded.tissue.fibres, movie.tissue.fibres)


@pytest.mark.parametrize("name", ["-a b; c.mp4", "a.gif"])
def test_a_video_has_every_frame(movie, tmp_path, name):
    cv.export(movie, tmp_path / name)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / name)[0] == len(movie)


def test_exported_files_contain_trust(tmp_path, chaotic_model):
    generated = cv.generate(cv.Tissue.sheet(16), chaotic_model)
    cv.export(generated, tmp_path / "a.npz")
    cv.export(generated, tmp_path / "a.tif")
    with np.load(tmp_path / "a.npz") as arrays, tifffile.TiffFile(tmp_path / "a.tif") as stack:
        for text in (str(arrays["trust"]), stack.imagej_metadata["Info"]):
            assert cv.Trust(**json.loads(text)) == generated.trust


def test_existing_file_survives_default_and_failed_export(movie, tmp_path):
    path = tmp_path / "a.mp4"
    path.write_text("earlier work")
    with pytest.raises(cv.InputError, match="exists"):
        cv.export(movie, path)
    with pytest.raises(ZeroDivisionError):
        cv.export(movie, path, overwrite=True, progress=lambda progress: 1 / 0)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier work"]


def make_rgba_image(colour):
    return Image.fromarray(np.dstack([np.full((*MASK.shape, 3), colour), 255 * MASK]).astype(np.uint8))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("bool.npy", lambda path: np.save(path, MASK)),
        ("float.npy", lambda path: np.save(path, np.asfortranarray(MASK * 1.0))),
        ("labels.TIF", lambda path: tifffile.imwrite(path, MASK * np.uint16(3))),
        ("colour.tif", lambda path: tifffile.imwrite(path, np.dstack([MASK * np.uint8(255)] * 3))),
        ("bits.png", lambda path: Image.fromarray(MASK).save(path)),
        ("ones.png", lambda path: Image.fromarray(MASK * np.uint8(1)).save(path)),
        ("deep.png", lambda path: Image.fromarray(MASK * np.uint16(60000) + np.uint16(1000)).save(path)),
        ("lossy.jpg", lambda path: Image.fromarray(MASK * np.uint8(255)).save(path)),
        ("black ink.png", lambda path: make_rgba_image(0).save(path)),
        ("white ink.png", lambda path: make_rgba_image(255).save(path)),
    ],
)
def test_mask_is_identical_in_every_format(tmp_path, name, write):
    write(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), MASK)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.tif", "a.png"])
@pytest.mark.parametrize("content", [None, b"", b"not a file of that kind"])
def test_missing_or_corrupt_file_is_named_in_error(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(cv.InputError, match=name):
        (read_movie if name == "a.npz" else read_mask)(tmp_path / name)


def test_pickles_are_not_opened(tmp_path):
    objects = np.array([[{}]], object)
    np.save(tmp_path / "a.npy", objects)
    names = ["time", "u", "r", "mask", "dt", *cv.AlievPanfilov().parameters]
    np.savez(tmp_path / "a.npz", **dict.fromkeys(names, objects))
    for read, name in ((read_mask, "a.npy"), (read_movie, "a.npz")):
        with pytest.raises(cv.InputError, match=r"(?i)object"):
            read(tmp_path / name)
