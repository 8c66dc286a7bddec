"""A program, bound to its data and to the one scorer that decides its rows."""
