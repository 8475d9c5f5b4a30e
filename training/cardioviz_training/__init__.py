"""Data for training and scoring the networks. The library never imports this package."""
