"""Validation of users' arrays."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cardioviz.core.errors import InputError


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as an array of real numbers or booleans."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be an array with rows of equal length.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def as_mask(values: ArrayLike, name: str) -> np.ndarray:
    """Return a read-only boolean copy of `values`, which must hold zero and at most one other value."""
    array = as_numbers(values, name)
    mask = np.array(array, dtype=bool, order="C")
    if array.dtype != bool and mask.any():
        nonzero = array[mask]
        if not np.isfinite(nonzero).all():
            raise InputError(f"{name} holds NaN or infinity. Pass a boolean array.")
        if nonzero.min() != nonzero.max():
            raise InputError(
                f"{name} holds values from {nonzero.min():g} to {nonzero.max():g} besides 0, so the mask is "
                f"ambiguous. Pass one with two values only, such as `{name} == {nonzero.max():g}`."
            )
    mask.flags.writeable = False
    return mask


def format_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def label_components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return the connected component of each of `count` nodes, which the rows of `pairs` link."""
    graph = scipy.sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
