"""Training and evaluation of the PPG networks."""
