"""The aggregates, and how each is read from what was counted."""
