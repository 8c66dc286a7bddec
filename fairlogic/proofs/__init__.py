"""Checks proofs. It shares no code with the provers."""
