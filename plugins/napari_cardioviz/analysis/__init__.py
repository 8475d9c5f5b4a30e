"""The analysis panel, which measures any movie."""
