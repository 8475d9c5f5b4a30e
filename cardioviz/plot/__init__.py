"""Holds `regimes` alone, whose path is public. It belongs to the layer of `viz`."""
