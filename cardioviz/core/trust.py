"""The verdict that every generated result carries."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

REJECTED_INPUT = "Its input was rejected. "


@dataclass(frozen=True)
class Trust:
    """Whether a result passed its checks, the `reason`, and the `scores` that it rests on."""

    accepted: bool
    reason: str
    scores: dict[str, float] = field(default_factory=dict)

    def limit_to(self, time: float) -> Trust:
        """Return the verdict on a forecast's frames up to `time`, which is an acceptance within its horizon."""
        horizon = self.scores["horizon"]
        if self.accepted or time > horizon or self.reason.startswith(REJECTED_INPUT):
            return self
        return Trust(True, f"The waves match the solver's run up to the horizon, t = {horizon:g}.", self.scores)

    def __str__(self) -> str:
        return f"{'Accepted' if self.accepted else 'Rejected'}: {self.reason}"


@dataclass(frozen=True)
class Origin:
    """The function that made a result, the SHA-256 of its `weights` file, and the `options` that reproduce it."""

    task: str
    weights: str
    options: dict[str, float | str | None] = field(default_factory=dict)


def get_trust(result: Any) -> Trust | None:
    """Return the verdict of a result or a table, or None if nothing in it was generated."""
    if isinstance(attributes := getattr(result, "attrs", None), dict):
        return Trust(**attributes["trust"]) if "trust" in attributes else None
    return getattr(result, "trust", None)


def attach_trust(table: Any, trust: Trust | None) -> Any:
    """Store `trust` in a pandas table's `attrs`, as a dict so that Parquet can write it. Return the table."""
    if trust:
        table.attrs["trust"] = asdict(trust)
    return table


def inherit_rejection[**Arguments, Result](task: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Reject the result of a generative `task` if an argument was rejected. Its own checks cannot see that fault."""

    @functools.wraps(task)
    def run_task(*args: Any, **kwargs: Any) -> Any:
        result: Any = task(*args, **kwargs)
        for argument in (*args, *kwargs.values()):
            source = getattr(argument, "trust", None)
            if (
                isinstance(source, Trust)
                and not source.accepted
                and (result.trust.accepted or "horizon" in result.trust.scores)
            ):
                reason = REJECTED_INPUT + source.reason.removeprefix(REJECTED_INPUT)
                return replace(result, trust=Trust(False, reason, result.trust.scores))
        return result

    return run_task
