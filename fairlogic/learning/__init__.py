"""`learn`: a few readable rules, or new weights, that meet a policy."""
