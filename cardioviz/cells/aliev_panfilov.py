"""The Aliev-Panfilov cell, as in equations 1 and 2 of Baranwal, Lebert and Christoph (2023)."""

from dataclasses import astuple, dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cardioviz.cells.model import CellModel, Fields, StateVariable
from cardioviz.core.arrays import as_numbers
from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter, validate_values
from cardioviz.core.units import MS_PER_UNIT

# (k, a, eps0, mu1), from Table I of the paper. Its heart has a=0.2, which leaves only thin waves on a coarse grid.
PRESETS = {
    "single": (8.5, 0.1, 0.003, 0.16),
    "chaotic": (7.5, 0.1, 0.001, 0.16),
    "transient": (8.0, 0.05, 0.002, 0.2),
    "bulk": (8.0, 0.05, 0.002, 0.8),
    "heart": (8.0, 0.1, 0.002, 0.2),
}
# r some time after a beat. With less, a first wave is so long that it kills rotors; with more, `bulk` cells block.
RECENT_BEAT = 0.05
TIP_SHARE = 0.85  # of the r that holds u at 0.5: what the tip of a spiral has, in every preset


def reaction(u: Any, r: Any, k: Any, a: Any, eps0: Any, mu1: Any, mu2: Any) -> tuple[Any, Any]:
    """The rates of u and r without diffusion: -ku(u-a)(u-1) - ur and (eps0 + mu1 r/(u+mu2)) (ku(a+1-u) - r).

    Every back end compiles or calls this one function. It holds no literal, which would widen float32.
    """
    drive = k * u
    excitation = drive * (u - a)
    load = excitation + r
    return excitation - u * load, (eps0 + mu1 * r / (u + mu2)) * (drive - load)


@dataclass(frozen=True, eq=False)
class AlievPanfilov(CellModel):
    """Parameters of the cell. `k` and `eps0` may be arrays on the tissue's grid, as for a border zone."""

    # The limits leave room for noise and a strong stimulus. The first step lifts negative values to 0.
    variables = (
        StateVariable("u", "excitation", "", 0.0, 1.0, (-0.1, 2.0), "From millivolts, u = (V + 80) / 100."),
        StateVariable("r", "refractoriness", "", 0.0, 2.6, (-0.1, 100.0), "At rest r is 0."),
    )
    ms_per_unit = MS_PER_UNIT

    k: Annotated[
        float | np.ndarray,
        Parameter("k", "Excitability: higher makes fronts faster.", low=0, high=100, step=0.05, per_node=True),
    ] = 7.5
    a: Annotated[float, Parameter("a", "Threshold of excitation.", low=0, high=1, step=0.01)] = 0.1
    eps0: Annotated[
        float | np.ndarray,
        Parameter("ε0", "Rate of recovery: higher makes waves shorter.", low=0, high=1, step=1e-4, per_node=True),
    ] = 0.001
    mu1: Annotated[float, Parameter("μ1", "How fast recovery speeds itself up.", low=0, high=10, step=0.01)] = 0.16
    mu2: Annotated[float, Parameter("μ2", "How excitation slows recovery.", low=0.1, high=10, step=0.01)] = 0.3

    def __post_init__(self) -> None:
        validate_values(type(self), vars(self))
        for name, value in vars(self).items():
            if np.ndim(value):
                value = value.astype(np.float32)
                value.flags.writeable = False
            object.__setattr__(self, name, value if np.ndim(value) else float(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AlievPanfilov) and all(
            map(np.array_equal, vars(self).values(), vars(other).values(), strict=False)
        )

    def __hash__(self) -> int:
        return hash(astuple(self) if self.is_uniform else (self.a, self.mu1, self.mu2))

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """One of the paper's parameter sets (single, chaotic, transient, bulk, heart), with any `changes`."""
        if name not in PRESETS:
            raise InputError(f"There is no preset {name!r}. Choose one of {', '.join(PRESETS)}.")
        return replace(cls(*PRESETS[name]), **changes)

    def with_zone(self, zone: ArrayLike, k: float | None = None, eps0: float | None = None) -> Self:
        """These cells with another `k` or `eps0` in `zone`: a mask, or a blend from 0 outside to 1 inside."""
        blend = as_numbers(zone, "zone").astype(np.float32)
        if not blend.size or not 0 <= blend.min() <= blend.max() <= 1:
            raise InputError("zone must be a boolean mask, or hold numbers from 0 to 1.")
        changes = {name: value for name, value in {"k": k, "eps0": eps0}.items() if value is not None}
        validate_values(type(self), changes)
        for name, inside in changes.items():
            outside = getattr(self, name)
            if np.shape(outside) not in ((), blend.shape):
                raise InputError(f"zone has the shape {blend.shape}, but {name} has {outside.shape}.")
            changes[name] = outside * (1 - blend) + inside * blend
        return replace(self, **changes)

    @property
    def preset_name(self) -> str | None:
        """The preset that these parameters equal, if any."""
        return next((name for name in PRESETS if self == self.preset(name)), None)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(vars(self))

    def replace_parameters(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def make_reentrant_fields(self, phase: np.ndarray) -> Fields:
        age = np.clip(phase / 1.2, 0, 1)
        return {"u": (phase > 0) * np.sqrt(1 - age**2), "r": np.maximum(2.4 * age**2 * (phase < 2.8), RECENT_BEAT)}

    def compute_phase_lag(self, fields: Fields) -> np.ndarray:
        return fields["r"] - np.float32(TIP_SHARE * self.k * (0.5 - self.a) * 0.5)

    def find_stimulated_nodes(self, fields: Fields) -> np.ndarray:
        return fields["r"] == 0

    def compute_stiffness(self, *maxima: float) -> float:
        u_max, r_max = maxima
        k, u = float(np.max(self.k)), max(u_max, 1.0)
        r = max(r_max, k * (1 + self.a) ** 2 / 4)  # the top of r's nullcline
        plateau = k * (3 * u * u - 2 * (1 + self.a) * u + self.a) + r
        # At rest a step must not overshoot zero at all, for the rate of r has a pole at u = -mu2.
        rest = 2 * max(k * self.a + r, float(np.max(self.eps0)) + self.mu1 * r / self.mu2)
        return max(plateau, rest)

    def compute_resting_recovery(self, r: np.ndarray, time: float) -> np.ndarray:
        """What `r` becomes after `time` at u = 0, where its equation is logistic and has this exact solution."""
        decay = np.exp(-self.eps0 * time)
        return (r * decay / (1 + r * (self.mu1 / self.mu2) * (1 - decay) / self.eps0)).astype(np.float32)
