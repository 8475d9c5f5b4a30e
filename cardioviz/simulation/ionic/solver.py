"""A compiled cell model on a tissue, as a run that can be continued and changed."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cardioviz.cells.ionic import IonicModel
from cardioviz.cells.model import Fields
from cardioviz.core.errors import InputError
from cardioviz.core.progress import Progress, Reporter, ignore_progress
from cardioviz.core.resources import require_memory
from cardioviz.geometry.tissue import Tissue
from cardioviz.simulation.ionic.compilation import compile_cell
from cardioviz.simulation.solvers.layout_cache import get_layout

BLOCK_WIDTH, MAX_HOLD_COUNT = 16, 7
STABLE_SHARE = 0.85  # of the longest stable step of diffusion alone
CELL_WORK = 20  # a block's mean cost of a step in the units of `Layout.work`
GPU_STEPS_PER_REPORT = 2000
MAX_VOLTAGE_MV = 500.0
STIMULUS_ROW, TISSUE_ROW, FIRST_STATE_ROW = range(3)


class DivergenceError(InputError):
    """The voltage left every physiological range."""


class Method(NamedTuple):
    """The longest time step in ms, the factor on the cells' error limits, and the type of their states."""

    dt: float
    tolerance: float
    dtype: str


class Pulse(NamedTuple):
    """A `current` in A/F under `mask`, from `time` for `duration` ms."""

    mask: np.ndarray
    time: float
    duration: float
    current: float


class IonicSolver:
    """`dt` must be stable for the tissue, whose nodes are separate cells unless it has a diffusivity."""

    def __init__(
        self,
        tissue: Tissue,
        cell: IonicModel,
        fields: Fields,
        method: Method,
        record: tuple[str, ...] = ("voltage",),
        device: str = "cpu",
    ) -> None:
        from cardioviz.simulation.solvers.cpu import allocate_buffers
        from cardioviz.simulation.solvers.ionic_kernel import FIRST_OUTPUT_ROW, IonicArguments
        from cardioviz.simulation.solvers.lanes import allocate_aligned
        from cardioviz.simulation.solvers.layout import build_linked_layout

        self.tissue, self.method, self.record, self.step_count = tissue, method, record, 0
        self._pulses: list[tuple[int, int, np.ndarray, float]] = []
        self._is_on_gpu = device == "cuda"
        self._layout = layout = (
            build_linked_layout(tissue, BLOCK_WIDTH) if self._is_on_gpu else get_layout(tissue, BLOCK_WIDTH)
        )
        width, block_count, itemsize = layout.grid.width, len(layout.blocks), np.dtype(method.dtype).itemsize
        self._flat_indices = layout.blocks[:, None] + np.arange(width)
        numbers = np.where(tissue.mask, np.arange(1, tissue.mask.size + 1, dtype=np.int32).reshape(tissue.shape), 0)
        self._nodes = layout.grid.flatten(layout.to_grid(numbers), np.int32)[self._flat_indices] - 1
        compiled = compile_cell(cell, record, method.dtype, width)
        row_count, exchange_rows = len(compiled.step.memory), FIRST_OUTPUT_ROW + len(record)
        require_memory(
            self._nodes.size * (2 * itemsize * row_count + 4 * exchange_rows),
            f"{cell.name} on {np.count_nonzero(tissue.mask):,} nodes",
            lambda share: f"{share:.0%} of them would fit. Use a smaller tissue or a wider spacing.",
        )
        self._memory = allocate_aligned(self._nodes.size * row_count * itemsize // 4).view(method.dtype)
        self._memory = self._memory.reshape(block_count, row_count, width)
        self._memory[:, TISSUE_ROW] = self._nodes >= 0
        voltage, spare, _ = allocate_buffers(layout.grid.size)
        exchange, clocks = allocate_aligned(self._nodes.size * exchange_rows), np.zeros((block_count, 2), np.float32)
        parts = layout.blocks, layout.slab_blocks, (0,) * width, layout.coupling, np.float32(method.dt), exchange
        stable_steps = int(STABLE_SHARE / max(method.dt * layout.max_weight_sum, 1e-9))
        max_hold_count = 0 if tissue.affine is None else max(0, min(MAX_HOLD_COUNT, stable_steps - 1))
        holds = (
            allocate_aligned(self._nodes.size * bool(max_hold_count)),
            np.zeros(block_count, np.uint8),
            max_hold_count,
        )
        self._run = IonicArguments(
            voltage, spare, *parts, exchange_rows * width, clocks, (0,) * 4, (0,) * 3, 0, 0, *holds
        )
        self.set_cell(cell)
        self.set_fields(fields)

    @property
    def time(self) -> float:
        return self.step_count * self.method.dt

    def set_cell(self, cell: IonicModel) -> None:
        """Continue with other parameters of the same model. Other values of the same ones need no compilation."""
        self.cell, width = cell, len(self._run.lanes)
        self._compiled = compiled = compile_cell(cell, self.record, self.method.dtype, width)
        values = [self.method.dt, self.method.tolerance, *cell.parameters.values()]
        self._parameters = np.empty((1 if cell.is_uniform else len(self._nodes), len(values), width), self.method.dtype)
        for row, value in enumerate(values):
            self._parameters[:, row] = self._to_blocks(value)
        self._buffers = buffers = self._run.exchange, self._memory, self._parameters, compiled.table
        strides = (
            4 * self._run.exchange_stride,
            self._memory[0].nbytes,
            0 if cell.is_uniform else self._parameters[0].nbytes,
        )
        self._run = self._run._replace(
            addresses=tuple(buffer.ctypes.data for buffer in buffers),  # type: ignore[arg-type]
            byte_strides=strides,
            step_function=compiled.step_function,
            output_function=compiled.output_function,
        )
        self._is_rate_stale = True

    def set_fields(self, fields: Fields) -> None:
        """Replace every state, by a number or an array in the tissue's shape."""
        voltage, *others = self.cell.get_state_arrays(fields)
        self._run.voltage[self._flat_indices] = np.where(self._nodes >= 0, self._to_blocks(voltage), 0)
        self._memory[:, FIRST_STATE_ROW:], self._run.clocks[:], self._is_rate_stale = 0, (0, 1), True
        self._run.hold_counts[:] = 0
        for row, values in enumerate(others, FIRST_STATE_ROW):
            self._memory[:, row] = self._to_blocks(values)

    def get_fields(self) -> Fields:
        """Return every state, with its initial value outside the tissue."""
        from cardioviz.simulation.solvers.ionic_kernel import synchronize_cells

        synchronize_cells(self._run, 0)
        initial_values, inside = self.cell.get_initial_fields(), self._nodes >= 0
        rows = [self._run.voltage[self._flat_indices], *self._memory[:, FIRST_STATE_ROW:].swapaxes(0, 1)]
        fields, nodes = {}, self._nodes[inside]
        for (name, value), row in zip(initial_values.items(), rows, strict=False):
            fields[name] = np.full(self.tissue.shape, value, np.float32)
            fields[name].reshape(-1)[nodes] = row[inside]
            if not np.isfinite(fields[name]).all():
                raise DivergenceError(f"{name} of {self.cell.name} diverged by t = {self.time:g} ms.")
        return fields

    def add_pulses(self, pulses: Sequence[Pulse]) -> None:
        """Schedule `pulses`, whose times count from now. Each lasts whole steps, and keeps its charge."""
        dt = self.method.dt
        for mask, time, duration, current in pulses:
            start, length = self.step_count + round(time / dt), max(1, round(duration / dt))
            self._pulses.append((start, start + length, mask, current * duration / (length * dt)))
        self._pulses.sort(key=lambda pulse: pulse[0])

    def advance(self, frame_count: int, steps_per_frame: int, progress: Reporter = ignore_progress) -> Fields:
        """Return the recorded fields now and after each of `frame_count` intervals."""
        from cardioviz.simulation.solvers import cpu
        from cardioviz.simulation.solvers.ionic_kernel import IonicBuffers, record_first_frame

        frames = np.zeros((len(self.record), frame_count + 1, self.tissue.mask.size), np.float32)
        if not self.tissue.mask.all():
            initial_values = self.cell.original.get_initial_fields()
            frames[:] = np.reshape([initial_values.get(name, 0) for name in self.record], (-1, 1, 1))
        buffers, total = IonicBuffers(frames, self._nodes, steps_per_frame), frame_count * steps_per_frame
        record_first_frame(self._run, buffers)
        work, step = self._layout.work + CELL_WORK * len(self._nodes), 0
        steps_per_report = GPU_STEPS_PER_REPORT if self._is_on_gpu else max(cpu.MAX_DEPTH, cpu.WORK_PER_REPORT // work)
        try:
            while step < total:
                length = min(total - step, self._apply_pulses(step), steps_per_report)
                self._take_steps(buffers, range(step, step + length), work)
                step, self.step_count = step + length, self.step_count + length
                if not abs(self._run.spare if step % 2 else self._run.voltage).max() < MAX_VOLTAGE_MV:
                    raise DivergenceError(f"The voltage of {self.cell.name} diverged by t = {self.time:g} ms.")
                progress(Progress(step / total))
        finally:
            if step % 2:
                self._run = self._run._replace(voltage=self._run.spare, spare=self._run.voltage)
        return dict(zip(self.record, frames.reshape(*frames.shape[:2], *self.tissue.shape), strict=True))

    def _take_steps(self, buffers: Any, steps: range, work: int) -> None:
        from cardioviz.simulation.solvers import cpu

        if not self._is_on_gpu:
            cpu.advance_steps(self._layout, self._run, buffers, steps.start, steps.stop, work)
            return
        from cardioviz.simulation.solvers import ionic_cuda

        kernels = ionic_cuda.build_kernels(
            self._compiled.step_buffers, self._compiled.output_buffers, self.method.dtype
        )
        ionic_cuda.advance_steps(kernels, self._run, self._buffers, buffers, steps)

    def _apply_pulses(self, step: int) -> int:
        """Switch the pulses that start or stop now, and return the number of steps until the next switch."""
        from cardioviz.simulation.solvers.ionic_kernel import synchronize_cells

        now = self.step_count
        started = list(itertools.takewhile(lambda pulse: pulse[0] <= now, self._pulses))
        active = [pulse for pulse in started if pulse[1] > now]
        if any(now in pulse[:2] for pulse in started):
            synchronize_cells(self._run, step)  # the ions that the earlier current carried
            self._memory[:, STIMULUS_ROW] = sum(current * self._to_blocks(mask) for *_, mask, current in active)
            self._is_rate_stale = True
        if self._is_rate_stale:
            synchronize_cells(self._run, step)
            self._is_rate_stale = False
        self._pulses[: len(started)] = active
        switches = [pulse[1] for pulse in active] + [pulse[0] for pulse in self._pulses[len(active) :][:1]]
        return min(switches, default=2**62) - now

    def _to_blocks(self, values: Any) -> Any:
        """A lane outside the tissue takes the values of a node within it."""
        if np.size(values) == 1:
            return np.ravel(values)[0]
        return np.ravel(values)[np.where(self._nodes >= 0, self._nodes, self._nodes.max())]
