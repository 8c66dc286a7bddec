"""Checks proofs about tree ensembles. It shares no code with the prover in `trees`."""
