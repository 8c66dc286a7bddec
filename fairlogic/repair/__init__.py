"""Trains a model again, on augmented or reweighed rows, until its policy holds or it stops improving."""
