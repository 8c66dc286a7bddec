"""`explain`: a model's proxies, the drivers of its gaps, and what its rules cost."""
