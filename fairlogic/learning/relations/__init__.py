"""Learns clauses over relations."""
