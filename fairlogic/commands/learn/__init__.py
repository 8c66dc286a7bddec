"""`learn`, for rules and for weights alone."""
