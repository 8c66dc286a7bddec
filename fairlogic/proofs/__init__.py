"""Checks proofs. It shares no code with the provers in `trees` and `linear`."""
