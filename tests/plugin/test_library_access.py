"""The plugin uses only the library's public names and its extension API. import-linter checks the imports."""

import ast
from pathlib import Path
from types import ModuleType

import pytest

import cardioviz as cv
import napari_cardioviz
from cardioviz import extension

PLUGIN_SOURCES = {path: path.read_text() for path in Path(napari_cardioviz.__file__).parent.rglob("*.py")}


def find_private_names(source):
    """Return the names that `source` takes from a module of cardioviz whose `__all__` does not list them."""

    def resolve_module(node):
        if isinstance(node, ast.Attribute):
            value = getattr(resolve_module(node.value), node.attr, None)
            return value if isinstance(value, ModuleType) else None
        return cv if isinstance(node, ast.Name) and node.id == "cv" else None

    accesses = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and (module := resolve_module(node.value)):
            accesses.append((module, node.attr))
        elif isinstance(node, ast.ImportFrom) and node.module in ("cardioviz", "cardioviz.extension"):
            accesses += [(cv if node.module == "cardioviz" else extension, alias.name) for alias in node.names]
    return {name for module, name in accesses if name not in getattr(module, "__all__", ())}


def test_the_plugin_reaches_no_private_name():
    assert {path.name: names for path, source in PLUGIN_SOURCES.items() if (names := find_private_names(source))} == {}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("cv.analysis.read, cv.Tissue.sheet", set()),
        ("cv.core.units", {"core", "units"}),
        ("cv.analysis.maps", {"maps"}),
        ("from cardioviz import storage", {"storage"}),
    ],
)
def test_private_names_are_detected(source, expected):
    assert find_private_names(source) == expected


def test_the_plugin_uses_every_name_of_the_extension_api():
    imported = {
        alias.name
        for source in PLUGIN_SOURCES.values()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module == "cardioviz.extension"
        for alias in node.names
    }
    assert imported == set(extension.__all__)
