"""What every engine needs in order to run: a time budget, and a compiler for its kernels."""
