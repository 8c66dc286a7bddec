"""The `fairlogic` command."""

import gc
import os
import signal
import sys
from contextlib import suppress

_INTERRUPTED = 130


class _CtrlC:
    """The handler of Ctrl-C: it interrupts a running command, and ends the process before and after one."""

    def __init__(self) -> None:
        self.is_command_running = False
        self.was_pressed = False

    def __call__(self, _number: int, _frame: object) -> None:
        self.was_pressed = True
        if self.is_command_running:
            raise KeyboardInterrupt
        # Nothing needs tidying, and a library that is being imported may swallow an exception.
        _say_interrupted()
        os._exit(_INTERRUPTED)


def _say_interrupted() -> None:
    with suppress(OSError):
        os.write(2, b"interrupted\n")


def main() -> None:
    """Set the process up, run the command, and exit with its status."""
    ctrl_c = _CtrlC()
    # A job in the background is started with Ctrl-C ignored, and stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, ctrl_c)
    # Imports make many objects and little garbage; sweeping them is a fifth of a short run.
    gc.set_threshold(500_000)
    # The idle threads of OpenBLAS and OpenMP would otherwise spin on the cores that the work needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from fairlogic.cli.main import app
    from fairlogic.cli.running import guarded_streams, report_unforeseen

    status: int | str | None = 0
    try:
        ctrl_c.is_command_running = True
        with guarded_streams():
            app(prog_name="fairlogic")
    except SystemExit as ending:
        status = ending.code
    except BaseException as failure:
        # Compiled libraries turn Ctrl-C into errors of their own, such as ImportError.
        is_interrupted = ctrl_c.was_pressed or isinstance(failure, KeyboardInterrupt)
        status = _INTERRUPTED if is_interrupted else report_unforeseen(failure)
    finally:
        ctrl_c.is_command_running = False
        gc.freeze()
    if status == _INTERRUPTED:
        _say_interrupted()
        with suppress(OSError):
            sys.stdout.flush()
        # A solver's thread may take seconds to notice that it was cancelled.
        os._exit(_INTERRUPTED)
    sys.exit(status)


if __name__ == "__main__":
    main()
