"""Races of whole detectors: accuracy against training time, and against latency."""
