"""The napari plugin of cardioviz."""
