"""Checks proofs about dense ReLU networks. It is compiled, since a proof may have a million boxes."""
