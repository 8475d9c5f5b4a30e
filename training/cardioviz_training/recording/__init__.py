"""Training of the network that restores recordings."""
