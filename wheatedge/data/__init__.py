"""Labelled images: reading label files and photos."""
