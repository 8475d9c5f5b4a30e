"""Denoising, inpainting and extrapolation of any movie, validated on its own held-out samples."""
