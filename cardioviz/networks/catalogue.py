"""Weight files and their metadata. Reading them needs no torch and executes no code from the file."""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.storage.files import translate_read_errors

SHIPPED = Path(__file__).parent / "weights"
CHANNELS = {"sheet": (10, 22), "bulk": (40, 16), "heart": (3, 1), "recording": (48, 2)}  # of target and context
FRAMES, RECORDING_FRAMES = 5, 16  # per output of the sheet and the recording network

WeightsPath = Annotated[
    Path | str | None, Parameter("Weights", "A file from cardioviz-train, in place of the shipped network.")
]


@dataclass(frozen=True)
class SheetRange:
    """The cell parameters and fibrosis that a sheet network was trained on. mu2 is always 0.3."""

    k: tuple[float, float] = (6.75, 9.25)
    eps0: tuple[float, float] = (8e-5, 0.018)
    a: float = 0.1
    mu1: float = 0.16
    presets: tuple[str, ...] = ("transient",)  # trained on in addition to the ranges
    fibrosis: float = 0.0  # maximum area fraction


@dataclass(frozen=True, eq=False)
class Weights:
    path: Path
    architecture: dict[str, Any]  # the arguments of `UNet`
    range: SheetRange
    corrector_width: int = 0  # 0 if the file has no corrector

    @functools.cached_property
    def checksum(self) -> str:
        return compute_checksum(self.path)


def compute_checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def find_weights(kind: str, path: Path | str | None = None) -> Weights:
    """Return the weights at `path`, or the shipped ones. The result is cached until the file changes."""
    path = SHIPPED / f"{kind}.safetensors" if path is None else Path(path)
    with translate_read_errors(path):
        status = path.stat()
    return _read_weights(kind, path.absolute(), status.st_mtime_ns, status.st_size)


def is_recording_network(path: Path | str) -> bool:
    architecture = read_metadata(Path(path)).get("network", {})
    return (architecture.get("target"), architecture.get("context")) == CHANNELS["recording"]


def read_metadata(path: Path) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    if path.is_dir():
        raise InputError(f"{path} is a directory. Name the .safetensors file in it.")
    try:
        with translate_read_errors(path), safe_open(path, "np") as file:
            return {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
    except SafetensorError as error:
        raise InputError(f"{path} is no safetensors file, or is cut off. Give one from cardioviz-train.") from error


@functools.lru_cache(maxsize=16)
def _read_weights(kind: str, path: Path, *version: int) -> Weights:
    metadata = read_metadata(path)
    architecture = metadata.get("network", {})
    if (architecture.get("target"), architecture.get("context")) != CHANNELS[kind]:
        raise InputError(f"{path} holds no {kind} network. Give a file from `cardioviz-train {kind}`.")
    ranges: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in metadata.get("range", {}).items()
    }
    return Weights(path, architecture, SheetRange(**ranges), metadata.get("corrector", {}).get("width", 0))
