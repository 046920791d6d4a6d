"""Latency, throughput, start-up time, memory and power of a model on this machine."""
