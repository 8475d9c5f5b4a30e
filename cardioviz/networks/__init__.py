"""The wave networks, their sampler and their weights."""
