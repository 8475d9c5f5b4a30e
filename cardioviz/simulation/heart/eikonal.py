"""Arrival times as shortest paths through small clusters of nodes, each linked to those within a few steps."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from cardioviz.cells.ionic import IonicModel
from cardioviz.core.arrays import label_components
from cardioviz.core.cache import cache_by_identity
from cardioviz.core.errors import InputError
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.ionic.conduction import measure_cable_velocity, require_physical
from cardioviz.simulation.ionic.resting import select_reference_cell

FRONT_MM, MAX_PASSES, MAX_EDGE_MS = 1.3, 16, 1000.0
MAX_CLUSTER_COUNT, SMOOTHING_PASSES = 25_000, 2


@dataclass(frozen=True, eq=False)
class ClusterGraph:
    """Nodes are numbered in the order of `array[tissue.mask]`. Lengths are in mm, and edges lead both ways."""

    node_points: np.ndarray
    clusters: np.ndarray  # of each node
    centres: np.ndarray  # the node that represents each cluster
    points: np.ndarray
    edges: scipy.sparse.csr_array
    sources: np.ndarray  # of each edge, whose target is in `edges.indices`
    lengths: np.ndarray
    averaging: scipy.sparse.csr_array  # of each node with its neighbours

    def compute_times(self, costs: np.ndarray, starts: np.ndarray, start_times: np.ndarray) -> np.ndarray:
        """Return each cluster's earliest time from the clusters `starts`, or infinity. Each edge takes `costs` ms."""
        count = len(self.points)
        indices = np.concatenate([self.edges.indices, starts], dtype=np.int32)
        pointers = np.append(self.edges.indptr, np.int32(len(indices)))
        graph = scipy.sparse.csr_array((np.append(costs, start_times + 1), indices, pointers), (count + 1,) * 2)
        return scipy.sparse.csgraph.dijkstra(graph, indices=count)[:count] - 1

    def interpolate_times(self, times: np.ndarray) -> np.ndarray:
        """Return the clusters' `times` at each node."""
        values = times[self.clusters].astype(np.float32)
        for _ in range(SMOOTHING_PASSES):
            values = self.averaging @ values
        return values


@cache_by_identity
def get_cluster_graph(tissue: Tissue) -> ClusterGraph:
    nodes, pairs = np.flatnonzero(tissue.mask), tissue.compute_isotropic_links()[0]
    node_points, count = tissue.locate_nodes(nodes), len(nodes)
    pairs = (np.cumsum(tissue.mask.ravel(), dtype=np.int32) - 1)[pairs]
    side = max(2, math.ceil((count / MAX_CLUSTER_COUNT) ** (1 / (2 if tissue.is_thin else 3)) - 0.1))
    indices = np.argwhere(tissue.mask) if tissue.is_grid else node_points / (tissue.voxel_mm or 1)
    boxes = indices // side
    # A box that a scar or a cavity divides holds several clusters.
    clusters = label_components(pairs[(boxes[pairs[:, 0]] == boxes[pairs[:, 1]]).all(1)], count)
    sizes = np.bincount(clusters)
    points = np.stack([np.bincount(clusters, own) for own in node_points.T], 1) / sizes[:, None]
    by_distance = np.argsort(np.square(node_points - points[clusters]).sum(1), kind="stable")
    centres = by_distance[np.unique(clusters[by_distance], return_index=True)[1]]

    adjacency = _build_adjacency(clusters[pairs], len(sizes))
    edges = (two_steps := adjacency @ adjacency) @ two_steps
    sources = np.repeat(np.arange(len(sizes), dtype=np.int32), np.diff(edges.indptr))
    points = points.astype(np.float32)
    lengths = np.linalg.norm(points[edges.indices] - points[sources], axis=1)
    averaging = _build_adjacency(pairs, count).astype(np.float32)
    averaging = scipy.sparse.diags_array(1 / averaging.sum(1)) @ averaging
    return ClusterGraph(node_points, clusters, centres, points, edges, sources, lengths, averaging.tocsr())


def get_velocities(tissue: Tissue, cell: IonicModel) -> tuple[float, float]:
    """Return the conduction velocities along and across the fibres in mm/ms: those assigned, or those on a cable."""
    require_physical(tissue, cell)
    diffusivities = tissue.d_along, tissue.d_along if tissue.fibres is None else tissue.d_across
    along, across = tissue.velocity or (
        measure_cable_velocity(select_reference_cell(cell, tissue.mask), tissue.spacing, own) for own in diffusivities
    )
    if not (along and across):
        raise InputError(f"No wave of {cell} propagates on this tissue. Raise its diffusivity.")
    return along / 100, across / 100


@cache_by_identity
def get_edge_costs(tissue: Tissue, along: float, across: float) -> np.ndarray:
    """Return the time in ms through the muscle along each edge, as the mean for the tensors at its two ends."""
    graph, nodes = get_cluster_graph(tissue), np.flatnonzero(tissue.mask)
    fibres, (rows, columns) = np.zeros((len(nodes), 3), np.float32), np.triu_indices(3)
    if tissue.fibres is not None and tissue.dimensions == 3:
        fibres[:] = tissue.get_world_fibres(nodes)
    elif tissue.fibres is not None:
        fibres[:, 1::-1] = tissue.fibres.reshape(-1, 2)[nodes]
    squares = across**2 * (rows == columns) + (along**2 - across**2) * fibres[:, rows] * fibres[:, columns]
    squares *= 1 if tissue.diffusivity_map is None else tissue.diffusivity_map.ravel()[nodes, None]
    # A front is too thick to follow one layer of a wall, and so moves at the mean squared velocity around it.
    for _ in range(0 if tissue.is_thin else min(MAX_PASSES, round(3.5 * (FRONT_MM / tissue.spacing) ** 2))):
        squares = graph.averaging @ squares
    tensors = np.empty((len(graph.points), 3, 3))
    means = np.stack([np.bincount(graph.clusters, own) for own in squares.T], 1) / np.bincount(graph.clusters)[:, None]
    tensors[:, rows, columns] = tensors[:, columns, rows] = means
    metrics = np.linalg.inv(tensors + 1e-12 * np.eye(3)).astype(np.float32)
    steps, costs = graph.points[graph.edges.indices] - graph.points[graph.sources], np.zeros(len(graph.lengths))
    for end in (graph.sources, graph.edges.indices):
        terms = (
            steps[:, i] * steps[:, j] * (metrics[:, i, j] * (2 - (i == j)))[end]
            for i, j in zip(rows, columns, strict=True)
        )
        costs += np.sqrt(np.maximum(sum(terms), 1e-12)) / 2
    return np.where(costs < MAX_EDGE_MS, costs, np.inf)


def _build_adjacency(pairs: np.ndarray, count: int) -> scipy.sparse.csr_array:
    links = scipy.sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return links + links.T + scipy.sparse.eye_array(count, dtype=bool, format="csr")
