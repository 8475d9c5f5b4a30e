from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name

from napari_cardioviz.panel import Panel
from napari_cardioviz.reading import READER_SUFFIXES
from napari_cardioviz.start import PANELS


def test_every_command_resolves_and_the_start_panel_lists_every_panel():
    contributions = PluginManifest.from_distribution("cardioviz").contributions
    commands = {command.id: import_python_name(command.python_name) for command in contributions.commands}
    assert all(issubclass(commands[widget.command], Panel) for widget in contributions.widgets)
    assert {widget.display_name for widget in contributions.widgets} == {"Start", *PANELS}
    (reader,) = contributions.readers
    assert {pattern[1:] for pattern in reader.filename_patterns} == set(READER_SUFFIXES)
