"""The model's time unit, the networks' grid, and the frame rate of videos."""

MS_PER_UNIT = 12.9


def format_model_time(time: float) -> str:
    """Return `time` in model units and in seconds."""
    return f"t = {time:.7g} ({time * MS_PER_UNIT / 1000:.2f} s)"


SPACING = 1.25  # of the grid on which the networks were trained

FRAMES_PER_SECOND = 20

HEART_GRID = 64  # nodes along each side of the heart network's grid
