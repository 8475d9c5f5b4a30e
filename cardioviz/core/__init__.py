"""Errors, units, parameters, progress, and the verdict with its calibration."""
