"""`explain`: a model's proxies and drivers, and what its rules cost."""
