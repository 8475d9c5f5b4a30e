"""The heart panel: generated ventricles beside their evolution, in PyVista."""
