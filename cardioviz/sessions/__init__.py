"""Live runs with their history and undo, shared by the desktop and the notebook."""
