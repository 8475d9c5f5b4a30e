"""Converts saved work to a lab, and a lab to a script."""

from dataclasses import replace
from typing import Any

import cardioviz as cv
from napari_cardioviz.script import Script


def make_lab(work: cv.Lab | cv.LiveRun) -> cv.Lab:
    """The state of a `LiveRun` becomes the initial state of both sides."""
    if isinstance(work, cv.Lab):
        return work
    lab = cv.Lab(work.now.tissue, work.now.model)
    lab.start(work.now.state)
    return lab


def make_script(lab_state: Any, shown: cv.Frame, field: str) -> Script:
    """Strokes are not replayed, so the script starts from the frame `shown`, with the rest of its network pass."""
    frames = [*lab_state.history, *lab_state.prefetched]
    frames = frames[frames.index(shown) if shown in frames else len(lab_state.history) - 1 :]
    end = next((index for index, frame in enumerate(frames) if frame.cursor), 0)
    return Script(
        "frame = lab.now  # lab.step() continues; lab.paint() and lab.set_model() are the brushes and the pad",
        f"solver, model, difference = (frame.get_pane(index, {field!r}) for index in range(3))",
        "print(frame.trust)",
        lab=replace(lab_state, history=frames[:1], prefetched=frames[1 : end + 1], undo=[], redo=[]),
    )
