"""Each model library, whole in its module or package, and the table of their records."""
