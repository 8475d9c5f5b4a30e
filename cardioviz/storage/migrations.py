"""Upgrades of the JSON tree in saved work, one format at a time."""

from collections.abc import Callable
from typing import Any

Node = dict[str, Any]


def _add_trust_fields(node: Node) -> None:
    """Format 2 stores the verdict of states, batches, maps and tables, and has the type ContinuedMovie."""
    if node["kind"] in ("State", "Map", "Velocity"):
        node["fields"]["trust"] = None
    elif node["kind"] == "Batch":
        node["fields"]["trusts"] = None
    elif node["kind"] == "table":
        node["trust"] = None


def _add_unit_fields(node: Node) -> None:
    """Format 3 has movies, tissues and stimuli in ms and mm, and the types IonicModel, CameraMovie and Waves."""
    if node["kind"] in ("Movie", "ContinuedMovie", "GeneratedMovie"):
        node["kind"] = node["kind"].removeprefix("Continued")
        node["fields"] = {"time_unit": "model", "trust": None, "seed": None, "origin": None} | node["fields"]
        node["fields"].setdefault("final_state", None)
    elif node["kind"] in ("Tissue", "Particles"):
        node["fields"] |= {"length_unit": "model", "has_diffusivity": True, "velocity": None, "diffusivity_map": None}
    elif node["kind"] == "Batch":
        node["fields"]["final_states"] = None
    elif node["kind"] == "Stimulus":
        node["fields"] |= {"duration": None, "current": None}


def _add_recording_fields(node: Node) -> None:
    """Format 4 has a recording's pixel size, the type Preprocessing, and a PPG's rhythms, beats and motion."""
    if node["kind"] == "CameraMovie":
        node["fields"]["pixel_mm"] = None
    elif node["kind"] == "Waves":
        node["fields"]["preprocessing"] = None
    elif node["kind"] == "Recording":
        node["fields"]["acceleration"] = None
    elif node["kind"] == "Screening":
        node["fields"] |= dict.fromkeys(("p_rhythms", "heart_rate_confidence", "motion", "pulse_times", "p_ectopic"))
        node["fields"]["corrections"] = {"kind": "tuple", "items": []}


# Each upgrades one node, in place.
MIGRATIONS: dict[int, Callable[[Node], None]] = {1: _add_trust_fields, 2: _add_unit_fields, 3: _add_recording_fields}
FORMAT = max(MIGRATIONS) + 1


def migrate_tree(tree: Any, file_format: int) -> None:
    """Upgrade `tree` in place from `file_format` to `FORMAT`."""
    for source_format in range(file_format, FORMAT):
        _visit_nodes(tree, MIGRATIONS[source_format])


def _visit_nodes(value: Any, migrate_node: Callable[[Node], None]) -> None:
    if isinstance(value, list):
        for item in value:
            _visit_nodes(item, migrate_node)
    elif isinstance(value, dict):
        # The keys under "fields" and "items" are the user's, and may themselves be "kind".
        children = value.get("fields") or value.get("items") or []
        _visit_nodes(list(children.values()) if isinstance(children, dict) else children, migrate_node)
        _visit_nodes([column["values"] for column in value.get("columns", ())], migrate_node)
        migrate_node(value)
