"""Reads a model, through its wrappers and pipelines, as one of the `forms`."""
