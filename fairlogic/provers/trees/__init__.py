"""Proves where a tree ensemble's class does not depend on some columns, and finds conditions that say so."""
