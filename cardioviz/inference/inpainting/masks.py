"""Masks of hidden pixels that mimic experimental coverage."""

from typing import Annotated

import numpy as np

from cardioviz.core.parameters import Parameter, Seed, validate_arguments

Share = Annotated[float, Parameter("Share", "Fraction of the pixels that is hidden.", low=0, high=0.99, step=0.1)]
Pitch = Annotated[int, Parameter("Pitch", "Electrode spacing in pixels.", low=2, high=256)]


@validate_arguments
def centred_square(shape: tuple[int, ...], share: Share = 0.3) -> np.ndarray:
    """Hide a central rectangle of the frame's aspect ratio that covers `share` of it, as in Baranwal et al.

    Parameters
    ----------
    shape : tuple of int
        The frame's (y, x) size in pixels.
    share : float
        Fraction of the pixels that is hidden.

    Returns
    -------
    ndarray of bool
        True on hidden pixels.

    Examples
    --------
    >>> float(cv.centred_square((32, 32), share=0.25).mean())
    0.25
    """
    rows, columns = (abs(np.arange(side) - (side - 1) / 2) < side / 2 * share**0.5 for side in shape)
    return rows[:, None] & columns


@validate_arguments
def dead_pixels(shape: tuple[int, ...], share: Share = 0.3, seed: Seed = 0) -> np.ndarray:
    """Hide each pixel independently with probability `share`.

    Parameters
    ----------
    shape : tuple of int
        The frame's (y, x) size in pixels.
    share : float
        Fraction of the pixels that is hidden.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    ndarray of bool
        True on hidden pixels.

    Examples
    --------
    >>> cv.dead_pixels((32, 32), share=0.1).shape
    (32, 32)
    """
    return np.random.default_rng(seed).random(shape) < share


@validate_arguments
def between_electrodes(shape: tuple[int, ...], pitch: Pitch = 8) -> np.ndarray:
    """Hide everything except a centred grid of single pixels.

    Parameters
    ----------
    shape : tuple of int
        The frame's (y, x) size in pixels.
    pitch : int
        Electrode spacing in pixels.

    Returns
    -------
    ndarray of bool
        True on hidden pixels.

    Examples
    --------
    >>> int((~cv.between_electrodes((32, 32), pitch=8)).sum())
    16
    """
    hidden = np.ones(shape, bool)
    hidden[*(slice((side - 1) % pitch // 2, None, pitch) for side in shape)] = False
    return hidden
