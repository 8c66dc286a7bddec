"""Text to syntax trees to checked programs; the printer; diagnostics."""
