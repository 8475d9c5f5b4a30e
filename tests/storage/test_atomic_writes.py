"""A full disk, a kill and a second writer, on every output format."""

import contextlib
import functools
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cardioviz as cv
from cardioviz.cli import main
from cardioviz.export.movies import SUFFIXES
from cardioviz.storage import atomic

ALL_SUFFIXES = [*SUFFIXES, ".csv"]
parametrize_suffix = pytest.mark.parametrize("suffix", ALL_SUFFIXES)


def write_result(path, seed=0, overwrite=False):
    random = np.random.default_rng(seed)
    if path.suffix == ".csv":
        cv.analysis.write_table(pd.DataFrame({"value": random.random(500)}), path, overwrite)
        return
    tissue = cv.Tissue.bulk((4, 12, 12))
    u, r = random.random((2, 3, *tissue.shape), np.float32)
    cv.export(cv.Movie(np.arange(3.0), u, r, tissue, cv.AlievPanfilov()), path, overwrite=overwrite)


def read_tree(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@contextlib.contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def run_before_publishing(monkeypatch, action):
    """Run `action` once, after the next temporary file is complete and before it is renamed."""
    flush_to_disk = atomic.flush_to_disk

    def flush_and_act(path):
        monkeypatch.setattr(atomic, "flush_to_disk", flush_to_disk)
        action()

    monkeypatch.setattr(atomic, "flush_to_disk", flush_and_act)


@parametrize_suffix
def test_a_full_disk_raises_and_leaves_the_existing_file(tmp_path, suffix):
    path = tmp_path / f"result{suffix}"
    write_result(path)
    expected = read_tree(tmp_path)
    size = max(map(len, expected.values()))
    for byte_count in (0, 100, size // 2, size - 100, size - 1):  # the last bytes are written when the file closes
        with pytest.raises(cv.ResourceError, match="Cannot write"), limit_file_size(byte_count):
            write_result(path, overwrite=True)
        assert read_tree(tmp_path) == expected


def test_a_kill_leaves_the_existing_file_in_every_format(tmp_path):
    for suffix in ALL_SUFFIXES:
        write_result(tmp_path / f"result{suffix}")
    expected = read_tree(tmp_path)
    exit_codes = subprocess.check_output([sys.executable, "-P", __file__, tmp_path], text=True).split()
    assert exit_codes == [str(-signal.SIGKILL)] * 2 * len(ALL_SUFFIXES)
    assert {name: data for name, data in read_tree(tmp_path).items() if name.parts[0][0] != "."} == expected


@parametrize_suffix
def test_two_writers_of_one_new_name_both_keep_their_result(tmp_path, monkeypatch, suffix):
    path, first = tmp_path / f"result{suffix}", {}

    def write_first():
        write_result(path, seed=1)
        first.update({name: data for name, data in read_tree(tmp_path).items() if name.parts[0][0] != "."})

    run_before_publishing(monkeypatch, write_first)
    with pytest.raises(cv.InputError, match=f"The result is in .*result-2{suffix}"):
        write_result(path, seed=2)
    assert first.items() < read_tree(tmp_path).items()
    assert (tmp_path / f"result-2{suffix}").exists()


def test_a_command_keeps_its_result_if_the_name_is_taken_during_the_run(tmp_path, monkeypatch):
    path, simulate = tmp_path / "run.npy", cv.simulate
    monkeypatch.setattr(sys, "argv", ["cardioviz", "simulate", str(path), "--size", "16", "--duration", "2"])

    @functools.wraps(simulate)
    def simulate_with_conflict(*arguments, **options):
        path.write_text("another run")
        return simulate(*arguments, **options)

    monkeypatch.setattr(cv, "simulate", simulate_with_conflict)
    with pytest.raises(SystemExit, match=r"run-2\.npy"):
        main()
    assert path.read_text() == "another run"
    assert np.load(tmp_path / "run-2.npy").shape == (3, 16, 16)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_foreign_directory_created_during_a_streamed_run_is_kept(tmp_path, overwrite):
    path, tissue = tmp_path / "run.zarr", cv.Tissue.sheet(16)

    def create_directory(progress):
        path.mkdir(exist_ok=True)
        (path / "notes.txt").write_text("important")

    with pytest.raises(cv.InputError, match=r"run-2\.zarr"):
        cv.simulate_to(
            path, tissue, cv.AlievPanfilov(), cv.spiral(tissue), 4, overwrite=overwrite, progress=create_directory
        )
    assert read_tree(path) == {Path("notes.txt"): b"important"}
    assert len(cv.load(tmp_path / "run-2.zarr")) == 5


@parametrize_suffix
def test_overwriting_follows_a_symlink_and_keeps_the_mode(tmp_path, suffix):
    target, link = tmp_path / f"target{suffix}", tmp_path / f"link{suffix}"
    write_result(target)
    target.chmod(mode := 0o700 if target.is_dir() else 0o600)
    link.symlink_to(target.name)
    before = read_tree(tmp_path)
    write_result(link, seed=1, overwrite=True)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == mode
    changed = {name.parts[0] for name, data in read_tree(tmp_path).items() if before.get(name) != data}
    assert target.name in changed
    assert all((tmp_path / name).stat().st_mode & 0o077 == 0 for name in changed)


def test_a_special_file_is_never_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.csv")
    with pytest.raises(cv.InputError, match="device"):
        write_result(path, overwrite=True)
    assert path.is_fifo()


if __name__ == "__main__":
    import pyvista  # noqa: F401  # once, and not in each child
    import zarr  # noqa: F401

    for name in [f"{stem}{suffix}" for stem in ("result", "new") for suffix in ALL_SUFFIXES]:
        if not (child := os.fork()):
            os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
            write_result(Path(sys.argv[1], name), seed=1, overwrite=True)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
