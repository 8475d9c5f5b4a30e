"""Grids, particles, ventricles and fibres, and the readers of meshes and masks."""
