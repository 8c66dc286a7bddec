"""Searches for single clauses that explain the errors of a model, on relations or on a table."""
