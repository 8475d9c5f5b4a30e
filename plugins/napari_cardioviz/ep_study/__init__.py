"""The heart panel: an electrophysiology study in ms and mm."""
