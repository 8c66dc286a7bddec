"""Tree models and rule models, read into one neutral ensemble over the user's own columns."""
