"""Progress reporting and cancellation.

Every long function takes ``progress=``, a callable that receives a `Progress` several times a second.
To cancel the work, raise from that callable: the exception propagates to the caller.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Progress:
    """The fraction of the work that is `done`, from 0 to 1, and from generative tasks a `preview` of the fields."""

    done: float
    preview: np.ndarray | None = None


Reporter = Callable[[Progress], None]
JobRunner = Callable[[Callable[..., Any], Reporter], Any]  # calls a picklable job with `progress=`


def ignore_progress(progress: Progress) -> None:
    """The default `Reporter`, which does nothing."""


def run_in_process(job: Callable[..., Any], progress: Reporter) -> Any:
    """The default `JobRunner`."""
    return job(progress=progress)


def scale_progress(progress: Reporter, index: float, count: float) -> Reporter:
    """Return the reporter for part `index` of `count` equal parts of the work."""
    return lambda update: progress(Progress(min(1.0, (index + update.done) / count)))


def make_monotonic(progress: Reporter) -> Reporter:
    """Wrap `progress` so that it never decreases, as when work is repeated or reported out of order."""
    maximum = 0.0

    def report(update: Progress) -> None:
        nonlocal maximum
        maximum = max(maximum, update.done)
        progress(Progress(maximum, update.preview))

    return report
