"""The `fairlogic` command."""

import gc
import os


def main() -> None:
    # Imports make many objects and little garbage; sweeping them is a fifth of a short run.
    gc.set_threshold(500_000)
    # OpenBLAS's idle threads would otherwise spin on the cores that the work needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    from fairlogic.cli.main import app

    try:
        app(prog_name="fairlogic")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
