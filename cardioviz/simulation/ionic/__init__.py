"""Runs of cell models in ms, mm and mV: the solver, its accuracy, and the calibration of tissue."""
