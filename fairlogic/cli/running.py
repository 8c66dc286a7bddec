"""Runs one command: progress and errors to standard error, the result to standard output."""

from __future__ import annotations

import io
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from threading import Event, Thread
from typing import Any, NoReturn, TextIO

from fairlogic.language.codes import Code
from fairlogic.language.conflicts import InfeasibleError
from fairlogic.language.diagnostics import InputError, first_line, refusal
from fairlogic.results.base import Result
from fairlogic.results.tools import Edited, Tour
from fairlogic.runtime.context import Progress
from fairlogic.runtime.version import RESULT_FORMAT

_FAILED = 1
_BAD_INPUT = 2
INTERRUPTED = 130
_QUIET_SECONDS = 2.0
_TRACEBACK = "FAIRLOGIC_TRACEBACK"


def run(command: Callable[[Progress], Result | Tour | Edited], as_json: bool) -> NoReturn:
    """Run `command`, print its result or its errors, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # What a user's model prints must not end up inside the JSON document.
        with _progress() as progress, redirect_stdout(sys.stderr):
            result = command(progress)
        _print(result, as_json)
    except InputError as failure:
        refuse(failure, as_json)
    except InfeasibleError as failure:
        _stop(f"fail: {failure}", failure.to_dict() if as_json else None, _FAILED)
    sys.exit(result.exit_status)


def _print(result: Result | Tour | Edited, as_json: bool) -> None:
    for found in result.warnings if isinstance(result, Result) else ():
        print(found, file=sys.stderr)
    if as_json:
        _print_json(result.to_dict())
    else:
        from fairlogic.render.terminal import print_result

        print_result(result)


def refuse(failure: InputError, as_json: bool) -> NoReturn:
    """Print the errors, and exit with the status for bad input."""
    document = {
        "format": RESULT_FORMAT,
        "errors": [found.to_dict() for found in failure.diagnostics],
        "doubts": [found.to_dict() for found in failure.diagnostics if found.is_doubt],
    }
    _stop(str(failure), document if as_json else None, _BAD_INPUT)


def report_unforeseen(failure: BaseException) -> int:
    """Say that a command broke down, and give its status. Python's own would be 1, which means `fail`."""
    if os.environ.get(_TRACEBACK):
        traceback.print_exception(failure)
    hint = f"this is a fault in fairlogic or in a library; set {_TRACEBACK}=1 to see where it arose"
    found = refusal(Code.UNFORESEEN, f"the command broke down: {first_line(failure)}", hint=hint)
    with suppress(SystemExit):
        refuse(InputError(found), "--json" in sys.argv)
    return _BAD_INPUT


class _Outlet(io.FileIO):
    """The file behind a standard stream. It notes a failure to write, and drops all that follows.

    Click and Rich answer such a failure with the status 1, which here means that a policy fails.
    """

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        if self.failure is None:
            try:
                return os.write(self.fileno(), content)
            except OSError as failure:
                self.failure = failure
        return len(content)


def _guarded(stream: TextIO | None) -> tuple[TextIO, _Outlet | None]:
    """`stream` written through an outlet. A terminal is left as it is, and a closed stream drops all."""
    if stream is None:
        return io.TextIOWrapper(_Outlet(os.devnull, "w"), encoding="utf-8"), None
    if not isinstance(stream, io.TextIOWrapper) or stream.isatty():
        return stream, None
    outlet = _Outlet(stream.fileno(), "w", closefd=False)
    guarded = io.TextIOWrapper(
        io.BufferedWriter(outlet),
        encoding=stream.encoding,
        errors="backslashreplace",
        line_buffering=stream.line_buffering or stream.write_through,
    )
    return guarded, outlet


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Keep a failure to print from reading as a verdict. The streams stay guarded until the process ends.

    A reader that stops early, such as `head`, has all that it wants, so the status stands. If the result
    is lost in any other way, the status is that of a file that cannot be written.
    """
    sys.stdout, outlet = _guarded(sys.stdout)
    sys.stderr, _ = _guarded(sys.stderr)
    try:
        yield
    except SystemExit:
        sys.stdout.flush()
        if outlet is None or outlet.failure is None or isinstance(outlet.failure, BrokenPipeError):
            raise
        cause = (outlet.failure.strerror or str(outlet.failure)).lower()
        print(f"error: cannot write to standard output: {cause}", file=sys.stderr)
        raise SystemExit(_BAD_INPUT) from None


def _print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def _stop(message: str, document: dict[str, Any] | None, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    if document:
        _print_json(document)
    sys.exit(status)


@contextmanager
def _progress() -> Iterator[Progress]:
    """A status line on a terminal; elsewhere, a line every few seconds once the work has got long."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("working") as status:
            yield lambda message: status.update(Text(message))
        return
    latest = "working"
    is_done = Event()

    def progress(message: str) -> None:
        nonlocal latest
        latest = message

    def report() -> None:
        # A step that reports nothing itself is still seen to be running.
        start = time.monotonic()
        while not is_done.wait(_QUIET_SECONDS):
            print(f"{latest} ({time.monotonic() - start:.0f} s)", file=sys.stderr, flush=True)

    reporter = Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield progress
    finally:
        is_done.set()
        reporter.join()
