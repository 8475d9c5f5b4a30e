"""Training of the sheet, bulk and heart networks."""
