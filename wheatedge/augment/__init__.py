"""Augmentation recipes, and the plans drawn from them."""
