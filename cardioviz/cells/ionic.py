"""Cell models in ms and mV, from CellML or Myokit files."""

import difflib
import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.cells.compiler.graph import as_node, make_input
from cardioviz.cells.compiler.system import OdeSystem
from cardioviz.cells.currents import get_usual_name
from cardioviz.cells.model import CellModel, Fields, StateVariable
from cardioviz.cells.reference import BeatProfile, compute_beat_profile
from cardioviz.core.arrays import as_numbers
from cardioviz.core.cache import get_cached_bytes, hash_sources
from cardioviz.core.errors import InputError, ResourceError
from cardioviz.core.hooks import Hook

if TYPE_CHECKING:
    from cardioviz.cells.equations import Equations

MODEL_DIRECTORY = Path(__file__).with_name("models")
FACTOR_PREFIX = "factor of "
compute_resting_fields = Hook[Fields]()  # implemented by `simulation`


@dataclass(frozen=True, eq=False, repr=False)
class IonicModel(CellModel):
    """A cell in ms and mV, from `load_cell_model`. `source` is its equations, as the model section of an .mmt file.

    `variant` holds the constants of its cell type, `constants` those that were changed since, and `factors` what
    currents or other variables are multiplied by. The values of the last two may be arrays.
    """

    name: str
    source: str
    variant: dict[str, float] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    factors: dict[str, Any] = field(default_factory=dict)

    ms_per_unit = 1.0
    time_unit = "ms"

    def __repr__(self) -> str:
        changes = [
            f"{name} {sign} {'a map' if np.ndim(value) else f'{value:g}'}"
            for sign, values in (("=", self.constants), ("×", self.factors))
            for name, value in values.items()
        ]
        return f"IonicModel({', '.join([self.name, *changes])})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IonicModel) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        values = {name: (np.shape(own), np.asarray(own).tobytes()) for name, own in self.parameters.items()}
        return self.source, tuple(self.variant.items()), tuple(sorted(values.items()))

    @property
    def equations(self) -> "Equations":
        return _import_equations().parse_equations(self.source, self.name)

    @property
    def currents(self) -> tuple[str, ...]:
        """The membrane currents, by their usual names where they have one."""
        return tuple(self.equations.currents)

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.equations.state_names

    @property
    def original(self) -> IonicModel:
        """This cell as it was loaded, with no change of a constant or a current."""
        return IonicModel(self.name, self.source, self.variant)

    @property
    def cache_key(self) -> str:
        """What a result on disk for the `original` cell depends on."""
        return f"{hash_sources(Path(__file__).parent)} {self.variant} {self.source}"

    @property
    def profile(self) -> BeatProfile:
        """A stiff solver's beats of the `original` cell."""
        return _get_profile(self.original)

    @functools.cached_property
    def variables(self) -> tuple[StateVariable, ...]:  # type: ignore[override]
        ranges = zip(self.state_names, self.profile.rest.tolist(), self.profile.peak.tolist(), strict=True)
        voltage, *others = (StateVariable(name, name, self.equations.get_unit(name), *ends) for name, *ends in ranges)
        return replace(voltage, limits=(-250, 250), hint="It must be in mV."), *others

    @property
    def parameters(self) -> dict[str, Any]:
        """What compiled code reads at run time: the changed constants, and a factor for each current."""
        factors = dict.fromkeys(self.currents, 1.0) | self.factors
        return self.constants | {FACTOR_PREFIX + name: value for name, value in factors.items()}

    def replace_parameters(self, **changes: Any) -> Self:
        """Return this cell with other values for some constants, in the units of its file. Each may be an array."""
        constants, factors = dict(self.constants), dict(self.factors)
        for name, value in changes.items():
            if name.startswith(FACTOR_PREFIX):
                factors[name.removeprefix(FACTOR_PREFIX)] = _check_values(value, name, minimum=0)
            else:
                constants[self._find_constant(name)] = _check_values(value, name)
        return replace(self, constants=constants, factors=factors)

    def get_parameter(self, name: str) -> Any:
        """Return the value of a constant, in the unit of the model's file."""
        return (self.equations.constants | self.variant | self.constants)[self._find_constant(name)]

    def scale_currents(self, **factors: ArrayLike) -> Self:
        """Return this cell with currents multiplied, each by its usual name or a variable's own. 0 blocks it fully."""
        scaled = dict(self.factors)
        for name, factor in factors.items():
            key, factor = self._find_scalable(name), _check_values(factor, name, minimum=0)
            if np.shape(factor) and np.shape(scaled.get(key, 1)) not in ((), np.shape(factor)):
                raise InputError(f"{name} has the shape {np.shape(factor)}, but is already a map of another shape.")
            scaled[key] = _check_values(scaled.get(key, 1.0) * factor, name)
        return replace(self, factors=scaled)

    def block_currents(self, concentration: ArrayLike, **potencies: float | tuple[float, float]) -> Self:
        """Return this cell under a drug. Each current has an IC50 in the unit of `concentration`, or (IC50, Hill)."""
        concentration, factors = _check_values(concentration, "concentration", minimum=0), {}
        for name, potency in potencies.items():
            ic50, hill, *excess = np.append(_check_values(potency, name), 1.0)
            if len(excess) > 1 or min(ic50, hill) <= 0:
                raise InputError(f"{name} must be an IC50 or (IC50, Hill coefficient), both above 0, not {potency}.")
            factors[name] = 1 / (1 + (concentration / ic50) ** hill)
        return self.scale_currents(**factors)

    def build_system(self, outputs: tuple[str, ...] = ()) -> OdeSystem:
        """Return the equations with an input for each of `parameters`, and the variables named by `outputs`."""
        for name in outputs:
            if not isinstance(name, str):
                raise InputError(f"record must hold the names of variables, not {name!r}.")
            if name not in self.currents:
                self._find_variable(name, "variable")
        constants = {name: as_node(value) for name, value in self.variant.items()}
        constants |= {name: make_input(name) for name in self.constants}
        factors: dict[str, Any] = {}
        for name in dict.fromkeys([*self.currents, *self.factors]):
            for variable in self.equations.currents.get(name) or self.equations.list_innermost_terms(name):
                factors[variable] = factors.get(variable, 1) * make_input(FACTOR_PREFIX + name)
        return self.equations.build_system(constants, factors, outputs)

    def get_initial_fields(self) -> Fields:
        return self.name_fields(self.equations.compute_initial_values(self.variant | self.constants))

    def get_resting_fields(self) -> Fields:
        return compute_resting_fields(self)

    def make_reentrant_fields(self, phase: np.ndarray) -> Fields:
        cycle = self.profile.cycle.astype(np.float32)
        return self.name_fields(cycle.T[:, (phase % (2 * np.pi) / (2 * np.pi) * (len(cycle) - 1)).round().astype(int)])

    def _find_variable(self, name: str, kind: str) -> str:
        try:
            return self.equations.find_variable(name)
        except KeyError:
            names = [own.rpartition(".")[2] for own in (*self.equations.constants, *self.state_names, *self.currents)]
            similar = self.currents if kind == "current" else difflib.get_close_matches(name, names, 5, 0.5)
            advice = f" It has {', '.join(similar)}." if similar else ""
            raise InputError(f"{self.name} has no {kind} {name!r}.{advice}") from None

    def _find_constant(self, name: str) -> str:
        if self.equations.is_state(qualified_name := self._find_variable(name, "parameter")):
            raise InputError(
                f"{name} is a state of {self.name}, and no parameter. Change it in the run's initial State."
            )
        if qualified_name not in self.equations.constants:
            raise InputError(
                f"{name} is computed in {self.name}, and is no parameter. Multiply it with scale_currents."
            )
        return qualified_name

    def _find_scalable(self, name: str) -> str:
        if name in self.currents:
            return name
        try:
            qualified_name = self.equations.find_variable(name)
        except KeyError:
            if (usual_name := get_usual_name(name)) in self.currents:
                return str(usual_name)
            qualified_name = self._find_variable(name, "current")
        if self.equations.is_state(qualified_name):
            raise InputError(f"{name} is a state of {self.name}, and no current. It has {', '.join(self.currents)}.")
        parts = self.equations.list_innermost_terms(qualified_name)
        return next(
            (own for own, members in self.equations.currents.items() if sorted(members) == parts), qualified_name
        )


def list_cell_models() -> list[str]:
    """The names of the built-in cell models. A name may end in a variant, such as "tentusscher-2006-endo".

    Returns
    -------
    list of str
        Each is an argument for `load_cell_model`.

    Examples
    --------
    >>> "courtemanche-af" in cv.list_cell_models()
    True
    """
    names = []
    for path in sorted(MODEL_DIRECTORY.glob("*.mmt")):
        lines = path.read_text("utf-8").splitlines()
        variants = [line.partition(":")[0].removeprefix("variant_") for line in lines if line.startswith("variant_")]
        names += [path.stem, *(f"{path.stem}-{variant}" for variant in variants)]
    return names


def load_cell_model(source: str | Path, variant: str | None = None) -> IonicModel:
    """A built-in cell model, or the one in a CellML or Myokit file, in ms and mV.

    The file's own stimulus is replaced. Of an .mmt file only the model section is read, and its script never runs.

    Parameters
    ----------
    source : str or Path
        A name from `list_cell_models`, or a .cellml or .mmt file.
    variant : str, optional
        A cell type of a built-in model, such as "endo", "mid" or "af".

    Returns
    -------
    IonicModel

    Examples
    --------
    >>> cv.load_cell_model("tentusscher-2006", "endo").scale_currents(IKr=0.5)
    IonicModel(tentusscher-2006-endo, IKr × 0.5)
    """
    if not isinstance(source, str | Path):
        raise InputError(f"source must be a model's name or a path, not {type(source).__name__}.")
    path = Path(source)
    if not path.suffix:
        if (name := str(source).lower()) not in list_cell_models():
            raise InputError(
                f"There is no cell model {str(source)!r}. Give a .cellml or .mmt file, or one of "
                f"{', '.join(list_cell_models())}."
            )
        path = next(own for own in MODEL_DIRECTORY.glob("*.mmt") if name.startswith(own.stem))
        variant = variant or name.removeprefix(path.stem)[1:] or None
    parse_equations = _import_equations().parse_equations
    from cardioviz.cells.reading import read_source

    text, name = read_source(path), f"{path.stem}-{variant}" if variant else path.stem
    meta = parse_equations(text, name).meta
    variants = {key.removeprefix("variant_"): value for key, value in meta.items() if key.startswith("variant_")}
    if variant and variant not in variants:
        raise InputError(f"{path.stem} has no variant {variant!r}. It has {', '.join(variants) or 'none'}.")
    assignments = [own.partition("=") for own in variants[variant].split(",")] if variant else []
    cell = IonicModel(name, text)
    try:
        constants = cell.replace_parameters(**{key.strip(): float(value) for key, _, value in assignments}).constants
    except ValueError as error:
        raise InputError(f"variant_{variant} in {path.name} must be a list of `constant = number`: {error}") from error
    return replace(cell, variant=constants)


def _import_equations() -> Any:
    try:
        from cardioviz.cells import equations
    except OSError as error:
        raise ResourceError(f"Myokit needs to create {error.filename}. Set HOME to a writable directory.") from error
    return equations


def _check_values(values: Any, name: str, minimum: float = -np.inf) -> Any:
    array = np.array(as_numbers(values, name), float)
    if not array.size or not (np.isfinite(array) & (array >= minimum)).all():
        raise InputError(f"{name} must be finite{f' and at least {minimum:g}' if minimum > -np.inf else ''}.")
    array.flags.writeable = False
    return array if array.ndim else float(array)


@functools.lru_cache(maxsize=32)
def _get_profile(cell: IonicModel) -> BeatProfile:
    def compute() -> bytes:
        constants = {name: as_node(value) for name, value in cell.variant.items()}
        system = cell.equations.build_system(constants, {}, cell.equations.default_fields)
        return compute_beat_profile(system, cell.equations.find_published_pulse(), cell.name).to_bytes()

    return BeatProfile.from_bytes(get_cached_bytes(f"profile {cell.cache_key}", compute))
