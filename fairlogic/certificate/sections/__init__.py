"""The sections of a certificate. Each makes its own JSON, and re-checks it."""
