"""A verdict label for panels that cover the canvas, on which napari would draw its notifications."""

import html
from typing import Any

from napari.utils.notifications import notification_manager
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLabel

from cardioviz.extension import colours

NOTICE_TIMEOUT_MS = 8000


class VerdictLabel(QLabel):
    """Shows a result's verdict, and napari's notifications while it is visible.

    An error replaces the verdict until it is dismissed or a new result arrives. Otherwise the verdict of the previous
    result would read as that of the input that failed.
    """

    _notified = Signal(object)  # a notification can come from any thread

    def __init__(self, text: str = "") -> None:
        super().__init__(text, wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self._verdict, self._subject = text, ""
        self._timer = QTimer(self, singleShot=True, interval=NOTICE_TIMEOUT_MS, timeout=self._dismiss_notice)
        self.linkActivated.connect(self._dismiss_notice)
        self._notified.connect(self._show_notice)
        self._has_error = False

    def show_verdict(self, text: str, subject: str = "") -> None:
        """Show rich `text` about the result that the plain text `subject` names."""
        self._verdict, self._subject = text, subject
        self._dismiss_notice()

    def _dismiss_notice(self, *_: Any) -> None:
        self._has_error = False
        self.setText(self._verdict)

    def _show_notice(self, notification: Any) -> None:
        message = html.escape(str(notification.message), quote=False)
        if notification.severity == "error":
            self._timer.stop()
            self._has_error = True
            shown = f"Still shown: {html.escape(self._subject)}. " if self._subject else ""
            heading = f'<b style="color: {colours.STATUS_COLOURS["wrong"]}">Error.</b>'
            link = f'<a href="dismiss" style="color: {colours.STATUS_COLOURS["carried"]}">Dismiss</a>'
            self.setText(f"{heading} {message} {shown}{link}")
        elif notification.severity != "debug" and not self._has_error:
            self.setText(f"{self._verdict}<br><i>{message}</i>")
            self._timer.start()

    def _on_notification(self, notification: Any) -> None:
        self._notified.emit(notification)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        notification_manager.notification_ready.connect(self._on_notification)

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        notification_manager.notification_ready.disconnect(self._on_notification)
