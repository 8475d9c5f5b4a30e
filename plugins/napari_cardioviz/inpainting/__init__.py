"""The panels that estimate what was not measured: inpainting and reconstruction."""
