"""Learns small rule models: an actor-critic search over lists of clauses."""
