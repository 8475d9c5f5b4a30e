"""An electrophysiology study of one heart in mm: its tissue, lesions and electrodes, a protocol, and its result."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from cardioviz import analysis
from cardioviz.analysis.episodes import Episode, FollowUp, record_episode
from cardioviz.analysis.induction import Extrastimuli
from cardioviz.cells.ionic import IonicModel, load_cell_model
from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, Seed, validate_values
from cardioviz.core.progress import Reporter, ignore_progress, scale_progress
from cardioviz.geometry.landmarks import get_landmarks
from cardioviz.geometry.tissue import LayerFactor, LineWidth, OptionalVelocity, Tissue, Velocity
from cardioviz.inference.generate import generate
from cardioviz.simulation.heart.activation import BeatCount, CycleLength, make_pacing_stimuli, make_sinus_stimuli
from cardioviz.simulation.heart.repolarisation import Apd, assign_apd, get_default_apd

if TYPE_CHECKING:
    import pandas as pd

Rhythm = Annotated[
    Literal["sinus", "left-block", "right-block", "pacing", "induction", "fibrillation"],
    Parameter("Rhythm", "A block is of a bundle branch. induction gives extrastimuli; fibrillation is generated."),
]
BLOCKS = {"sinus": "none", "left-block": "left", "right-block": "right"}
MAPS: dict[str, Callable[..., analysis.Map]] = {
    "activation": analysis.activation_time,
    "apd": analysis.apd,
    "velocity": analysis.velocity,
    "frequency": analysis.dominant_frequency,
    "rotor-density": analysis.compute_rotor_density,
}
FIBRILLATION_APD = 0.8  # of the stated one, as it shortens within the first seconds at such a rate
FIBROSIS_SHARE, STEEP_UPSTROKE_MS, FINE_SPACING_MM = 0.35, 1.5, 0.5


@dataclass(frozen=True)
class Lesion:
    """A line through `points` in mm. Fibrosis turns a random third of its nodes to scar, and ablation all."""

    points: tuple[tuple[float, ...], ...]
    width: LineWidth = 5.0
    is_fibrosis: bool = False


@dataclass(frozen=True)
class Protocol:
    """`site` is in mm, and by default the apex. `couplings` are the extrastimuli of pacing, in ms."""

    rhythm: Rhythm = "sinus"
    site: tuple[float, ...] | None = None
    cycle_length: CycleLength = 600.0
    beat_count: BeatCount = 1
    couplings: tuple[float, ...] = ()
    extrastimuli: Extrastimuli = 3
    duration: FollowUp = 1500.0
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate_values(Protocol, vars(self))

    @property
    def induction_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("extrastimuli", "cycle_length", "beat_count", "duration")}


@dataclass(frozen=True, eq=False, repr=False)
class EpStudy:
    """A heart from `Tissue.from_mesh` or `ventricles`, at physiological speed. Each method returns a new study.

    `result` is the `Episode` of the last run, and `report` says what it showed.

    Examples
    --------
    >>> study = cv.EpStudy(cv.ventricles()).change_protocol(rhythm="left-block")
    >>> activation, ecg = study.predict_beat()
    >>> cv.analysis.measure_ecg_intervals(ecg).qrs_ms > 120
    True
    """

    source: Tissue
    cell: IonicModel = field(default_factory=lambda: load_cell_model("mitchell-schaeffer"))
    velocity: Velocity = 60.0
    across: OptionalVelocity = 25.0
    endocardium: LayerFactor = 1.5
    apd: Apd = None
    protocol: Protocol = Protocol()
    lesions: tuple[Lesion, ...] = ()
    undone: tuple[Lesion, ...] = ()
    electrodes: dict[str, Any] = field(default_factory=dict)
    result: Episode | None = None
    sites: "pd.DataFrame | None" = None  # of the last inducibility sweep
    report: str = ""

    def __post_init__(self) -> None:
        validate_values(EpStudy, vars(self))
        if not (isinstance(self.source, Tissue) and self.source.dimensions == 3 and self.source.voxel_mm):
            raise InputError("source must be a heart of known size, from Tissue.from_mesh with unit= or cv.ventricles.")
        if not self.source.anatomy and self.protocol.rhythm in BLOCKS:  # it has no conduction system
            object.__setattr__(self, "protocol", replace(self.protocol, rhythm="pacing"))

    def __repr__(self) -> str:
        return f"EpStudy({self.source}, {self.cell.name}, {len(self.lesions)} lesions) {self.report}".strip()

    @property
    def intact_tissue(self) -> Tissue:
        is_steep = self.cell.profile.upstroke_ms < STEEP_UPSTROKE_MS and self.source.is_grid
        spacing = FINE_SPACING_MM if is_steep and (self.source.voxel_mm or 0) > 2.2 * FINE_SPACING_MM else None
        return _assign_velocity(self.source, self.velocity, self.across, spacing, self.endocardium)

    @property
    def tissue(self) -> Tissue:
        return _apply_lesions(self.intact_tissue, self.lesions) if self.lesions else self.intact_tissue

    @property
    def site(self) -> np.ndarray:
        if self.protocol.site:
            return np.array(self.protocol.site)
        if (tissue := self.intact_tissue).anatomy:
            return (landmarks := get_landmarks(tissue)).points[landmarks.height.argmin()]
        points = tissue.locate_nodes(np.flatnonzero(tissue.mask))
        return points[points[:, 2].argmin()]

    def make_cell(self, is_fibrillating: bool = False) -> IonicModel:
        """Return the cell with the study's APD and gradients."""
        apd = (self.apd or get_default_apd(self.source)) * (FIBRILLATION_APD if is_fibrillating else 1)
        return _assign_apd(self.intact_tissue, self.cell, apd)

    def change_heart(self, **changes: Any) -> Self:
        """Replace the cell, a velocity or the APD. Results that no longer apply are dropped."""
        return replace(self, **changes, result=None, sites=None, report="")

    def change_protocol(self, **changes: Any) -> Self:
        """Replace `rhythm`, `site`, `cycle_length`, `beat_count`, `couplings`, `extrastimuli`, `duration` or `seed`."""
        for name in changes.keys() & {"site", "couplings"}:
            changes[name] = None if changes[name] is None else tuple(np.ravel(changes[name]).astype(float).tolist())
        if changes.get("rhythm") in BLOCKS and not self.source.anatomy:
            raise InputError("Sinus rhythm needs ventricles, and this tissue has none. Pace a site.")
        return replace(self, protocol=replace(self.protocol, **changes))

    def add_lesion(self, points: ArrayLike, width: float = 5.0, is_fibrosis: bool = False) -> Self:
        """Ablate a line of `width` mm through `points` (n, xyz), or make it fibrotic."""
        validate_values(Lesion, {"width": width})
        rows = self.source.parse_points(points, "points").tolist()
        return self._set_lesions((*self.lesions, Lesion(tuple(map(tuple, rows)), float(width), is_fibrosis)), ())

    def undo(self) -> Self:
        return self._set_lesions(self.lesions[:-1], self.undone + self.lesions[-1:]) if self.lesions else self

    def redo(self) -> Self:
        return self._set_lesions(self.lesions + self.undone[-1:], self.undone[:-1]) if self.undone else self

    def _set_lesions(self, lesions: tuple[Lesion, ...], undone: tuple[Lesion, ...]) -> Self:
        report = "The result shown is from before the last change of the lesions." * bool(self.result)
        return replace(self, lesions=lesions, undone=undone, sites=None, report=report)

    def move_electrode(self, name: str, point: ArrayLike) -> Self:
        """Move an ECG electrode to `point` in mm. The result's ECG is computed again, for the frames that it kept."""
        electrodes, result = self.electrodes | {name: np.array(point, float)}, self.result
        result = result and replace(result, ecg=analysis.compute_ecg(result.movie, electrodes))
        return replace(self, electrodes=electrodes, result=result)

    def predict_beat(self, site: ArrayLike | None = None) -> "tuple[analysis.Map, pd.DataFrame]":
        """Return the eikonal activation map and ECG of the protocol's first beat, or of one paced at `site`."""
        tissue, cell, block = self.tissue, self.make_cell(), BLOCKS.get(self.protocol.rhythm)
        origin: Any = {"block": block} if block and site is None else {"site": self.site if site is None else site}
        activation = analysis.predict_activation(tissue, cell, **origin)
        return activation, analysis.predict_ecg(activation, cell, self.electrodes)

    def run(self, progress: Reporter = ignore_progress) -> Self:
        """Run the protocol from rest with the monodomain solver."""
        protocol, tissue = self.protocol, self.tissue
        cell, train = self.make_cell(protocol.rhythm == "fibrillation"), (protocol.cycle_length, protocol.beat_count)
        record = functools.partial(record_episode, tissue, cell, duration=protocol.duration, electrodes=self.electrodes)
        if protocol.rhythm == "induction":
            options: Any = protocol.induction_options | {"electrodes": self.electrodes, "progress": progress}
            result = analysis.induce_arrhythmia(tissue, cell, self.site, **options)
        elif protocol.rhythm == "fibrillation":
            clip = generate(tissue, cell, seed=protocol.seed, progress=scale_progress(progress, 0, 2))
            result = record(clip[-1], progress=scale_progress(progress, 1, 2))
        elif protocol.rhythm == "pacing":
            result = record(
                stimuli=make_pacing_stimuli(tissue, cell, self.site, *train, protocol.couplings), progress=progress
            )
        else:
            block: Any = BLOCKS[protocol.rhythm]
            result = record(stimuli=make_sinus_stimuli(tissue, cell, block, *train), progress=progress)
        return replace(self, result=result, report=result.summary)

    def test_ablation(self, progress: Reporter = ignore_progress) -> Self:
        """Continue any arrhythmia with the present lesions. If it ends, or there was none, run the protocol again."""
        if not (self.result and self.result.is_sustained):
            return self.run(progress)
        movie, options = self.result.movie, {"electrodes": self.electrodes, "progress": scale_progress(progress, 0, 3)}
        continued = record_episode(self.tissue, movie.model, movie[-1], self.protocol.duration, **options)  # type: ignore[arg-type]
        if continued.is_sustained:
            return replace(self, result=continued, report=f"The arrhythmia has not ended. {continued.summary}")
        study = self.run(scale_progress(progress, 0.5, 1.5))
        verdict = (
            "but can still be induced" if study.result and study.result.is_sustained else "and is not induced again"
        )
        return replace(
            study, report=f"The arrhythmia ended in {continued.activity_ms:.0f} ms, {verdict}. {study.report}"
        )

    def sweep_sites(self, site_count: int = 8, progress: Reporter = ignore_progress, **options: Any) -> Self:
        """Try induction at `site_count` sites. `options` are those of `sweep_pacing_sites`."""
        options |= self.protocol.induction_options | {"site_count": site_count, "progress": progress}
        sites = analysis.sweep_pacing_sites(self.tissue, self.make_cell(), **options)
        report = f"Sustained re-entry is induced at {(sites['outcome'] == 'sustained').sum()} of {len(sites)} sites."
        return replace(self, sites=sites, report=report)

    def compute_map(self, name: str) -> analysis.Map:
        """Return the result's "activation", "apd", "velocity", "frequency" or "rotor-density", or "inducibility"."""
        if name == "inducibility":
            if self.sites is None:
                raise InputError("No sites have been tried with these lesions. Sweep the pacing sites first.")
            return analysis.map_inducibility(self.tissue, self.sites)
        if name not in MAPS or not self.result:
            raise InputError("Run a protocol first." if name in MAPS else f"name must be one of {', '.join(MAPS)}.")
        return _measure_map(self.result, name)


@cache_by_identity
def _assign_velocity(source: Tissue, *settings: Any) -> Tissue:
    return source.assign_velocity(*settings)


@cache_by_identity
def _assign_apd(tissue: Tissue, cell: IonicModel, apd: float) -> IonicModel:
    return assign_apd(tissue, cell, apd)


@cache_by_identity
def _apply_lesions(intact: Tissue, lesions: tuple[Lesion, ...]) -> Tissue:
    tissue = _apply_lesions(intact, lesions[:-1]) if len(lesions) > 1 else intact
    scar = intact.select_line(lesions[-1].points, lesions[-1].width)
    if lesions[-1].is_fibrosis:  # one seed, so that overlapping strokes remove the same nodes
        scar &= np.random.default_rng(0).random(intact.shape, np.float32) < FIBROSIS_SHARE
    return tissue.with_scar(scar)


@cache_by_identity
def _measure_map(result: Episode, name: str) -> analysis.Map:
    return MAPS[name](result.movie)
