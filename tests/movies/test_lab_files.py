import os
import pickle
import struct
import subprocess
import tracemalloc
from pathlib import Path

import imagecodecs
import imageio_ffmpeg
import numpy as np
import pandas as pd
import pytest
import scipy
import tifffile
from PIL import Image
from typer.testing import CliRunner

import cardioviz as cv
from cardioviz.cli import app
from cardioviz.geometry.masks import read_mask
from cardioviz.movies.camera import read_camera_channels, reading, stack, tiff_small_pages
from cardioviz.movies.loading import read_movie
from cardioviz.storage.lazy import LazyFrames


def make_counts(frame_count, shape=(12, 16), seed=0, slope=0.0):
    """Return a plane wave along x. At 2 ms and 0.5 mm it has 25 cm/s and 5 Hz."""
    y, x = np.indices(shape)
    elapsed = (2.0 * np.arange(frame_count)[:, None, None] - 2 * x - slope * y - 30) % 200
    wave = np.clip(elapsed / 8, 0, 1) * np.clip((120 - elapsed) / 60, 0, 1)
    return np.round(3000 - 200 * wave + np.random.default_rng(seed).normal(0, 4, wave.shape)).astype(np.uint16)


VOLTAGE = make_counts(48)
CALCIUM = 4000 - make_counts(48, seed=1)
BOTH = np.stack([VOLTAGE, CALCIUM], 1)
BYTES = (VOLTAGE - 2780).astype(np.uint8)


@pytest.fixture(params=["eager", "lazy"])
def storage(request, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr(reading, "LAZY_BYTES", 0)
        monkeypatch.setattr(tiff_small_pages, "MAX_PAGE_BYTES", 0)
        monkeypatch.setattr(stack, "CHUNK_BYTES", 5 * VOLTAGE[0].nbytes)
        monkeypatch.setattr(stack, "MIN_THREADED_FRAME_BYTES", 0)
    return request.param


def assert_frames(movie, expected):
    assert movie.frames.shape == expected.shape
    for key in slice(None), slice(3, 40, 7), -1, (slice(2, 9), 1), slice(5, 5):
        np.testing.assert_array_equal(movie.frames[key], expected[key])


def write_pages(path, frames, description=None):
    with tifffile.TiffWriter(path) as writer:
        for index, frame in enumerate(frames):
            writer.write(frame, description=None if index else description, metadata=None)


def write_series(path, series, **options):
    with tifffile.TiffWriter(path) as writer:
        for name, frames in series.items():
            writer.write(frames, metadata={"axes": "TYX"[-frames.ndim :], "Name": name}, **options)


def write_directory(path, frames, pattern="{}.png", start=0):
    path.mkdir(exist_ok=True)
    for index, frame in enumerate(frames, start):
        imagecodecs.imwrite(path / pattern.format(index), frame)


def write_with_pillow(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)


def write_ome(path, frames, **metadata):
    tifffile.imwrite(path, frames, ome=True, metadata={"axes": "TYX"} | metadata)


def write_imagej(path, frames, resolution=None, **metadata):
    tifffile.imwrite(path, frames, imagej=True, resolution=resolution, metadata={"axes": "TYX"} | metadata)


SINGLE_CHANNEL = {
    "lzw.tif": lambda path: write_with_pillow(path, VOLTAGE, compression="tiff_lzw"),
    "packbits.tif": lambda path: write_with_pillow(path, VOLTAGE, compression="packbits"),
    "strips.tif": lambda path: tifffile.imwrite(path, VOLTAGE, compression="zstd", predictor=True, rowsperstrip=5),
    "predictor.tif": lambda path: tifffile.imwrite(path, VOLTAGE, compression="zstd", predictor=True),
    "tiles.tif": lambda path: tifffile.imwrite(path, VOLTAGE, compression="lzw", tile=(16, 16), byteorder=">"),
    "12 bits.tif": lambda path: tifffile.imwrite(path, VOLTAGE, bitspersample=12),
    "pages.tif": lambda path: write_pages(path, VOLTAGE),
    "extra pages.tif": lambda path: write_pages(path, VOLTAGE, "ImageJ=1.53\nimages=4\nframes=4\n"),
    "blocks.tif": lambda path: [tifffile.imwrite(path, part, append=True) for part in np.split(VOLTAGE, [20, 47])],
    "slices.tif": lambda path: write_imagej(path, VOLTAGE, axes="ZYX"),
    "as channels.tif": lambda path: tifffile.imwrite(path, VOLTAGE, imagej=True),
    "one header.tif": lambda path: tifffile.imwrite(path, VOLTAGE, imagej=True, truncate=True),
    "snapshot.ome.tif": lambda path: write_series(path, {"snapshot": VOLTAGE[0], "Vm": VOLTAGE}),
    "grey.tif": lambda path: tifffile.imwrite(path, np.stack([VOLTAGE] * 3, -1), compression="zlib"),
    "green.tif": lambda path: write_ome(path, VOLTAGE[..., None] * np.uint16([0, 1, 0]), axes="TYXS"),
    "grey.npy": lambda path: np.save(path, np.stack([VOLTAGE] * 3, -1)),
    "time last.npy": lambda path: np.save(path, np.moveaxis(VOLTAGE, 0, -1).copy()),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VOLTAGE)),
    "time last.mat": lambda path: scipy.io.savemat(path, {"data": np.moveaxis(VOLTAGE, 0, -1)}),
    "png": lambda path: write_directory(path, VOLTAGE),
    "run.1": lambda path: write_directory(path, VOLTAGE, "img_2_{:03}_Default_000.tif", 1),
}


@pytest.mark.parametrize("name", SINGLE_CHANNEL)
def test_a_file_gives_its_frames_and_no_invented_scale(tmp_path, storage, name):
    SINGLE_CHANNEL[name](tmp_path / name)
    movie = cv.read_camera_movie(tmp_path / name)
    assert_frames(movie, VOLTAGE)
    assert (movie.interval_ms, movie.pixel_mm, movie.frames.dtype) == (None, None, np.uint16)
    assert isinstance(movie.frames, LazyFrames) == (storage == "lazy" and name != "time last.mat")


NAMES = {"Channel": {"Name": ["Vm", "Ca"]}}
TWO_CHANNELS = {
    "imagej.tif": (lambda path: write_imagej(path, BOTH, axes="TCYX", Labels=["Vm", "Ca"] * 48), "Ca"),
    "slices.tif": (lambda path: write_imagej(path, BOTH, axes="ZCYX"), 1),
    "tc.ome.tif": (lambda path: write_ome(path, BOTH, axes="TCYX", **NAMES), "ca"),
    "ct.ome.tif": (lambda path: write_ome(path, BOTH.swapaxes(0, 1), axes="CTYX", **NAMES), "Ca"),
    "series.ome.tif": (lambda path: write_series(path, {"Vm": VOLTAGE, "Ca": CALCIUM}, compression="lzw"), "Ca"),
    "series.tif": (lambda path: [tifffile.imwrite(path, part, append=True) for part in (VOLTAGE, CALCIUM)], 1),
    "unnamed.tif": (lambda path: tifffile.imwrite(path, BOTH), "1"),
    "colour.tif": (lambda path: tifffile.imwrite(path, np.stack([VOLTAGE, CALCIUM, 0 * VOLTAGE], -1)), "green"),
    "tcyx.npy": (lambda path: np.save(path, BOTH), 1),
    "ctyx.npy": (lambda path: np.save(path, BOTH.swapaxes(0, 1)), 1),
    "tyxc.npy": (lambda path: np.save(path, np.moveaxis(BOTH, 1, -1)), 1),
    "interleaved.npy": (lambda path: np.save(path, BOTH.reshape(-1, 12, 16)), 1),
    "two sequences": (
        lambda path: [write_directory(path, BOTH[:, index], f"{{}}_ch{index + 1}.png") for index in (0, 1)],
        "ch2",
    ),
}


@pytest.mark.parametrize("name", TWO_CHANNELS)
def test_one_of_several_channels_must_be_selected(tmp_path, storage, name):
    write, channel = TWO_CHANNELS[name]
    write(path := tmp_path / name)
    for wrong_channel in None, 7, "absent":
        with pytest.raises(cv.InputError, match=r"Set channel .* one of 0.*, 1"):
            read_movie(path, allow_volumes=True, channel=wrong_channel)
    assert_frames(cv.read_camera_movie(path, channel=0), VOLTAGE)
    assert_frames(movie := cv.read_camera_movie(path, channel=channel), CALCIUM)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(movie.frames))[3], CALCIUM[3])
    assert_frames(list(read_camera_channels(path).values())[1], CALCIUM)


def test_an_interleaved_channel_keeps_its_clock(tmp_path):
    frames = np.stack([VOLTAGE, CALCIUM, CALCIUM // 9], 1).reshape(-1, 12, 16)
    write_imagej(path := tmp_path / "a.tif", frames, finterval=0.002)
    movie = cv.read_camera_movie(path, channel=2)
    assert (movie.interval_ms, *movie.time[:2]) == (6, 4, 10)
    assert cv.read_camera_movie(path, channel=1, interval_ms=1).time[:2].tolist() == [1, 4]
    assert len(cv.read_camera_movie(path, interleaved_count=1)) == 144
    write_imagej(path, np.delete(frames, 70, 0))
    with pytest.raises(cv.InputError, match="change order"):
        cv.read_camera_movie(path, channel=0)


PLANE_TIMES = {"DeltaT": [0.002 * index for index in range(48)]}
SCALES = [
    (lambda path: write_imagej(path, VOLTAGE, (2, 2), finterval=0.002, unit="mm", fps=25), (2, 0.5)),
    (lambda path: write_imagej(path, VOLTAGE, (0.002, 0.002), finterval=2, tunit="ms", unit="\\u00B5m"), (2, 0.5)),
    (lambda path: write_imagej(path, VOLTAGE, (0.002, 0.002), axes="ZYX", finterval=0.002, unit="microns"), (2, 0.5)),
    (lambda path: write_imagej(path, VOLTAGE, (72, 72), unit="inch", fps=25), (None, None)),
    (lambda path: write_imagej(path, VOLTAGE, (2, 2), unit="pixel"), (None, None)),
    (lambda path: write_ome(path, VOLTAGE, TimeIncrement=2, TimeIncrementUnit="ms", PhysicalSizeX=500), (2, 0.5)),
    (lambda path: write_ome(path, VOLTAGE, Plane=PLANE_TIMES, PhysicalSizeX=0.5, PhysicalSizeXUnit="mm"), (2, 0.5)),
    (lambda path: tifffile.imwrite(path, VOLTAGE, resolution=(20, 20), resolutionunit="centimeter"), (None, 0.5)),
    (lambda path: write_with_pillow(path, VOLTAGE, dpi=(72, 72)), (None, None)),
]


@pytest.mark.parametrize(("write", "expected"), SCALES)
def test_scales_come_from_the_file_unless_given(tmp_path, write, expected):
    write(path := tmp_path / "a.tif")
    movie = cv.read_camera_movie(path)
    assert (movie.interval_ms, movie.pixel_mm) == pytest.approx(expected)
    movie = cv.read_camera_movie(path, interval_ms=3, pixel_mm=0.1)
    assert (movie.interval_ms, movie.pixel_mm) == (3, 0.1)


@pytest.mark.parametrize("suffix", [".tif", ".npz"])
def test_export_keeps_the_scales(tmp_path, suffix):
    cv.export(cv.CameraMovie(VOLTAGE, 2, 0.219), path := tmp_path / f"a{suffix}")
    assert (read_movie(path).interval_ms, read_movie(path).pixel_mm) == pytest.approx((2, 0.219))


def test_one_part_of_a_split_recording_is_read_with_a_warning(tmp_path, storage):
    write_pages(path := tmp_path / "a.tif", VOLTAGE, "ImageJ=1.53\nimages=50\nframes=50\nfinterval=0.002\n")
    with pytest.warns(UserWarning, match="48 of the 50"):
        assert_frames(movie := cv.read_camera_movie(path), VOLTAGE)
    assert movie.interval_ms == 2
    write_pages(path, BOTH.reshape(-1, 12, 16)[:-1], "ImageJ=1.53\nimages=400\nchannels=2\nframes=200\n")
    with pytest.warns(UserWarning, match="95 of the 400"):
        assert_frames(cv.read_camera_movie(path, channel=1), CALCIUM[:-1])


def test_a_directory_ignores_other_files_and_names_a_gap(tmp_path):
    write_directory(tmp_path, VOLTAGE)
    write_directory(tmp_path, CALCIUM[:2], "mask_{}.png")
    for name in "._1.png", "Thumbs.db", "1.txt", "background.png", "snapshot_1.png":
        (tmp_path / name).write_text("not a frame")
    assert_frames(cv.read_camera_movie(tmp_path), VOLTAGE)
    (tmp_path / "5.png").write_bytes((tmp_path / "4.png").read_bytes()[:100])
    with pytest.raises(cv.InputError, match=r"5\.png is corrupt"):
        cv.read_camera_movie(tmp_path)
    (tmp_path / "5.png").unlink()
    with pytest.raises(cv.InputError, match=r"gap between 4\.png and 6\.png"):
        cv.read_camera_movie(tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_the_time_axis_is_right_or_named_as_ambiguous(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape, frame_count = random.choice([24, 32, 41, 50], 2, replace=False), random.choice([70, 110, 300])
    frames = make_counts(frame_count, tuple(shape), seed, random.choice([0, 0.1, 2]))
    if is_illuminated := seed % 2:
        frames = (frames * scipy.ndimage.gaussian_filter(random.uniform(0, 2, shape), 1)).astype(np.uint16)
    write, name = (tifffile.imwrite, "a.tif") if frame_count == 300 else (np.save, "a.npy")
    for array in frames, np.moveaxis(frames, 0, -1):
        write(path := tmp_path / name, array)
        try:
            assert_frames(cv.read_camera_movie(path), frames)
        except cv.InputError:
            assert not is_illuminated
            assert frame_count < 300


@pytest.mark.parametrize("shape", [(20, 90), (2, 20, 24), (8, 20, 24)])
@pytest.mark.parametrize("suffix", [".npy", ".tif"])
def test_an_exported_simulation_keeps_its_axes(tmp_path, shape, suffix):
    frames = np.float32(3000.0 - make_counts(31, (1, shape[-1]))).repeat(shape[-2], 1) / 200
    frames = frames if len(shape) == 2 else np.stack([frames] * shape[0], 1)
    cv.export(cv.CameraMovie(frames), path := tmp_path / f"a{suffix}")
    assert_frames(read_movie(path, allow_volumes=True), frames)


def write_rsh(path, stored, header):
    """Write `stored` (t, 12, 16) in two blocks, with margins for the analogue inputs."""
    padded = np.pad(stored, ((0, 0), (0, 0), (20, 8)), constant_values=999).astype("<i2")
    padded[0].tofile(path.with_suffix(".rsm"))
    for index, block in enumerate(np.split(padded, 2)):
        block.tofile(path.with_name(f"a({index}).rsd"))
    lines = ["//x=44/y=12/lskp=20/rskp=8", "sample_time=  2.0msec", *header, "Data-File-List", "a.rsm"]
    path.write_text("\n".join([*lines, "a(0).rsd", "a(1).rsd", ""]), newline="\r\n")


@pytest.mark.parametrize("mode", ["SDIF", "CDS"])
@pytest.mark.parametrize("camera_count", [1, 2])
def test_micam_rsh(tmp_path, storage, mode, camera_count):
    stored = BOTH[:, :camera_count].astype(int)
    stored[1:] -= stored[0] * (mode == "SDIF")
    header = [f"sample_mode={mode}", f"dual_cam={4 * (camera_count - 1)}"]
    write_rsh(path := tmp_path / "a.rsh", stored.reshape(-1, 12, 16), header)
    movies = read_camera_channels(path).values()
    for movie, expected in zip(movies, (VOLTAGE, CALCIUM)[:camera_count], strict=True):
        assert_frames(movie[1:], expected[1:])
        assert np.abs(movie.frames[0] - expected[0].astype(int)).max() < 30
        assert movie.interval_ms == 2
    (tmp_path / "a(1).rsd").unlink()
    with pytest.raises(cv.InputError, match=r"needs a\(1\)\.rsd"):
        cv.read_camera_movie(path)


@pytest.mark.parametrize("header", [None, "Number of frames : 48\nFrame rate (Hz) : 500\n"])
def test_micam_gsd(tmp_path, storage, header):
    stored = np.pad([VOLTAGE[0], *(VOLTAGE.astype(int) - VOLTAGE[0])], ((0, 0), (1, 2), (3, 1))).astype("<i2")
    fields = struct.pack("<12h2f", 20, 15, 3, 1, 16, 12, 48, 16, 12, 48, 0, 0, 1, 0 if header else 2)
    (path := tmp_path / "a.gsd").write_bytes((bytes(256) + fields).ljust(972, b"\0") + stored.tobytes() + bytes(80))
    if header:
        (path := tmp_path / "a.gsh").write_text(header)
    assert_frames(movie := cv.read_camera_movie(path), VOLTAGE)
    assert movie.interval_ms == 2


@pytest.mark.parametrize(
    ("name", "frames", "options", "tolerance"),
    [
        ("deep.avi", VOLTAGE, "-c:v ffv1", 0),
        ("colour.avi", BYTES, "-c:v rawvideo -pix_fmt bgr24", 0),
        ("lossy.mp4", BYTES, "-c:v libx264 -crf 5 -pix_fmt yuv420p", 2),
    ],
)
def test_a_video_has_frames_but_no_interval(tmp_path, name, frames, options, tolerance):
    source = f"-v error -f rawvideo -s 16x12 -r 30 -pix_fmt {'gray' if frames.itemsize == 1 else 'gray16le'} -i -"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *options.split(), path := tmp_path / name]
    subprocess.run(command, input=frames.tobytes(), check=True)
    movie = cv.read_camera_movie(path)
    assert np.abs(movie.frames.astype(int) - frames).mean() <= tolerance
    assert movie.interval_ms is None
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(cv.InputError, match=name):
        cv.read_camera_movie(path)


def test_a_jpeg_tiff(tmp_path, storage):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack([BYTES] * 3, -1), compression="jpeg")
    assert np.abs(cv.read_camera_movie(path).frames[:] - BYTES.astype(int)).mean() < 4


def test_a_gif_keeps_its_repeated_frames(tmp_path):
    frames = np.repeat(BYTES, 1 + (np.arange(48) == 3), 0)
    write_with_pillow(path := tmp_path / "a.gif", frames, duration=40)
    assert_frames(cv.read_camera_movie(path), frames)


def test_a_file_larger_than_memory_opens_and_notices_its_replacement(tmp_path):
    with (path := tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (10**5, 256, 256)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 2 * 10**5 * 256**2)
    tracemalloc.start()
    movie = cv.read_camera_movie(path, interval_ms=2)
    assert movie[500:510].time[0] == 1000
    byte_count, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert byte_count < 2**24
    np.save(path, VOLTAGE)
    with pytest.raises(cv.InputError, match="replaced"):
        movie.frames[0]


def test_measure_uses_the_scales_of_the_selected_channel(tmp_path):
    frames = make_counts(600, (16, 20))
    frames[1::2] //= 2
    np.save(source := tmp_path / "a.npy", np.moveaxis(frames, 0, -1))
    command = ["measure", "frequency", str(source), str(tmp_path / "a.csv"), "--interval-ms", "2"]
    assert "interleaved" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--channel", "0"]).exit_code == 0
    table = pd.read_csv(tmp_path / "a.csv")
    assert (len(table), table.iloc[:, -1].median()) == (320, pytest.approx(5, rel=0.03))


def test_a_mask_is_read_rightly_or_named_as_ambiguous(tmp_path):
    labels, path = np.zeros((20, 30), np.uint8), tmp_path / "mask.png"
    labels[4:16, 5:15], labels[4:16, 15:25] = 1, 3
    palette_image = Image.fromarray(labels)
    palette_image.putpalette([0, 0, 0, 128, 0, 0, 0, 0, 128, 255, 255, 0])
    for image in Image.fromarray(labels), Image.fromarray(labels.astype(np.uint16)), palette_image:
        image.save(path)
        assert np.array_equal(read_mask(path, strict=True), labels > 0)
    for values, foreground in (255 * (labels == 0), "dark"), (85 * labels, "nonzero"):
        Image.fromarray(values.astype(np.uint8)).save(path)
        with pytest.raises(cv.InputError, match=r"ambiguous.*--mask-foreground"):
            read_mask(path, strict=True)
        with pytest.warns(UserWarning, match="bright pixels are selected"):
            assert np.array_equal(read_mask(path), values > 127)
        assert np.array_equal(read_mask(path, foreground, strict=True), labels > 0)


@pytest.mark.skipif("CARDIOVIZ_SHARED" not in os.environ, reason="needs the real recordings")
def test_real_files(tmp_path):
    directory = Path(os.environ["CARDIOVIZ_SHARED"]) / "data/optical"
    movie = cv.read_camera_movie(path := directory / "calcium_alternans_85ms.tif")
    assert_frames(movie, tifffile.imread(path))
    assert (movie.interval_ms, movie.pixel_mm) == pytest.approx((1, 0.219), abs=1e-3)
    header, background = ((directory / f"micam/rhrd0214-013.{end}").copy_into(tmp_path) for end in ("rsh", "rsm"))
    for index in range(8):
        np.full((2, 100, 128), index, "<i2").tofile(tmp_path / f"rhrd0214-013({index}).rsd")
    with pytest.warns(UserWarning, match="counts 2048"):
        movie = cv.read_camera_movie(header)
    assert np.array_equal(movie.frames[-1], np.fromfile(background, "<i2").reshape(100, 128)[:, 20:120] + 7)
    assert movie.interval_ms == 2
