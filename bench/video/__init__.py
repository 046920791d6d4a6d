"""Simulated passes of a camera, and the race against a tracker on them."""
