"""Protocols and monodomain solvers."""
