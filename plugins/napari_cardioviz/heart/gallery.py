"""A row of generated hearts to pick from."""

import numpy as np
from qtpy.QtCore import QSignalBlocker, QSize
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

import cardioviz as cv
from cardioviz.extension import render_thumbnail

ICON_SIZE = 56


class Gallery(QListWidget):
    def __init__(self) -> None:
        super().__init__(viewMode=QListView.ViewMode.IconMode, movement=QListView.Movement.Static)
        self.setIconSize(QSize(ICON_SIZE, ICON_SIZE))
        self.setFixedHeight(ICON_SIZE + 32)
        self.setToolTip("Click a heart to run it.")
        self._icons: dict[cv.Heart, QIcon] = {}

    def show_hearts(self, lesion_counts: dict[cv.Heart, int], selected: cv.Heart | None) -> None:
        """Show the hearts with their numbers of lesions, without signalling a new selection."""
        self._icons = {heart: self._icons.get(heart) or _make_icon(heart) for heart in lesion_counts}
        with QSignalBlocker(self):
            self.clear()
            for heart, count in lesion_counts.items():
                name = "run" if not heart.trust else f"seed {heart.seed}" if heart.trust.accepted else "rejected"
                item = QListWidgetItem(self._icons[heart], f"{name} ({count})" if count else name, self)
                item.setToolTip(f"{heart.trust or 'No verdict'}\nLesions: {count}")
                if heart is selected:
                    self.setCurrentItem(item)


def _make_icon(heart: cv.Heart) -> QIcon:
    picture = np.ascontiguousarray(render_thumbnail(heart.tissue, heart.state))
    image = QImage(picture.data, *picture.shape[1::-1], picture.strides[0], QImage.Format.Format_RGB888)
    icon = QIcon()
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):  # Qt would tint the selected one
        icon.addPixmap(QPixmap.fromImage(image), mode)
    return icon
