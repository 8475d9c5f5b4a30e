"""The colours that the app, images and videos share."""

from typing import Annotated, Literal, NamedTuple

import numpy as np

from cardioviz.cells.aliev_panfilov import AlievPanfilov
from cardioviz.core.parameters import Parameter
from cardioviz.movies.movie import Movie

FIELD_NAMES = AlievPanfilov().state_names
FIELD_HELP = ", ".join(f"{variable.name} is the {variable.description}" for variable in AlievPanfilov.variables)
Field = Annotated[Literal[*FIELD_NAMES], Parameter("Show", f"{FIELD_HELP}.")]  # type: ignore[valid-type]

FIELD_PEAKS = {variable.name: variable.peak for variable in AlievPanfilov.variables}
REST_OFFSET = 0.1  # of the range; the scale starts below 0, so that resting tissue is visible on black
VOLTAGE_COLOURMAP, STATE_COLOURMAP = "magma", "viridis"
VOLTAGE_RANGE_MV = (-100.0, 40.0)  # of any loaded cell
FIELD_COLOURMAPS = dict(zip(FIELD_NAMES, (VOLTAGE_COLOURMAP, STATE_COLOURMAP), strict=True))
DIFFERENCE_COLOURS = ("#4db8ff", "#202329", "#ff8a3d")  # the model is lower, equal, higher
SCAR, STIMULUS, BORDER, BACKGROUND, TEXT = "#8d99a6", "#5cffb0", "#3fc6ff66", "#14161a", "#f0f1f2"
SURFACE_COLOURS = {"base": "#f2d24b", "epicardium": "#aab4bf", "left": "#e5534b", "right": "#4d9be6"}
STATUS_COLOURS = {
    "matching": "#3fae6a",
    "parted": "#d99a1e",
    "carried": "#4d9be6",
    "wrong": "#e5534b",
    "stopped": "#e5534b",
}
STATUS_LABELS = {
    "matching": "Trust it",
    "parted": "Plausible only",
    "carried": "Settling",
    "wrong": "Do not trust it",
    "stopped": "Model stopped",
}

LANE_COLOURS = {
    "AF": "#f0616d",
    "tachycardia": "#ff8a3d",
    "premature": "#b085f5",
    "sinus": "#3fb58b",
    "uncertain": "#d9a21b",
    "motion": "#4aa3f0",
    "bad signal": "#8c96a3",
}
VERDICT_COLOURS = {"AF": LANE_COLOURS["AF"], "not AF": LANE_COLOURS["sinus"], "uncertain": LANE_COLOURS["uncertain"]}
BEAT_COLOURS = {"af": LANE_COLOURS["AF"], "normal": LANE_COLOURS["sinus"], "unclassified": LANE_COLOURS["bad signal"]}
BEAT_COLOURS |= {name: LANE_COLOURS[name] for name in ("tachycardia", "premature")}
WAVEFORM_COLOURS = {"raw": "#8c96a3", "clean": "#d9a21b", "denoised": "#4aa3f0"}
SENSE_COLOURS = {1: "#5cffb0", -1: "#3fc6ff"}
FILAMENT, ISOCHRONE = "#5cffb0", "#101010"
RESTING = "#3a3f4a"  # also where a map has no value
PHASE_COLOURMAP, MAP_COLOURMAP, SIGNED_MAP_COLOURMAP = "hsv", "turbo", "coolwarm"
FIDUCIAL_COLOURS = {"activation": "#3fae6a", "peak": "#e5534b", "repolarisation": "#4d9be6"}
REGION_COLOURS = ("#ff5fd2", "#3fc6ff", "#f2d24b", "#b085f5", "#3fae6a", "#ff8a3d")
CELL_COLOURS = {"control": "#8c96a3", "treated": "#ff8a3d"}
OUTCOME_COLOURS = {
    "no capture": "#8c96a3",
    "unidirectional block": "#d9a21b",
    "re-entry": "#e5534b",
    "normal propagation": "#3fae6a",
}
LEAD_COLOURS = ("#ff8a3d", "#3fae6a", "#4d9be6")


class ColourScale(NamedTuple):
    colourmap: str
    low: float
    high: float


def get_colour_scale(movie: Movie, field: str | None = None) -> ColourScale:
    """Return the colour scale of `field`: its range in the cell model, or else in a sample of frames."""
    frames = movie.get_field(field)
    colourmap = VOLTAGE_COLOURMAP if frames is movie.voltage else STATE_COLOURMAP
    for variable in movie.model.variables if movie.model else ():
        if movie.fields.get(variable.name) is frames:
            return ColourScale(colourmap, *sorted((variable.rest, variable.peak)))
    sample = frames[:: 1 + len(frames) // 32]
    finite = sample[np.isfinite(sample)].astype(float)
    low, high = np.quantile(finite, [0.001, 0.999]) if finite.size else (0, 1)
    return ColourScale(colourmap, float(low), float(high if high > low else low + 1))
