"""Writes reference.md from the code's own signatures and docstrings: python docs/make_reference.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import cardioviz as cv
import cardioviz.cli
import cardioviz_training.cli

PAGE = Path(__file__).with_name("reference.md")
OPENING = """# Reference

Every public name and command, as `python docs/make_reference.py` finds them. `help(name)` and `COMMAND --help` say
more; examples there assume `import cardioviz as cv`.
Long work takes `progress=`, a function that is handed a `Progress`, and that cancels the work by raising."""


def summary(target: Any) -> str:
    return " ".join((inspect.getdoc(target) or "").split("\n\n")[0].split())


def call(name: str, target: Any) -> str:
    if inspect.isclass(target) and issubclass(target, Exception):
        return name
    plain = [own.replace(annotation=own.empty) for own in inspect.signature(target).parameters.values()]
    shown = [own for own in plain if own.name not in ("self", "progress")]
    return f"{name}{inspect.Signature(shown)}"


def library(module: Any, prefix: str) -> Iterator[str]:
    yield f"\n## {prefix}\n"
    for name in module.__all__:
        if inspect.ismodule(target := getattr(module, name)):
            continue
        yield f"- `{call(name, target)}`: {summary(target)}"


def commands(app: typer.Typer, program: str) -> Iterator[str]:
    yield f"\n## The {program} command\n"
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        arguments = [own.name.upper() for own in command.params if not own.opts[0].startswith("-")]
        options = ", ".join(f"`{own.opts[0]}`" for own in command.params if own.opts[0].startswith("-"))
        yield f"- `{' '.join([name, *arguments])}`: {summary(command.callback)}\n  {options}"


def page() -> str:
    parts = [library(cv, "cv"), library(cv.analysis, "cv.analysis"), library(cv.ppg, "cv.ppg")]
    parts += [commands(cardioviz.cli.app, "cardioviz"), commands(cardioviz_training.cli.app, "cardioviz-train")]
    return "\n".join([OPENING, *(line for part in parts for line in part)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
