"""The model's view of a table: the rows as the user's own code would give them to it."""
