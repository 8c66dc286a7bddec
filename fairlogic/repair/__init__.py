"""Trains a model again on augmented rows, until its policy holds or it stops improving."""
