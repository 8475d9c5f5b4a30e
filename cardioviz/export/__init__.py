"""Videos, VTK series and arrays."""
