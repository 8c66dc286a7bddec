"""The spaces of rule lists, for tables and for relations, and the searches over them."""
