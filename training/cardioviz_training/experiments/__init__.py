"""The experiments of Baranwal et al. (2023), through the public functions."""
