"""All runs of a job end to end in flat tensors, so that one launch steps them all."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from cardioviz.core.errors import ResourceError
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.solvers.grid import Grid
from cardioviz.simulation.solvers.job import Job
from cardioviz.simulation.solvers.layout import IsotropicSheet, Layout, build_linked_layout
from cardioviz.simulation.solvers.layout_cache import get_layout
from cardioviz.simulation.solvers.links import Links

WIDTH = 16  # nodes in a block: half a warp
MAX_INDEX = 2**31 - 1
_layouts: WeakKeyDictionary[Tissue, Layout] = WeakKeyDictionary()


class Graph(NamedTuple):
    """The runs' `Links`, joined. `runs` names each block's run, and `maps` is each node's parameters, or empty."""

    blocks: Tensor
    runs: Tensor
    terms: Tensor
    shifts: Tensor
    weights: Tensor
    maps: Tensor


class PackedJob:
    def __init__(self, job: Job, device: str) -> None:
        self.job, self.device = job, device
        self.tissues = {tissue: index for index, tissue in enumerate(dict.fromkeys(job.tissues))}
        self.grid = Grid(
            job.tissues[0].shape, WIDTH, max(get_layout(tissue).slab_planes for tissue in self.tissues) + 2
        )
        if len(job.tissues) * self.grid.size > MAX_INDEX:
            raise ResourceError(f"A GPU takes {MAX_INDEX // self.grid.size} such runs at once. Split the batch.")
        self.masks = self._expand_to_runs([tissue.mask for tissue in self.tissues])
        self.voltage, self.recovery = torch.zeros(
            2, len(job.tissues) * self.grid.size, dtype=torch.float32, device=device
        )
        for name, flat in zip(job.models[0].state_names, (self.voltage, self.recovery), strict=True):
            self.view_nodes(flat)[:] = self.to_tensor([state[name] for state in job.states]) * self.masks
        # A model that varies has its parameters in `graph.maps`.
        cells = [[np.max(value) for value in model.parameters.values()] for model in job.models]
        self.cells = self.to_tensor(cells, np.float32)

    def to_tensor(self, values: object, dtype: type | None = None) -> Tensor:
        return torch.from_numpy(np.array(values, dtype)).to(self.device)

    def _expand_to_runs(self, by_tissue: list[np.ndarray]) -> Tensor:
        return self.to_tensor(by_tissue)[[self.tissues[tissue] for tissue in self.job.tissues]]

    def view_nodes(self, flat: Tensor) -> Tensor:
        """Return a view of `flat` as (run, *grid)."""
        return self.grid.view_nodes(flat.view(-1, self.grid.size))

    @property
    def is_isotropic_sheets(self) -> bool:
        is_isotropic = all(isinstance(get_layout(tissue).coupling, IsotropicSheet) for tissue in self.tissues)
        return is_isotropic and all(model.is_uniform for model in self.job.models)

    @cached_property
    def graph(self) -> Graph:
        blocks, terms, shifts, weights, term_count = [], [], [], [], 0
        for tissue in self.tissues:
            if tissue not in _layouts:
                _layouts[tissue] = build_linked_layout(tissue, WIDTH)
            layout = _layouts[tissue]
            links = cast(Links, layout.coupling)
            blocks.append(layout.blocks - layout.grid.origin + self.grid.origin)
            terms.append(links.terms + term_count)
            shifts.append(links.shifts)
            weights.append(links.weights)
            term_count += len(links.shifts)
        if sum(map(len, weights)) > MAX_INDEX:
            raise ResourceError("These tissues have more links than a GPU takes at once. Split the batch.")
        order = [self.tissues[tissue] for tissue in self.job.tissues]
        runs = np.repeat(np.arange(len(order)), [len(blocks[index]) for index in order])
        maps = np.zeros((0, self.cells.shape[1]))
        if not all(model.is_uniform for model in self.job.models):
            by_run = [
                [self.grid.flatten(value, padding=np.max(value)) for value in model.parameters.values()]
                for model in self.job.models
            ]
            maps = np.ascontiguousarray(np.concatenate(by_run, axis=1).T)
        return Graph(
            self.to_tensor(np.concatenate([blocks[index] for index in order]) + runs * self.grid.size, np.int32),
            self.to_tensor(runs, np.int32),
            self.to_tensor(np.concatenate([terms[index] for index in order]), np.int32),
            self.to_tensor(np.concatenate(shifts), np.int32),
            self.to_tensor(np.concatenate(weights)),
            self.to_tensor(maps, np.float32),
        )

    def get_sheet_coupling(self) -> tuple[Tensor, Tensor]:
        """Return each node's neighbour count as (run, y, x), and each run's link weight."""
        counts = [get_layout(tissue).grid.view_nodes(get_layout(tissue).coupling.neighbours) for tissue in self.tissues]  # type: ignore[union-attr]
        weights = [get_layout(tissue).coupling.weight for tissue in self.job.tissues]  # type: ignore[union-attr]
        return self._expand_to_runs(counts), self.to_tensor(weights, np.float32)


Stepper = Callable[[int], None]  # advances a `PackedJob` in place by a number of steps
