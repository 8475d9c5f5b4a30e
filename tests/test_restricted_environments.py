"""The command and the library on machines that limit them."""

import os
import subprocess
import sys

import pytest
from typer.main import get_command

from cardioviz.cli import app
from cardioviz_training.cli import app as training_app

KERNEL_SCRIPT = """
import resource
from cardioviz.core.compilation import compile_kernel

resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, {size_limit}))

@compile_kernel
def add_offset(value):
    return value + {offset}

print(add_offset(1))
"""


def run_kernel_script(directory, offset, size_limit=-1, **environment):
    (script := directory / "script.py").write_text(KERNEL_SCRIPT.format(offset=offset, size_limit=size_limit))
    return int(subprocess.check_output([sys.executable, script], env=os.environ | environment))


def test_a_kernel_runs_without_a_writable_cache_directory(tmp_path):
    (blocker := tmp_path / "__pycache__").touch()  # a file blocks root too, unlike a mode
    assert run_kernel_script(tmp_path, 1, HOME=str(blocker), XDG_CACHE_HOME=str(blocker), NUMBA_CACHE_DIR="") == 2


def test_a_kernel_runs_on_a_full_disk_and_leaves_no_stale_cache(tmp_path):
    assert run_kernel_script(tmp_path, 1, 10**9) == 2
    assert list(tmp_path.rglob("*.nbc"))
    assert run_kernel_script(tmp_path, 2, 3000) == 3  # the index fits, and the compiled code does not
    assert run_kernel_script(tmp_path, 2, 3000) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize(("module", "program"), [("cardioviz.cli", app), ("cardioviz_training.cli", training_app)])
def test_every_help_page_prints_in_a_legacy_encoding(module, program, encoding):
    pages = [[], *([name] for name in get_command(program).commands)]
    script = f"""
import sys
from {module} import main
for page in {pages}:
    sys.argv[1:] = [*page, "--help"]
    try:
        main()
    except SystemExit as exit:
        assert not exit.code
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONIOENCODING": encoding})
    assert output.count(b"Usage:") == len(pages)


@pytest.mark.slow
def test_no_task_imports_triton():
    script = """
import sys, cardioviz as cv
heart = cv.generate_heart()
heart._repr_mimebundle_()
cv.ppg.screen(cv.ppg.simulate(minutes=1))
tissue, model = cv.Tissue.sheet(32), cv.AlievPanfilov()
movie = cv.forecast(tissue, model, cv.generate(tissue, model), 12)
cv.inpaint(movie, cv.centred_square(tissue.shape), draws=1)
cv.reconstruct(movie.u, interval=8, draws=1)
print({"triton", "torch._dynamo"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
