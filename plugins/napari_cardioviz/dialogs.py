"""File dialogs."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

Formats = dict[str, Collection[str]]  # the suffixes of each file type, with the default first


def _make_filters(formats: Formats) -> dict[str, Collection[str]]:
    return {f"{name} (*{' *'.join(suffixes)})": suffixes for name, suffixes in formats.items()}


def show_open_dialog(
    parent: QWidget, title: str, formats: Formats, read: Callable[..., None], multiple: bool = False
) -> None:
    """Call `read` with the selected path, or with a list of paths if `multiple`."""
    dialog = QFileDialog.getOpenFileNames if multiple else QFileDialog.getOpenFileName
    if selected := dialog(parent, title, "", ";;".join([*_make_filters(formats), "All files (*)"]))[0]:
        read([Path(name) for name in selected] if multiple else Path(selected))


def complete_suffix(name: str, suffixes: Sequence[str]) -> tuple[Path, bool]:
    """Append `suffixes[0]` to a `name` that has none of them. Return the path, and whether it may be overwritten.

    A dialog has confirmed overwriting only the name as it was typed.
    """
    has_suffix = Path(name).suffix.lower() in suffixes
    return Path(name if has_suffix else name + suffixes[0]), has_suffix


def show_save_dialog(parent: QWidget, title: str, stem: str, formats: Formats, write: Callable[..., None]) -> None:
    """Call `write(path, overwrite)` with the selected path."""
    filters = _make_filters(formats)
    name, selected_filter = QFileDialog.getSaveFileName(parent, title, stem, ";;".join(filters))
    if name:
        all_suffixes = [suffix for suffixes in formats.values() for suffix in suffixes]
        write(*complete_suffix(name, [*filters.get(selected_filter, ()), *all_suffixes]))
