"""Figures and 3D scenes."""
