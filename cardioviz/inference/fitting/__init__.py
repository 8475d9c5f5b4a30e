"""The fit of a cell and a tissue to a paced recording."""
