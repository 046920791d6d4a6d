"""Pixel work on plain arrays, for CUDA and the CPU."""
