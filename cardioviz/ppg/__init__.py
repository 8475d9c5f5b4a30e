"""Screening of photoplethysmograms (PPG) for arrhythmias. A research tool, not a medical device.

>>> import cardioviz as cv
>>> result = cv.ppg.screen(cv.ppg.simulate("af", minutes=2))  # or cv.ppg.read("night.edf")
>>> result.burden
1.0
"""

from cardioviz.core.entropy import Costs
from cardioviz.ppg.pipeline import screen
from cardioviz.ppg.reading import read
from cardioviz.ppg.recording import Recording
from cardioviz.ppg.screening import Screening
from cardioviz.ppg.simulator import simulate

__all__ = ["Costs", "Recording", "Screening", "read", "screen", "simulate"]
