"""The parts of a certificate that inform its reader and decide nothing. Each makes and re-checks itself."""
