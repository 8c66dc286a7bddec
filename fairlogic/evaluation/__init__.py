"""Judges a line over rows, samples or all inputs."""
