"""The panels for loaded cell models: one paced cell, and a live sheet."""
