"""Proofs, margins and shares of the domain for dense ReLU networks."""
