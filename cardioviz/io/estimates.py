"""Export of inpainting and reconstruction results."""

import json
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from cardioviz.core.parameters import Parameter, validate_arguments
from cardioviz.inference.inpainting.results import Estimate, Volume
from cardioviz.storage.arrays import write_array
from cardioviz.storage.atomic import require_writable, write_atomically
from cardioviz.storage.files import SAVED_SUFFIXES
from cardioviz.storage.saving import save

ESTIMATE_SUFFIXES = (*SAVED_SUFFIXES, ".npz", ".npy", ".tif", ".tiff")
Part = Annotated[
    Literal["mean", "spread", "lower", "upper"], Parameter("Part", "What a .npy file or a TIFF holds; .npz holds all.")
]


@validate_arguments
def write_estimate(result: Estimate, path: str | Path, part: Part = "mean", overwrite: bool = False) -> None:
    """Write `result`: all arrays, with the verdict and scale as JSON, to .npz, or one `part` to .npy or TIFF."""
    path = Path(path)
    require_writable(path, ESTIMATE_SUFFIXES, overwrite)
    if path.suffix.lower() in SAVED_SUFFIXES:
        save(result, path, overwrite)
        return
    json_entries: dict[str, Any] = {key: json.dumps(asdict(getattr(result, key))) for key in ("trust", "scale")}
    with write_atomically(path, overwrite) as temporary_path:
        if temporary_path.suffix == ".npz":
            arrays = {name: value for name, value in vars(result).items() if not (is_dataclass(value) or value is None)}
            np.savez(temporary_path, **arrays | json_entries)
        else:
            metadata = {"axes": "ZYX" if isinstance(result, Volume) else "TYX", "Info": json_entries["trust"]}
            write_array(temporary_path, getattr(result, part), metadata)
