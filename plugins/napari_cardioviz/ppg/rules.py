"""The tab with the acceptance rule's controls, the entropy histogram and the episode list."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox, FloatSlider
from qtpy.QtWidgets import QListWidget, QWidget

import cardioviz as cv
from cardioviz.extension import get_parameters, ppg_summary
from napari_cardioviz.forms import Column, Heading, Row, field, set_value_silently
from napari_cardioviz.ppg.charts import EntropyHistogram

MAX_EPISODES = 2000


class RuleControls(QWidget):
    """`on_change` receives the keywords of `Screening.judged`."""

    def __init__(self, viewer: Any, on_change: Callable[..., None]) -> None:
        super().__init__()
        options, self._on_change = get_parameters(cv.ppg.screen), on_change
        self.histogram, self.episodes = EntropyHistogram(viewer), QListWidget()
        self.threshold, self.noise = (
            FloatSlider(max=maximum, step=0.01, label=options[name].label, tooltip=options[name].help)
            for name, maximum in (("threshold", 1), ("noise", 0.5))
        )
        self.threshold.changed.connect(lambda value: self._set_rule(threshold=value))
        choices = [("", None), *((f"{value}%", value / 100) for value in (100, 90, 75, 50, 25))]
        self.retain = ComboBox(choices=choices, label=options["retain"].label, tooltip=options["retain"].help)
        self.retain.changed.connect(lambda value: self._set_rule(retain=value))
        self.costs = {
            name: field(parameter, self._set_costs) for name, parameter in get_parameters(cv.ppg.Costs).items()
        }
        layout = Row()
        layout.addWidget(self.histogram, 3)
        layout.addLayout(Column(Row(self.threshold), Row(self.retain), Row(*self.costs.values()), Row(self.noise)), 4)
        layout.addLayout(Column(Heading("AF episodes"), self.episodes), 2)
        self.setLayout(Column(layout, margin=2))

    def _set_rule(self, **rule: Any) -> None:
        set_value_silently(self.retain, rule.get("retain"))
        self._on_change(**rule)

    def _set_costs(self, _: float) -> None:
        self._set_rule(costs=cv.ppg.Costs(**{name: control.value for name, control in self.costs.items()}))

    def show_screening(self, result: cv.ppg.Screening) -> None:
        set_value_silently(self.threshold, round(result.threshold, 2))
        for name, control in self.costs.items():
            set_value_silently(control, getattr(result.rule, name, control.value))
        self.histogram.show_screening(result)
        self.episodes.clear()
        self.episodes.addItems(ppg_summary.describe_episodes(result, MAX_EPISODES))
