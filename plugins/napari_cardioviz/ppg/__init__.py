"""The PPG panel."""
