"""The parts of a certificate. Each makes its own facts, and finds them again for `recheck`."""
