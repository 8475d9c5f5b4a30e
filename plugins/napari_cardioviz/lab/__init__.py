"""The lab: the solver and the diffusion model side by side."""
