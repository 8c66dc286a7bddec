"""Proofs and conditions for linear models."""
