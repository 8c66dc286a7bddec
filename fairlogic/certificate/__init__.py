"""Certificates: their pages, their folder, and the re-checker, which imports no engine."""
