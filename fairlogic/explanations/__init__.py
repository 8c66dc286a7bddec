"""What a model's inputs give away, and how much each adds to a difference in its answers."""
