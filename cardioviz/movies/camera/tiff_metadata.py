"""The frame interval, pixel size, names and verdict in a TIFF file."""

import json
import math
import warnings
from typing import Any
from xml.etree import ElementTree

import numpy as np

from cardioviz.core.trust import Trust

MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "usec": 1e-3, "ms": 1, "msec": 1, "s": 1e3, "sec": 1e3, "min": 6e4}
MS_PER_UNIT |= {"microsecond": 1e-3, "millisecond": 1, "second": 1e3, "minute": 6e4}
MM_PER_UNIT = {"nm": 1e-6, "um": 1e-3, "micron": 1e-3, "mm": 1, "cm": 10, "m": 1e3, "in": 25.4, "inch": 25.4}
MM_PER_UNIT |= {"micrometer": 1e-3, "millimeter": 1, "centimeter": 10, "meter": 1e3}
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}  # by the value of the ResolutionUnit tag
DEFAULT_DPI = (1, 2.54, 72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 600, 1200)  # of screens and printers


def read_tiff_metadata(file: Any) -> list[dict[str, Any]]:
    """Return attributes of `Stack` for each series of a `TiffFile`, or one set for all of them."""
    if file.is_ome:
        try:
            images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image")
        except ElementTree.ParseError:
            images = []
        if images:
            return [_read_ome_image(image, file.filename) for image in images]
    headers = [file.imagej_metadata] if file.is_imagej else file.shaped_metadata or [{}]
    return [_read_header(header, file) for header in headers]


def _read_header(header: dict[str, Any], file: Any) -> dict[str, Any]:
    page, info, labels = file.pages.first, str(header.get("Info")), header.get("Labels")
    unit = header.get("unit") or RESOLUTION_UNITS.get(page.resolutionunit)
    sizes = [_convert(1 / value, unit, MM_PER_UNIT) if value else None for value in page.resolution]
    is_metric = header.get("unit") not in (None, "inch", "in")
    if not is_metric and sizes[0] and np.isclose(25.4 / sizes[0], DEFAULT_DPI, rtol=2e-3).any():
        sizes = [None, None]
    return {
        "name": str(header.get("name") or header.get("Name") or ""),
        # ImageJ's fps is the playback rate.
        "interval_ms": _convert(header.get("finterval"), header.get("tunit", "s"), MS_PER_UNIT),
        "pixel_mm": _get_pixel_size(sizes, file.filename),
        "channel_names": tuple(str(label).split("\n")[0] for label in labels[:8]) if isinstance(labels, list) else (),
        "trust": Trust(**json.loads(info)) if info.startswith('{"accepted": ') else None,  # as `export` writes it
    }


def _read_ome_image(image: Any, filename: str) -> dict[str, Any]:
    pixels = image.find("{*}Pixels")
    sizes = [
        _convert(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"), MM_PER_UNIT)
        for axis in "XY"
    ]
    times = [
        float(plane.get("DeltaT")) * (_convert(1, plane.get("DeltaTUnit", "s"), MS_PER_UNIT) or math.nan)
        for plane in pixels.findall("{*}Plane[@DeltaT][@TheC='0'][@TheZ='0']")
    ]
    interval_ms = _convert(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), MS_PER_UNIT)
    if not interval_ms and len(times) > 1:
        steps = np.diff(sorted(times))
        if steps.max() < 1.5 * np.median(steps):
            interval_ms = _convert(steps.mean(), "ms", MS_PER_UNIT)
        elif steps.max() > 0:
            message = f"The time stamps of {filename} are {steps.min():g} to {steps.max():g} ms apart"
            warnings.warn(f"{message}, so it has no frame interval. Frames may be missing.", stacklevel=2)
    return {
        "name": image.get("Name", image.get("ID", "")),
        "interval_ms": interval_ms,
        "pixel_mm": _get_pixel_size(sizes, filename),
        "channel_names": tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel")),
    }


def _convert(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    """Return a positive `value` in the unit of `factors`, or None if it is absent or its `unit` is unknown."""
    name = str(unit).strip().casefold().replace("\\u00b5", "u").replace("μ", "u").replace("metre", "meter")
    converted = float(value or 0) * factors.get(name, factors.get(name.removesuffix("s"), 0) if len(name) > 3 else 0)
    return float(f"{converted:.9g}") if 0 < converted < math.inf else None


def _get_pixel_size(sizes: list[float | None], filename: str) -> float | None:
    width, height = sizes
    if width and height and not math.isclose(width, height, rel_tol=0.01):
        message = f"The pixels of {filename} are {width:g} × {height:g} mm"
        warnings.warn(f"{message}, and measurements need square ones. Its pixel size is ignored.", stacklevel=2)
        return None
    return None if width == 1e-3 else width  # uncalibrated microscope software writes 1 µm
