"""Learns a points card from a table."""
