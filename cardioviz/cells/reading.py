"""CellML and Myokit files as Myokit models. Importing this module imports Myokit."""

import warnings
from pathlib import Path

import myokit
import myokit.formats

from cardioviz.core.errors import InputError

CELL_SUFFIXES = (".cellml", ".xml", ".mmt")
MAX_FILE_BYTES = 20_000_000  # published models stay below 2 MB


def read_source(path: Path) -> str:
    """Return the model in a file as the model section of an .mmt file. A protocol or a script is left out."""
    if path.suffix.lower() not in CELL_SUFFIXES:
        raise InputError(f"Cannot read {path.name} as a cell model. Give one of {', '.join(CELL_SUFFIXES)}.")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path.name} is over {MAX_FILE_BYTES // 10**6} MB, the limit for a cell model.")
        if path.suffix.lower() == ".mmt":
            if not (source := myokit.split(path.read_text("utf-8-sig"))[0]).strip():
                raise InputError(f"{path.name} is no cell model: it has no [[model]] section.")
            return source
        with warnings.catch_warnings(action="ignore"):  # Myokit warns of every unit that it cannot simplify
            return myokit.formats.importer("cellml").model(str(path)).code()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (myokit.MyokitError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path.name} is no cell model that Myokit can read. {error}") from error


def parse_source(source: str, name: str) -> myokit.Model:
    try:
        with warnings.catch_warnings(action="ignore"):  # of syntax that Myokit deprecates
            return myokit.parse_model(source)
    except (myokit.MyokitError, RecursionError) as error:
        raise InputError(f"{name} is no cell model that Myokit can read. {error}") from error
