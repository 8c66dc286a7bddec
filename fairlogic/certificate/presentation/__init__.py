"""What the templates show of a document. What a released format shows never changes."""
