"""Timing, device telemetry and races against peers."""
