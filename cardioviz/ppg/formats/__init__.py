"""Readers for the file formats of PPG devices and databases."""
