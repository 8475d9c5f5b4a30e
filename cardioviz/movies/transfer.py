"""Interpolation of a state from one tissue onto another."""

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.geometry.sampling import MAX_OUTSIDE_FRACTION, Sampler
from cardioviz.geometry.tissue import Tissue
from cardioviz.movies.state import State


def transfer(state: State, source: Tissue, target: Tissue) -> State:
    """Interpolate `state` onto an overlapping tissue, such as a finer grid or particles. Other nodes are at rest.

    For a loaded cell, they take the state of the node with the lowest voltage.

    Parameters
    ----------
    state : State
        In the shape of `source`.
    source : Tissue
        The volume, surface or particles that `state` lies on.
    target : Tissue
        A volume, a surface or particles in the same coordinates.

    Returns
    -------
    State
        In the shape of `target`.

    Examples
    --------
    >>> tissue = cv.Tissue.bulk((4, 32, 32))
    >>> cv.transfer(cv.spiral(tissue), tissue, cv.refine(tissue))
    State(8 × 64 × 64)
    """
    source.require_shape(state.voltage, "The state")
    sampler = Sampler(source, target.get_node_points())
    if sampler.outside.mean() > MAX_OUTSIDE_FRACTION:
        raise InputError("source and target do not overlap. Make both from the same mesh.")
    fields = state.map_fields(lambda _: np.zeros(target.shape, np.float32))
    most_repolarized = np.where(source.mask, state.voltage, np.inf).argmin()
    for name, values in fields.items():
        rest = state[name].flat[most_repolarized] if "voltage" in fields else 0  # 0 mV would be a stimulus
        values[target.mask] = np.nan_to_num(sampler(state[name]), nan=rest)
    return State(fields, trust=state.trust)
