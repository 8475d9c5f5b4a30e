"""Separation of a stack's channels, and selection of one."""

from dataclasses import replace

import numpy as np

from cardioviz.core.errors import InputError
from cardioviz.movies.camera.channels import count_interleaved_channels, find_channel_swap
from cardioviz.movies.camera.stack import Stack, map_frames, sample_frames, select_frames

COLOUR_NAMES = ("red", "green", "blue")


def split_channels(stack: Stack, keep_redundant: bool) -> list[Stack]:
    """Return a stack for each channel or colour. Grey that is stored as colour is one, unless `keep_redundant`."""
    if stack.axes[1] not in "CS":
        return [replace(stack, name=stack.name or "".join(stack.channel_names[:1]))]
    count = stack.frames.shape[1]
    names = [*stack.channel_names[:count], *[""] * count][:count]
    indices = list(range(count))
    if stack.axes[1] == "S" and (count > 2 or stack.frames.dtype == np.uint8):
        names, indices = [*COLOUR_NAMES], [0, 1, 2] if count > 2 else [0]  # the last of two or four is opacity
    if not keep_redundant and len(indices) > 1:
        indices = _find_informative_channels(sample_frames(stack.frames, 32)[:, indices], stack.axes[1] == "S")
    return [
        replace(
            stack,
            frames=map_frames(stack.frames, lambda block, index=index: block[:, index]),  # type: ignore[misc]
            axes="T" + stack.axes[2:],
            name=names[index] or (f"{stack.name} {index}" if stack.name else ""),
        )
        for index in indices
    ]


def _find_informative_channels(sample: np.ndarray, is_colour: bool) -> list[int]:
    tolerance = 2 if is_colour and sample.dtype == np.uint8 else 0  # for lossy compression
    values = np.moveaxis(sample[..., :: 1 + sample.shape[-1] // 64], 1, 0).reshape(sample.shape[1], -1).astype(float)
    if np.mean(np.ptp(values, axis=0) > tolerance) <= (0.01 if tolerance else 0):
        return [len(values) // 2]
    deviations = values.std(1)
    is_blank = (deviations == 0) | ((deviations < 0.1 * deviations.max()) & (values.mean(1) < 4 * tolerance))
    return np.flatnonzero(~is_blank).tolist() if is_colour and (~is_blank).sum() == 1 else list(range(len(values)))


def split_interleaved(stack: Stack, count: int | None, name: str) -> list[Stack]:
    """Return the `count` channels that alternate from frame to frame. By default, `count` is detected."""
    count = count or (count_interleaved_channels(stack.frames) if stack.axes == "TYX" else 1)
    if count == 1:
        return [stack]
    if count > len(stack.frames):
        raise InputError(f"interleaved_count={count} exceeds the {len(stack.frames)} frames of {name}.")
    if (frame := find_channel_swap(stack.frames, count)) is not None:
        raise InputError(
            f"The {count} interleaved channels of {name} change order by frame {frame}, so a frame is missing. "
            "Read it with interleaved_count=1, and slice each part."
        )
    return [
        replace(
            stack,
            frames=select_frames(stack.frames, slice(index, None, count)),
            name=f"frames {index}, {index + count}, …",
            interval_ms=stack.interval_ms and count * stack.interval_ms,
            offset=index / count,
        )
        for index in range(count)
    ]


def select_channel(stacks: list[Stack], channel: str | int | None, name: str) -> Stack:
    """Return the stack whose index or name is `channel`."""
    key, names = str(channel).casefold(), [stack.name.casefold() for stack in stacks]
    if channel is None and len(stacks) == 1:
        return stacks[0]
    if key.isdecimal() and int(key) < len(stacks):
        return stacks[int(key)]
    if channel is not None and names.count(key) == 1:
        return stacks[names.index(key)]
    if len(stacks) == 1:
        raise InputError(
            f"channel={channel!r} is not in {name}, which has one channel. If its frames alternate between two dyes, "
            "also set interleaved_count=2."
        )
    choices = ", ".join(f"{index} ({stack.name})" if stack.name else str(index) for index, stack in enumerate(stacks))
    kind = "interleaved " if stacks[1].offset else "colour " if names == list(COLOUR_NAMES) else ""
    problem = "" if channel is None else f", and channel={channel!r} is none of them"
    raise InputError(
        f"{name} holds {len(stacks)} {kind}channels{problem}. Set channel (--channel) to one of {choices}."
    )
