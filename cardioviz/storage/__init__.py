"""Atomic writes, and the saved format with its stable tags and migrations."""
