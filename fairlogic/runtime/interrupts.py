"""Ctrl-C as a request to finish with the best so far."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# Searches look at this between their steps.
STOP_REQUEST = threading.Event()


@dataclass
class Ending:
    """How a block under `until_ctrl_c` ended."""

    is_interrupted: bool = False


@contextmanager
def until_ctrl_c() -> Iterator[Ending]:
    """Let Ctrl-C end the block and nothing else, so that the caller keeps what the block has found."""
    ending = Ending()
    try:
        yield ending
    except KeyboardInterrupt:
        ending.is_interrupted = True


@contextmanager
def deferring_ctrl_c() -> Iterator[None]:
    """Let the first Ctrl-C set `STOP_REQUEST`, for work that an exception would leave broken.

    A second one interrupts as usual.
    """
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
