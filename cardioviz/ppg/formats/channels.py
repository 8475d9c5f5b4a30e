"""Selection of the PPG and the acceleration among a file's channels."""

import re
from collections.abc import Sequence

from cardioviz.core.errors import InputError
from cardioviz.ppg.sensors import MAX_PPG_CHANNELS

EXPLICIT_NAME = re.compile(r"ppg|pleth|bvp|pulse.?wave|blood.?volume|s[ap]o2.?wave", re.I)
PPG_NAME = re.compile(EXPLICIT_NAME.pattern + r"|(?<![a-z])(green|ir|infrared|red)(?![a-z])", re.I)
DERIVED_NAME = re.compile(
    r"bpm|rate|quality|sqi|peak|label|flag|status|ambient|(?<![a-z])(ibi|ppi|rri?)(?![a-z])|[\W_]hr\b|\bhr[\W_]", re.I
)
SATURATION_NAME = re.compile(r"s[ap]o2", re.I)
RESPIRATION_NAME = re.compile(r"resp|breath|thora|chest|abdo|(?<![a-z])(rip|thor?|abd)(?![a-z])", re.I)
ACCELERATION_NAME = re.compile(r"acc(?!ur)|^a.?[xyz](?![a-z])", re.I)
AXIS_NAME = re.compile(r"[xyz\d]([\W_]+(m?g|m/s.*|raw))?\W*$|^[xyz]", re.I)
OTHER_SENSOR_NAME = re.compile(
    r"(?<![a-z])(e[ckem]g|resp|acc|gyr|eda|gsr|temp|abp|s[ap]o2)|^(i{1,3}|v[1-6]?|av[rlf])$", re.I
)
CHANNEL_NUMBER = re.compile(r"\d+(?=[^.\d]*$)")


def select_channels(names: Sequence[str], channel: str | int | None) -> list[int]:
    """Return the index of `channel`, which is a name, an index or a prefix. For None, that of the only possible PPG.

    PPG channels whose names differ only in a number are returned together.
    """
    if not names:
        raise InputError("The file has no numeric channel.")
    remedy = "Set channel to one of " + ", ".join(f"{index} '{name[:40]}'" for index, name in enumerate(names[:20]))
    if channel is not None:
        query = str(channel).strip().lower()
        matches = (
            [index for index, name in enumerate(names) if name.lower() == query and isinstance(channel, str)]
            or [index for index in range(len(names)) if str(index) == query]
            or [index for index, name in enumerate(names) if name.lower().startswith(query)]
        )
        if len(matches) != 1 and not _is_one_sensor([names[index] for index in matches]):
            raise InputError(f"{len(matches) or 'No'} channels match channel={channel!r}. {remedy}.")
        return matches
    candidates = [index for index, name in enumerate(names) if not _is_derived(name)]
    pulses = [index for index in candidates if not RESPIRATION_NAME.search(names[index])]
    for pattern in (EXPLICIT_NAME, PPG_NAME):
        if matches := [index for index in pulses if pattern.search(names[index])]:
            if _is_one_sensor([names[index] for index in matches]):
                return matches
            raise InputError(f"The PPG channel is ambiguous. {remedy}.")
    acceleration = find_acceleration(names)
    matches = [index for index in pulses if not OTHER_SENSOR_NAME.search(names[index]) and index not in acceleration]
    if len(matches) == 1 == len(set(candidates) - set(acceleration)):
        return matches
    raise InputError(f"{'The PPG channel is ambiguous' if matches else 'No channel is named as PPG'}. {remedy}.")


def _is_derived(name: str) -> bool:
    return bool(DERIVED_NAME.search(name) or (SATURATION_NAME.search(name) and not EXPLICIT_NAME.search(name)))


def _is_one_sensor(names: list[str]) -> bool:
    stems = {CHANNEL_NUMBER.sub("", name) for name in names}
    return len(stems) == 1 and len(set(names)) == len(names) <= MAX_PPG_CHANNELS and bool(PPG_NAME.search(names[0]))


def find_acceleration(names: Sequence[str]) -> list[int]:
    """Return the indices of an accelerometer's three axes, or none."""
    matches = [index for index, name in enumerate(names) if ACCELERATION_NAME.search(name)]
    axes = matches if len(matches) == 3 else [index for index in matches if AXIS_NAME.search(names[index])]
    return axes if len(axes) == 3 else []
