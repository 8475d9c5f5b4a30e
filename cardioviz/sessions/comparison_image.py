"""The lab's panes as an RGB image."""

import numpy as np

from cardioviz.core.units import format_model_time
from cardioviz.movies.movie import stack_states
from cardioviz.sessions.frame import PANES, Frame
from cardioviz.viz import colours
from cardioviz.viz.pictures import compose_page, render_pane


def render_comparison(frame: Frame, field: str | None = None) -> np.ndarray:
    """Render the lab's three panes, with the verdict beneath."""
    titles = (
        f"{PANES[0]}, {format_model_time(frame.time)}",
        PANES[1],
        f"{PANES[2]}, RMSE of {frame.model.state_names[0]} {frame.error:.3f}",
    )
    scale = colours.get_colour_scale(stack_states([frame.time], [frame.solver], frame.tissue, frame.model), field)
    panes = [render_pane(frame.get_pane(index, field), frame.tissue.mask, scale, index == 2) for index in range(3)]
    caption = f"{colours.STATUS_LABELS[frame.status]}. {frame.trust.reason}"
    return compose_page(list(zip(titles, panes, strict=True)), caption, colours.STATUS_COLOURS[frame.status], 2)
