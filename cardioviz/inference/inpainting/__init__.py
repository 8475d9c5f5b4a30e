"""Inpainting of movies, and reconstruction of a wall from its surfaces."""
