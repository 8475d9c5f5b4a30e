import h5py
import numpy as np
import pytest
import scipy
import tifffile

import cardioviz as cv

FRAMES = np.random.default_rng(0).integers(0, 60_000, (7, 20, 20), np.uint16)
TIME_LAST = np.moveaxis(FRAMES, 0, -1)


def save_matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_frame_by_frame(path):
    for frame in FRAMES:
        tifffile.imwrite(path, frame, append=True)


WRITERS = {
    "plain.npy": lambda path: np.save(path, FRAMES),
    "time last.npy": lambda path: np.save(path, np.asfortranarray(TIME_LAST).astype(">u2")),
    "channel.npy": lambda path: np.save(path, FRAMES[..., None]),
    "plain.TIF": lambda path: tifffile.imwrite(path, FRAMES, compression="zlib"),
    "imagej.tiff": lambda path: tifffile.imwrite(path, FRAMES, imagej=True, byteorder=">"),
    "appended.tif": write_frame_by_frame,
    "old.mat": lambda path: scipy.io.savemat(path, {"cmosData": TIME_LAST, "bg": FRAMES[0], "rate": 500, "by": "A"}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"scan": {"data": TIME_LAST, "rate": 500}}),
    "new.mat": lambda path: save_matlab_73(path, cmosData=TIME_LAST, bg=FRAMES[0]),
    "new struct.mat": lambda path: save_matlab_73(path, **{"scan/data": TIME_LAST}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_frames(tmp_path, name):
    WRITERS[name](tmp_path / name)
    frames = cv.read_camera_movie(tmp_path / name).frames
    assert frames.dtype == np.uint16
    assert np.array_equal(frames, FRAMES)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0, 0.02, 0.5])
def test_truncated_file_is_rejected(tmp_path, name, fraction):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(cv.InputError, match=name):
        cv.read_camera_movie(path)


def test_ambiguous_axes_and_variables_must_be_specified(tmp_path):
    np.save(oblong := tmp_path / "oblong.npy", TIME_LAST[:, :18])
    with pytest.raises(cv.InputError, match=r"axis order .* 20 frames of 18 × 7, or 7 of 20 × 18"):
        cv.read_camera_movie(oblong)
    assert np.array_equal(cv.read_camera_movie(oblong, "yxt").frames, FRAMES[..., :18])
    scipy.io.savemat(two := tmp_path / "two.mat", {"voltage": TIME_LAST, "calcium": TIME_LAST // 2})
    with pytest.raises(cv.InputError, match=r"several movies.*voltage \(20 × 20 × 7\)"):
        cv.read_camera_movie(two)
    assert np.array_equal(cv.read_camera_movie(two, variable="calcium").frames, FRAMES // 2)


def test_pickles_and_other_files_are_rejected(tmp_path):
    (text := tmp_path / "a.txt").write_text("1 2 3")
    np.save(pickled := tmp_path / "pickled.npy", np.array([{}]))
    for path, cause in [(text, "Give one of"), (pickled, "Python objects"), (tmp_path / "absent", "Cannot read")]:
        with pytest.raises(cv.InputError, match=cause):
            cv.read_camera_movie(path)
