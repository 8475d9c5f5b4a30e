"""Sets cardioviz up in .venv and runs it.

python run.py              the app, or with no screen a video of it
python run.py test [...]   the tests but the slow ones; with further arguments, pytest
python run.py ...          any other arguments go to the `cardioviz` command
"""

from __future__ import annotations  # this file runs under Python 3.8 or later

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
UV_VENV = ROOT / ".uv"  # holds uv alone, so that it outlives a replaced .venv
SCRIPTS, EXE = ("Scripts", ".exe") if os.name == "nt" else ("bin", "")
PYTHON, UV = VENV / SCRIPTS / f"python{EXE}", UV_VENV / SCRIPTS / f"uv{EXE}"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
LOCK_FILE = "requirements.lock"
IS_LINUX = sys.platform.startswith("linux")

# What Qt and OpenGL need on Linux: a library or program, and its packages for each of the installers below.
INSTALLERS = {"apt-get": "install -y --no-install-recommends", "dnf": "install -y", "pacman": "-S --noconfirm"}
OPENGL_PACKAGES = {
    "libEGL.so.1": ("libegl1", "mesa-libEGL", "mesa"),
    "libGL.so.1": ("libgl1 libgl1-mesa-dri", "mesa-libGL mesa-dri-drivers", "mesa"),
}
DESKTOP_PACKAGES = OPENGL_PACKAGES | {
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
}
TEST_PACKAGES = {"Xvfb": ("xvfb", "xorg-x11-server-Xvfb", "xorg-server-xvfb")}
VENV_PACKAGES = {"ensurepip": (f"python3.{sys.version_info.minor}-venv", "python3-pip", "python-pip")}


def is_installed(name: str) -> bool:
    if ".so" not in name:
        return shutil.which(name) is not None
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def install_system_packages(missing: dict[str, tuple[str, str, str]]) -> None:
    """Install the `missing` packages if running as root. Otherwise exit with the command that installs them."""
    if not missing:
        return
    for index, (installer, install_arguments) in enumerate(INSTALLERS.items()):
        if shutil.which(installer):
            command = f"{installer} {install_arguments} {' '.join(packages[index] for packages in missing.values())}"
            if os.geteuid():
                sys.exit(f"Some system packages are missing. Install them, then run this again:\n\n  sudo {command}")
            if installer == "apt-get":
                subprocess.run(["apt-get", "update"], check=False)  # one broken source must not stop the rest
            subprocess.run(command.split(), check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
            return
    sys.exit(f"Install the system packages that provide {', '.join(missing)}, then run this again.")


def get_python_version(python: Path) -> str | None:
    """Return the interpreter's "major.minor", or None if it is missing or does not start."""
    try:
        return subprocess.check_output(
            [str(python), "-c", "import sys; print('%d.%d' % sys.version_info[:2])"], text=True
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def install_uv() -> str:
    """Install uv with pip, and return pip's configuration, which uv does not read."""
    python = UV_VENV / SCRIPTS / f"python{EXE}"
    if not UV.exists() or get_python_version(python) is None:
        if IS_LINUX and subprocess.run([sys.executable, "-c", "import ensurepip"], capture_output=True).returncode:
            install_system_packages(VENV_PACKAGES)
        subprocess.run([sys.executable, "-m", "venv", "--clear", str(UV_VENV)], check=True)
    pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-qq", "--only-binary=:all:", "uv>=0.14"], check=True)
    return subprocess.check_output([*pip, "config", "list"], text=True)


def prepare_environment(extras: list[str]) -> None:
    """Make .venv hold Python `PYTHON_VERSION` and the project with `extras`, unless it does already."""
    sources = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", LOCK_FILE))
    expected = {hashlib.sha256(sources + bytes(ROOT)).hexdigest(), *extras}
    stamp = VENV / "installed.txt"
    has_python = get_python_version(PYTHON) == PYTHON_VERSION
    if has_python and stamp.exists() and expected <= set(stamp.read_text().split()):
        return
    print(f"Setting up .venv with Python {PYTHON_VERSION}. The first time takes a few minutes.", flush=True)
    pip_configuration = install_uv()
    for index_url in re.findall(r"\.index-url='(.*)'", pip_configuration)[:1]:
        os.environ.setdefault("UV_DEFAULT_INDEX", index_url)
    if not has_python:  # uv finds an installed interpreter, or downloads one
        subprocess.run(
            [str(UV), "venv", "--clear", "--seed", "--python", PYTHON_VERSION, str(VENV)], check=True, cwd=ROOT
        )
    install = [str(UV), "pip", "install", "--python", str(PYTHON), "--only-binary=:all:", "--compile-bytecode"]
    install += ["--constraints", LOCK_FILE, "--editable", f".[{','.join(extras)}]"]
    # PyPI's torch for Linux brings gigabytes of CUDA, so it is the second choice unless the user has set an index.
    has_custom_index = "UV_DEFAULT_INDEX" in os.environ or re.search("index|find-links", pip_configuration)
    prefers_cpu_build = IS_LINUX and "cuda" not in extras and not has_custom_index
    if not prefers_cpu_build or subprocess.run([*install, "--torch-backend=cpu"], cwd=ROOT).returncode:
        subprocess.run(install, check=True, cwd=ROOT)
    stamp.write_text("\n".join(expected))


def main(arguments: list[str]) -> int:
    testing = arguments[:1] == ["test"]
    opens_app = not arguments and bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    renders_heart = arguments[:1] == ["heart"] and any(text.endswith((".png", ".mp4", ".gif")) for text in arguments)
    if IS_LINUX and (testing or opens_app or renders_heart):
        required = DESKTOP_PACKAGES | TEST_PACKAGES if testing else DESKTOP_PACKAGES if opens_app else OPENGL_PACKAGES
        install_system_packages({name: packages for name, packages in required.items() if not is_installed(name)})
    prepare_environment(["app"] + ["test"] * testing + ["cuda"] * (IS_LINUX and is_installed("nvidia-smi")))
    if testing:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # or the two workers' threads would wait for each other
        options = arguments[1:] or ["--numprocesses=2", "--dist=worksteal", "-m", "not slow"]
        return subprocess.call([str(PYTHON), "-m", "pytest", *options], cwd=ROOT)
    return subprocess.call([str(PYTHON), "-m", "cardioviz", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"Setting up failed at: {' '.join(error.cmd)}")
    except KeyboardInterrupt:
        sys.exit(130)
