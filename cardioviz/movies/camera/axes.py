"""The axis order of arrays whose file does not state it."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.core.parameters import Parameter
from cardioviz.movies.camera.stack import Stack, map_frames, sample_frames, transpose_frames

Axes = Annotated[
    Literal["auto", "tyx", "yxt", "tcyx", "tyxc", "ctyx", "yxtc", "yxct", "tzyx"],
    Parameter("Axes", "The axis order; c is channels. auto goes by the file, or else by the shape and the data."),
]
MAX_CHANNEL_COUNT, SAMPLE_LENGTH, LONG_MOVIE_FRAME_COUNT = 4, 64, 100


def order_axes(stack: Stack, axes: str, name: str) -> Stack:
    """Return `stack` with its axes in the order T, C or S, Z, Y, X."""
    frames, labels, direction = stack.frames, stack.axes, -1 if stack.is_reversed else 1
    if frames.ndim == 2:
        return replace(stack, frames=np.asarray(frames)[:, :].transpose((0, 1)[::direction])[None], axes="TYX")
    if axes != "auto" and len(axes) == frames.ndim and not ("S" in labels and "c" in axes):
        labels = axes.upper()[::direction]
    elif axes != "auto" and not ((labels and axes == "tyx") or len(axes) == frames.ndim):
        raise InputError(f"axes={axes!r} does not fit {name}, whose shape is {frames.shape[::direction]}.")
    elif not labels:
        sample = sample_frames(frames, SAMPLE_LENGTH).transpose(range(frames.ndim)[::direction])
        labels = _infer_axes(frames.shape[::direction], sample, stack.is_paged, name)[::direction]
    if labels.endswith("YXC") and (frames.shape[-1] == 3 or (frames.shape[-1] == 4 and frames.dtype == np.uint8)):
        labels = labels.replace("C", "S")
    ordered = "".join(label for label in "TCSZYX" if label in labels)
    frames = transpose_frames(frames, [labels.index(label) for label in ordered])
    if "CS" in ordered:  # channels that are each stored as colour
        frames = map_frames(frames, lambda block: block[:, :, :3].max(2))
    return replace(stack, frames=frames, axes=ordered.replace("CS", "C"))


def _infer_axes(shape: tuple[int, ...], sample: np.ndarray, is_paged: bool, name: str) -> str:
    is_export = _resembles_export(sample)
    if len(shape) == 3:
        return "YXT" if _is_time_last(shape, sample, is_paged, is_export, name) else "TYX"
    axis = next((axis for axis in (3, 1, 2, 0) if shape[axis] <= MAX_CHANNEL_COUNT), None)
    if axis is None or (
        is_export and (axis < 3 or shape[2] <= MAX_CHANNEL_COUNT) and _has_similar_layers(sample, axis)
    ):
        return "TZYX"
    labels = list(_infer_axes((*shape[:axis], *shape[axis + 1 :]), sample.mean(axis), is_paged, name))
    return "".join([*labels[:axis], "C", *labels[axis:]])


def _resembles_export(sample: np.ndarray) -> bool:
    """`export` writes a simulation with time first, as float32 in model units or mV, without noise."""
    if sample.dtype != np.float32 or not (np.abs(sample) <= 200).all():
        return False
    return sample.shape[-2] < 5 or bool(np.median(np.abs(np.diff(sample, 4, axis=-2))) <= 0.1 * sample.std())


def _has_similar_layers(sample: np.ndarray, axis: int) -> bool:
    """Return whether a short `axis` is the time or the depth of a simulated volume, and not channels."""
    return axis == 0 or bool(np.mean(np.diff(sample, axis=axis) ** 2) <= 0.15 * sample.var())


def _is_time_last(shape: tuple[int, ...], sample: np.ndarray, is_paged: bool, is_export: bool, name: str) -> bool:
    first, middle, last = shape
    if first == 1 or first != middle == last or (is_export and first == middle == last):
        return False
    if first == middle != last and not is_paged:
        return True
    sample = sample[:, max(0, middle // 2 - 64) :][:, :128, :: 1 + last // 128].astype(float)
    sample = np.nan_to_num(sample, posinf=0, neginf=0)
    readings = {0: sample, 2: np.moveaxis(sample, 2, 0)}  # by the candidate for the time axis
    static = {axis: frames.mean(0).var() / (sample.var() or 1) for axis, frames in readings.items()}

    ambiguity = InputError(
        f"The axis order of {name} is ambiguous: it could hold {first} frames of {middle} × {last}, or "
        f"{last} of {first} × {middle}. Set axes to 'tyx' or 'yxt'."
    )

    def has_fixed_pattern(axis: int) -> bool:
        return _has_fixed_pattern(readings[axis])

    def is_longest(axis: int) -> bool:
        """Return whether the axis is much the longest, or the longest and every pixel sees the same beats along it."""
        sides = middle, shape[2 - axis]
        is_long = shape[axis] >= LONG_MOVIE_FRAME_COUNT
        if not is_long and (is_paged or max(sides) > 1.5 * min(sides)):
            return False
        is_uniform = (is_long or not axis) and static[axis] < 0.1 and static[2 - axis] > max(0.1, 3 * static[axis])
        return shape[axis] >= max(sides) * (1.2 if is_uniform else 2 if is_long else 3)

    def has_uneven_illumination(axis: int) -> bool:
        is_static = 1 - static[axis] < 0.2 * (1 - static[2 - axis])
        return is_static and sample.std() > 0.1 * sample.mean() > 0 and _has_activity(readings[axis])

    if is_export:  # a long strip of tissue has the shape of a movie with time last, but not its uniformity
        if not (is_longest(2) and static[2] < 0.02):
            return False
        raise ambiguity
    for is_time in has_fixed_pattern, is_longest, has_uneven_illumination:  # the most reliable comes first
        if is_time(0) != (is_last := is_time(2)):
            return is_last
    if is_paged:
        return False
    raise ambiguity


def _has_fixed_pattern(frames: np.ndarray) -> bool:
    """Return whether the pixel-to-pixel roughness of `frames` is static, as a sensor's and a tissue's texture are."""
    if min(frames.shape) < 6:
        return False
    roughness = np.diff(np.diff(frames, 2, axis=1), 2, axis=2)
    early, late = (half.mean(0) for half in np.array_split(roughness, 2))
    # Medians ignore the few pixels on a wave front.
    return bool(np.median(np.abs(early + late)) > max(3 * np.median(np.abs(early - late)), 1e-3 * frames.std()))


def _has_activity(frames: np.ndarray) -> bool:
    """Return whether `frames` vary by more than noise and a trend. A plane wave is constant along its front."""
    traces = (frames - frames.mean(0)).reshape(len(frames), -1)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, len(frames)), 3))[0]
    residual = (traces - basis @ (basis.T @ traces)).reshape(frames.shape)
    coherent_power = min((residual[:, 1:] * residual[:, :-1]).sum(), (residual[..., 1:] * residual[..., :-1]).sum())
    return bool(coherent_power > 0.2 * np.square(traces).sum())
