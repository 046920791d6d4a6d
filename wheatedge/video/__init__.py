"""Counting each head once from a moving camera."""
