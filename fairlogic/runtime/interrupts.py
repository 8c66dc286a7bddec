"""Ctrl-C as a request to finish with the best so far, for work that an exception would leave broken."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Searches look at this between their steps.
STOP_REQUEST = threading.Event()


@contextmanager
def stopping_on_ctrl_c() -> Iterator[None]:
    """Let the first Ctrl-C set `STOP_REQUEST`. A second one interrupts as usual."""
    usual = signal.getsignal(signal.SIGINT)
    can_handle = threading.current_thread() is threading.main_thread() and callable(usual)

    def request_stop(_number: int, _frame: object) -> None:
        STOP_REQUEST.set()
        signal.signal(signal.SIGINT, usual)

    if can_handle:
        signal.signal(signal.SIGINT, request_stop)
    try:
        yield
    finally:
        if can_handle:
            signal.signal(signal.SIGINT, usual)
        STOP_REQUEST.clear()
