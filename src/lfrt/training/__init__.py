"""Rendered scenes, and training on them."""
