"""Simulated specimens for the demo, tests and benchmarks."""
