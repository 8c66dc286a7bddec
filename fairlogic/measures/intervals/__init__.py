"""How far a term can move: by chance, and through unknown outcomes."""
