"""Trains a copy of a model on other rows, in the way of its library. The model itself is never changed."""
