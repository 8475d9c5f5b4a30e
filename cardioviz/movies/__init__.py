"""Movies and states, and their readers."""
