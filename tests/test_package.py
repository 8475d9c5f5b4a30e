import ast
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_import_loads_no_heavy_dependency():
    script = (
        "import sys, cardioviz.cli; print(*{'torch', 'numba', 'napari', 'matplotlib', 'pyvista'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_wheel_works_outside_the_checkout(tmp_path):
    target = tmp_path / "installed"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, ROOT], check=True)
    script = """
import cardioviz as cv, cardioviz_training, napari_cardioviz, pathlib
print(cv.generate(cv.Tissue.sheet(96), cv.AlievPanfilov()).trust.accepted)
print(pathlib.Path(napari_cardioviz.__file__).with_name("napari.yaml").exists())
for package in (cv, cardioviz_training, napari_cardioviz):
    print(package.__file__)
"""
    environment = os.environ | {"PYTHONPATH": str(target)}
    lines = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    ).splitlines()
    assert lines[:2] == ["True", "True"]
    assert all(Path(line).is_relative_to(target) for line in lines[2:])
    for package in (ROOT / "cardioviz", ROOT / "plugins/napari_cardioviz", ROOT / "training/cardioviz_training"):
        files = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        assert [file for file in files if not (target / file.relative_to(package.parent)).exists()] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), names)
    assert "cv" in names


@pytest.mark.skipif(os.name == "nt", reason="system packages are installed on Linux only")
def test_launcher_prints_install_command_for_missing_library(monkeypatch):
    launcher = runpy.run_path(ROOT / "run.py")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr("shutil.which", lambda name: name == "dnf")
    assert not launcher["is_installed"]("libno-such-thing.so.1")
    with pytest.raises(SystemExit, match=r"sudo dnf install -y xcb-util-cursor$"):
        launcher["install_system_packages"]({"libxcb-cursor.so.0": launcher["DESKTOP_PACKAGES"]["libxcb-cursor.so.0"]})


def test_the_launcher_replaces_a_venv_of_another_python_and_builds_no_dependency(monkeypatch, tmp_path):
    prepare_environment, commands = runpy.run_path(ROOT / "run.py")["prepare_environment"], []
    settings = {"VENV": tmp_path, "install_uv": lambda: "global.find-links='wheels'"}
    monkeypatch.setattr(subprocess, "run", lambda command, **options: commands.append(command))
    for version, expected in (("3.13", ["venv", "pip"]), ("3.14", []), ("3.15", ["venv", "pip"])):
        commands.clear()
        prepare_environment.__globals__.update(settings, get_python_version=lambda python, version=version: version)
        prepare_environment(["app"])
        assert [command[1] for command in commands] == expected
    assert {"--clear", "3.14"} < set(commands[0])
    assert {"--only-binary=:all:", "requirements.lock"} < set(commands[1])


def test_reference_is_up_to_date():
    expected = runpy.run_path(ROOT / "docs/make_reference.py")["render_reference"]()
    assert expected == (ROOT / "docs/reference.md").read_text("utf-8"), "Run python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_input_raises_under_4_gb_limit():
    lines = subprocess.check_output([sys.executable, ROOT / "tests/benchmarks/limits.py"], text=True).splitlines()
    assert len(lines) > 20


def test_aliev_panfilov_names_stay_in_its_module_its_networks_and_its_controls():
    allowed = (
        *("cardioviz/cells/aliev_panfilov.py", "cardioviz/networks/", "cardioviz/inference/"),
        *("cardioviz/sessions/frame.py", "cardioviz/sessions/lab.py", "cardioviz/sessions/notebook.py"),  # the lab
        *("plugins/napari_cardioviz/lab/pad.py", "plugins/napari_cardioviz/lab/widget.py"),
        *("cardioviz/analysis/ensembles.py", "cardioviz/cli/analysis.py"),  # the sweep over k and eps0
    )
    names = {"u", "r", "eps0", "mu1", "mu2"}
    offenders = [
        path
        for path in (*ROOT.glob("cardioviz/**/*.py"), *ROOT.glob("plugins/**/*.py"))
        if not path.relative_to(ROOT).as_posix().startswith(allowed)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if getattr(node, "attr", None) in names or getattr(node, "arg", None) in names
    ]
    assert offenders == []
