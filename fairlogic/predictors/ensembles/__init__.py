"""Tree, linear and rule models, read into a neutral form over the user's own columns."""
