"""A result's table and curves."""

from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QTableView

from cardioviz.extension import colours
from napari_cardioviz.plots import ThemedPlot

DISPLAY_ROLE = Qt.ItemDataRole.DisplayRole
MAX_ROW_COUNT = 100_000  # Qt stores a header section for each row; an export has all rows


class TableModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.table = pd.DataFrame()

    def set_table(self, table: pd.DataFrame) -> None:
        self.beginResetModel()
        self.table = table
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return min(len(self.table), MAX_ROW_COUNT)

    def columnCount(self, parent: Any = None) -> int:
        return self.table.shape[1]

    def data(self, index: QModelIndex, role: int = DISPLAY_ROLE) -> str | None:
        if role != DISPLAY_ROLE:
            return None
        value = self.table.iat[index.row(), index.column()]
        return f"{value:.5g}" if isinstance(value, float | np.floating) else str(value)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY_ROLE) -> str | None:
        is_column_title = role == DISPLAY_ROLE and orientation == Qt.Orientation.Horizontal
        return str(self.table.columns[section]) if is_column_title else None


class TableView(QTableView):
    def __init__(self) -> None:
        super().__init__(selectionBehavior=QTableView.SelectionBehavior.SelectRows, minimumHeight=80)
        self.table_model = TableModel()
        self.setModel(self.table_model)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.horizontalHeader().setResizeContentsPrecision(20)

    def show_table(self, table: pd.DataFrame | None) -> None:
        if table is not self.table_model.table:
            self.table_model.set_table(pd.DataFrame() if table is None else table)
            self.resizeColumnsToContents()


class CurvePlot(ThemedPlot):
    def __init__(self, viewer: Any, **options: Any) -> None:
        super().__init__(viewer, "", "", **options)
        self.addLegend(offset=(-1, 1), labelTextSize="7pt", verSpacing=-8)

    def show_curves(self, table: pd.DataFrame, is_scatter: bool) -> None:
        self.clear()
        (x_name, *names), palette = table.columns, colours.LEAD_COLOURS
        for index, name in enumerate(names):
            colour = palette[index] if index < len(palette) else pg.intColor(index)
            markers = {"pen": None, "symbol": "o", "symbolSize": 5, "symbolBrush": colour}
            style = markers if is_scatter else {"pen": colour}
            self.plot(*table[[x_name, name]].dropna().to_numpy(float).T, name=name if names[1:] else None, **style)
        self.setLabel("bottom", x_name)
        self.setLabel("left", "" if names[1:] else names[0])
