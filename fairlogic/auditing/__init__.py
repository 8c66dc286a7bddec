"""The jobs that measure a model as it is: `check`, `mine`, `search` and `compare`."""
