"""Conversion of camera counts to normalised voltage, for measurement and inpainting."""
